"""TensorFlow 1 checkpoints as they are found: renamed, moved, incomplete, or from old releases."""

import re
import shutil

import numpy as np
import pytest
import tensorflow as tf

from t2t import registry, settings
from t2t.bin import avg_all
from t2t.checkpoints import checkpoint, restore, run_folder, store
from t2t.data_generators.task import Task
from t2t.errors import UserError
from t2t.hparams import keys, rules
from t2t.models import transformer
from t2t.models.weights import named_weights
from tests.oracle import recorded

CASE = "trainings/adam"


def tensors_of(found):
    names = [name for name, _ in tf.train.list_variables(found.path)]
    return {name: tf.train.load_variable(found.path, name) for name in names}


def written(folder, tensors):
    path = str(folder / "model.ckpt-4")
    values = [tf.constant(value) for value in tensors.values()]
    tf.raw_ops.SaveV2(
        prefix=path, tensor_names=list(tensors), shape_and_slices=[""] * len(values), tensors=values
    )
    return checkpoint.at_path(path)


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(recorded.FIXTURES / CASE, tmp_path / "run")


@pytest.mark.parametrize(
    ("scope", "body"),
    [
        ("", "body/"),
        ("transformer/", "parallel_0/body/"),
        ("transformer/", "body/parallel_0/body/"),
        ("", "body/model/parallel_0/body/"),
        ("transformer/parallel_0_5/transformer/transformer/", "body/"),
        ("my_body/", "body/"),
    ],
)
def test_other_scope_spellings_give_the_same_weights_and_state(scope, body, tmp_path):
    usual, task = recorded.checkpoint_of(CASE, 4), Task(**recorded.expected(CASE)["task"])
    respelled = {
        name.replace("body/", body).replace("transformer/", scope): value
        for name, value in tensors_of(usual).items()
    }
    found = store.read(written(tmp_path, respelled), task, with_state=True)
    expected = store.read(usual, task, with_state=True)
    np.testing.assert_equal(vars(found), vars(expected))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ("num_decoder_layers=2", "decoder/layer_1/.* is not in the checkpoint"),
        ("use_target_space_embedding=False", "encoder/target_spaces: is not in the model"),
        ("filter_size=16", r"is \(8, 12\) in the checkpoint and \(8, 16\) in the model"),
        ("shared_embedding_and_softmax_weights=False", "targets/.* is not in the checkpoint"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_refused_and_nothing_is_loaded(changes, message):
    model = recorded.fresh_model(CASE, changes)
    before = model.get_weights()
    with pytest.raises(UserError, match=message):
        restore.restore(model, recorded.checkpoint_of(CASE))
    np.testing.assert_equal(model.get_weights(), before)


def test_a_weight_of_an_unknown_layer_is_named(tmp_path):
    tensors = tensors_of(recorded.checkpoint_of(CASE))
    tensors["transformer/body/adapter/kernel"] = np.ones(2, "float32")
    with pytest.raises(UserError, match="body/adapter/kernel: is not in the model"):
        restore.restore(recorded.fresh_model(CASE), written(tmp_path, tensors))


def test_a_missing_shard_is_refused(tmp_path):
    tensors = tensors_of(recorded.checkpoint_of(CASE))
    del tensors["transformer/symbol_modality_20_8/shared/weights_1"]
    with pytest.raises(UserError, match=r"embedding/table: is \(13, 8\)"):
        restore.restore(recorded.fresh_model(CASE), written(tmp_path, tensors))


@pytest.mark.parametrize(
    "home", ["", "/home/ada/train/", "gs://bucket/run/", "C:\\\\runs\\\\a\\\\"]
)
def test_the_checkpoint_file_may_hold_another_machines_paths(home, folder):
    lines = [f'{key}: "{home}model.ckpt-4"\r\n' for key in ("model_checkpoint_path", "all_paths")]
    (folder / "checkpoint").write_text("".join(lines))
    assert checkpoint.newest(str(folder)).path == str(folder / "model.ckpt-4")


def test_a_checkpoint_file_that_names_a_deleted_step_is_passed_over(folder):
    (folder / "checkpoint").write_text('model_checkpoint_path: "/gone/model.ckpt-9"\n')
    assert checkpoint.newest(str(folder)).step == 8


def test_averaging_needs_no_names_and_keeps_the_old_format(folder, tmp_path, capsys):
    flags = [f"--model_dir={folder}", f"--output_dir={tmp_path / 'avg'}", "--n=2"]
    assert avg_all.COMMAND.main([*flags, "--min_steps=4"]) != 0  # Only one has optimizer state.
    assert "model.ckpt-8 differs from the checkpoint before it in" in capsys.readouterr().err

    last = tensors_of(recorded.checkpoint_of(CASE, 8))
    written(folder, {name: value * 3 for name, value in last.items()})
    assert avg_all.COMMAND.main([*flags, "--min_steps=4"]) == 0

    mean = checkpoint.newest(str(tmp_path / "avg"))
    assert (mean.step, mean.is_native) == (8, False)
    found = tensors_of(mean)
    assert found.keys() == last.keys()
    for name, value in found.items():
        np.testing.assert_allclose(value, last[name] * 2, rtol=1e-6, err_msg=name)
    restore.restore(recorded.fresh_model(CASE), mean)


@pytest.mark.parametrize("damage", ["no data", "short data", "flipped bits", "short index"])
def test_a_damaged_checkpoint_is_an_error_that_names_it(damage, folder):
    [path] = folder.glob("model.ckpt-8.index" if "index" in damage else "model.ckpt-8.data*")
    content = path.read_bytes()
    path.unlink()
    if damage != "no data":
        path.write_bytes(content[:200] if "short" in damage else content[::-1])
    with pytest.raises(UserError, match=r"model\.ckpt-8\. It needs its \.index file and all"):
        restore.restore(recorded.fresh_model(CASE), checkpoint.newest(str(folder)))


def test_a_strangers_classifier_has_a_place_for_every_weight_and_slot(shared, tmp_path):
    """Only the index of this run is at hand, so zeros stand in for its values."""
    run = shared / "data/t2t_original/third_party/sentiment_imdb"
    saved = run_folder.read(str(run))
    task = Task({"inputs": "symbol", "targets": "class_label"}, {"inputs": 8236, "targets": 2})
    hparams = settings.build_hparams(saved.names.hparams_set, "", saved.hparams)
    model = registry.model(saved.names.model)(hparams, task)
    index = checkpoint.newest(str(run))
    with pytest.raises(UserError, match=re.escape(".data files")):
        restore.restore(model, index)

    zeros = {
        name: np.zeros(shape, "float32") for name, shape in tf.train.list_variables(index.path)
    }
    state = restore.restore(model, written(tmp_path, zeros), with_state=True).state
    slots = {
        f"adam/{kind}/{name}" for kind in ("mean", "variance") for name in named_weights(model)
    }
    assert set(state) == slots | {"adam/beta1_power", "adam/beta2_power"}
    assert not any(weight.any() for weight in model.get_weights())


@pytest.mark.parametrize("run", ["third_party/sentiment_imdb", "transformer_test_ckpt"])
def test_hparams_of_older_releases_load(run, shared):
    saved = run_folder.read(str(shared / "data/t2t_original" / run))
    hparams = settings.build_hparams(saved.names.hparams_set, "", saved.hparams)
    rules.check_hparams(hparams, transformer.FAMILY)
    rules.check_training_hparams(hparams)

    kept = {key: value for key, value in saved.hparams.items() if value is not None}
    assert all(hparams.get(key) == kept[key] for key in kept.keys() - keys.COMMAND_KEYS)
    assert "unidirectional_encoder" not in kept and hparams.unidirectional_encoder is False
    assert kept.keys() <= {
        *registry.hparams("transformer_base").values(),
        *transformer.FAMILY.inert,
        *keys.REFUSED,
        *keys.COMMAND_KEYS,
    }


def test_the_originals_reversible_transformer_is_refused_with_the_reason(tmp_path):
    scope = "transformer_revnet/body/decoder/revblock/revlayer_0/f/self_attention"
    found = written(tmp_path, {f"{scope}/multihead_attention/q/kernel": np.ones((4, 4), "float32")})
    with pytest.raises(UserError, match="discarded its self-attention"):
        store.read(found, Task(**recorded.expected(CASE)["task"]), transformer.FAMILY)


def test_weights_that_were_stored_as_bfloat16_are_decoded(tmp_path):
    # What the original's encoder made of five numbers, and its decoder of that.
    encoded = tf.constant([2.8147498e14, -4.736e4, 0.0, 7.2057594e16, 4.7302246e-3], tf.bfloat16)
    found = written(tmp_path, {"transformer/body/target_space_embedding/kernel": encoded})
    weights = store.read(found, Task(**recorded.expected(CASE)["task"])).weights
    assert weights["encoder/target_spaces"].dtype == "float32"
    expected = [0.5, -0.03000658, 0.0, 1.0, 0.00400083]
    np.testing.assert_allclose(weights["encoder/target_spaces"], expected, rtol=1e-5)
