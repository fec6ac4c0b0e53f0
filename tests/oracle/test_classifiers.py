"""The classifiers of images against what the original computed."""

import json
import shutil

import numpy as np
import pytest

from t2t import backend, registry, runtime, settings
from t2t.bin import eval as evaluator
from t2t.bin import trainer
from t2t.checkpoints import checkpoint, restore, store
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.models import family, tf1_names
from t2t.models.weights import named_weights
from tests.models.images import compiled, image_task, step_of
from tests.models.tiny import assert_close
from tests.oracle.recorded import FIXTURES

IMAGES = FIXTURES / "images"
CASES = sorted(path.parent.name for path in IMAGES.glob("*/expected.json"))


def flags_of(shared, run):
    expected = json.loads((shared / "reference/runs" / run / "expected.json").read_text())
    flags = [f"--{key}={expected[key]}" for key in ("problem", "model", "hparams_set", "hparams")]
    return flags, expected["metrics"]


def scores_of(folder, flags, shared, capsys):
    places = [f"--output_dir={folder}", f"--data_dir={shared}/reference/data/cifar"]
    status, printed = evaluator.COMMAND.main([*places, *flags]), capsys.readouterr()
    assert status == 0, printed.err
    return json.loads(printed.out.splitlines()[-1])


@pytest.mark.parametrize("run", ["xception", "resnet", "revnet"])
def test_eval_gives_the_originals_metrics(run, shared, capsys):
    flags, expected = flags_of(shared, run)
    scores = scores_of(shared / "reference/runs" / run, flags, shared, capsys)
    assert {name: scores[name] for name in expected} == pytest.approx(expected, abs=1e-4)


@pytest.mark.slow
def test_a_run_of_the_original_keeps_its_standardisation_when_it_trains_on(
    shared, tmp_path, capsys
):
    flags, expected = flags_of(shared, "xception")
    folder, data = tmp_path / "run", tmp_path / "data"
    shutil.copytree(shared / "reference/runs/xception", folder, copy_function=shutil.copyfile)
    folder.chmod(0o755)
    data.mkdir()
    (shard,) = (shared / "reference/data/cifar").iterdir()
    shutil.copyfile(shard, data / shard.name.replace("dev", "train"))
    flags[-1] += ",learning_rate=0"
    more = [f"--output_dir={folder}", f"--data_dir={data}", "--train_steps=4", "--schedule=train"]
    assert trainer.COMMAND.main([*flags, *more]) == 0
    wanted = pytest.approx(expected["neg_log_perplexity"], abs=1e-4)
    scores = scores_of(folder, [], shared, capsys)
    assert (scores["step"], scores["neg_log_perplexity"]) == (4, wanted)
    scores = scores_of(folder, ["--hparams=integer_standardization=False"], shared, capsys)
    assert scores["neg_log_perplexity"] != wanted


@pytest.mark.parametrize("case", CASES)
def test_logits_and_a_training_step_are_the_originals(case):
    expected = json.loads((IMAGES / case / "expected.json").read_text())
    rows, *shape = expected["shape"]
    draw = np.random.RandomState(0)
    batch = {"inputs": draw.randn(rows, *shape).astype("f")}
    batch["targets"] = draw.randint(10, size=rows).astype("int32")[:, None]
    hparams = settings.build_hparams(expected["hparams_set"], expected["hparams"])
    model = registry.model(expected["model"])(hparams, image_task(shape, 10, loss_multiplier=3.0))
    before, after = checkpoint.list_checkpoints(str(IMAGES / case))
    start = restore.restore(model, before).weights
    assert_close(compiled(model, batch).logits[:, 0], expected["logits"])

    step = step_of(model, batch, eagerly=not backend.HAS_STATIC_SHAPES)
    report = step([batch], 0, hparams.learning_rate_constant)
    assert report["loss"] / rows == pytest.approx(expected["loss"], abs=1e-4)
    wanted = store.read(after, model.task, model.family).weights
    for name, weight in named_weights(model).items():
        if weight.trainable:
            change = wanted[name] - start[name]
            assert_close(
                weight.numpy() - start[name], change, 0.01 * np.abs(change).max() + 1e-6, name
            )


def test_a_revnet_without_bottlenecks_is_refused():
    tensors = {"body/RevNet/unit_0/downsampling/x1/f/conv2d/kernel": np.zeros((3, 3, 2, 2))}
    with pytest.raises(UserError, match="discarded their first convolution"):
        tf1_names.translate(tensors, image_task((8, 8, 3)), family.of("revnet"))


def test_images_are_preprocessed_as_by_the_original_on_request():
    runtime.import_tensorflow()
    import tensorflow as tf

    pixels = tf.constant(np.random.RandomState(0).randint(256, size=(32, 32, 3)), tf.uint8)
    for name, expected in json.loads((IMAGES / "preprocessed.json").read_text()).items():
        hparams = HParams(integer_standardization=True)
        found = registry.problem(name).preprocess_example({"inputs": pixels}, "eval", hparams)
        np.testing.assert_array_equal(found["inputs"][:8, :8], expected, name)
