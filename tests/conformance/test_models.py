"""One battery for every registered model and each back end, through the commands that users run."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import t2t
from t2t import backend, registry_index, runtime
from t2t.bin import decoder, eval, exporter, trainer
from t2t.checkpoints import checkpoint, store
from t2t.io import images
from t2t.training.executor import Executor
from t2t.training.train_step import one_device
from tests.conformance.cases import CASES, DRAW_RANDOM_NUMBERS, NOT_A_NETWORK, SIDE

# Adam's first step has the size of the learning rate for any gradient, which magnifies rounding.
PLAIN_DESCENT = (
    "optimizer=sgd,learning_rate_schedule=constant,learning_rate_constant=0.01,clip_grad_norm=1"
)
ON_JAX = backend.NAME == "jax"
TEXTS = ["red dog runs", "blue cat"]
PIXELS = np.random.default_rng(1).integers(256, size=(2, SIDE, SIDE, 3), dtype="uint8")


def test_no_model_is_missing():
    assert CASES.keys() | NOT_A_NETWORK == registry_index.MODELS.keys()


@pytest.fixture(scope="module")
def data_of(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")

    def data_dir(case):
        if not (root / case.data_name).exists():
            case.generate(root / case.data_name, tmp_path_factory.mktemp("sources"))
        return root / case.data_name

    return data_dir


def training_flags(name, data_of):
    case = CASES[name]
    flags = [f"--problem={case.problem}", f"--data_dir={data_of(case)}", f"--model={name}"]
    flags += [f"--hparams_set={case.hparams_set}", f"--hparams={case.but(PLAIN_DESCENT)}"]
    return [*flags, "--random_seed=1", "--worker_gpu=2", "--eval_samples=1"]


def train_in_a_process(*flags):
    command = [Path(sys.executable).with_name("t2t-trainer"), *flags]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(CASES))
def test_a_model_conforms(name, data_of, tmp_path, capsys, monkeypatch):
    run = tmp_path / "run"
    flags = training_flags(name, data_of)

    def succeed(command, *own):
        capsys.readouterr()
        status, printed = command.COMMAND.main([f"--output_dir={run}", *own]), capsys.readouterr()
        assert status == 0, printed.err
        return printed

    # It trains and saves. Two replicas make the update that one device makes with both batches.
    first_step = [*flags, "--train_steps=1", "--schedule=train", "--noxla_compile"]
    with monkeypatch.context() as patch:
        patch.setattr(Executor, "devices", lambda *_: one_device(batches_per_replica=2))
        succeed(trainer, *first_step)
    on_two = [*first_step, "--locally_shard_to_cpu", f"--output_dir={tmp_path / 'two'}"]
    if ON_JAX:
        assert trainer.COMMAND.main(on_two) == 0
        assert "a mesh of 2" in capsys.readouterr().err
    else:  # TensorFlow splits its CPU only before it has computed anything.
        assert "MirroredStrategy" in train_in_a_process(*on_two)
    first, of_two = trained(run), trained(tmp_path / "two")
    for key in first:
        np.testing.assert_allclose(of_two[key], first[key], atol=1e-5, rtol=1e-4, err_msg=key)

    # It resumes, compiled. What is restored scores as what was trained.
    printed = succeed(trainer, *flags, "--train_steps=2", "--xla_compile")
    assert "compiled with XLA" in printed.err
    change = np.linalg.norm([np.linalg.norm(one - first[k]) for k, one in trained(run).items()])
    assert 0 < change < 0.0101
    assert json.loads(succeed(eval).out) == pytest.approx(json.loads(printed.out), rel=1e-4)

    # It decodes. Its export answers alike, in t2t and as a graph.
    options = "--decode_hparams=seed=1,beam_size=2,extra_length=3"
    succeed(decoder, f"{options},num_samples=2", f"--decode_to_file={tmp_path / 'decoded'}")
    assert (tmp_path / "decoded").exists()
    version = succeed(exporter, options, f"--export_dir={tmp_path / 'exports'}").out.strip()
    expected, _ = answers(t2t.load(run))
    found, ask_graph = answers(t2t.load(version))
    np.testing.assert_array_equal(found, expected)
    if ON_JAX and name in DRAW_RANDOM_NUMBERS:
        return
    served = ask_graph(tensorflow().saved_model.load(version))
    if isinstance(expected, list):
        assert [one.decode() for one in served.numpy()] == expected
    elif name == "transformer_regressor":
        np.testing.assert_allclose(served, expected, rtol=1e-4, atol=1e-5)
    else:
        assert (np.abs(np.asarray(served, int) - expected) > 1).mean() < 0.01


@pytest.mark.full
@pytest.mark.jax_only
@pytest.mark.parametrize("name", sorted(CASES.keys() - DRAW_RANDOM_NUMBERS))
def test_both_back_ends_take_the_same_step_from_a_checkpoint(name, data_of, tmp_path):
    flags = [*training_flags(name, data_of), "--schedule=train", "--xla_compile"]
    on_jax, on_tensorflow = tmp_path / "jax", tmp_path / "tensorflow"
    assert trainer.COMMAND.main([*flags, f"--output_dir={on_jax}", "--train_steps=1"]) == 0
    before = trained(shutil.copytree(on_jax, on_tensorflow))
    flags.append("--train_steps=2")
    assert trainer.COMMAND.main([*flags, f"--output_dir={on_jax}"]) == 0
    train_in_a_process(*flags, f"--output_dir={on_tensorflow}", "--backend=tensorflow")
    found, expected = (
        np.concatenate([(one - before[key]).ravel() for key, one in trained(run).items()])
        for run in (on_jax, on_tensorflow)
    )
    assert np.linalg.norm(found - expected) < 0.01 * np.linalg.norm(expected)


def tensorflow():
    runtime.import_tensorflow()
    return sys.modules["tensorflow"]


def trained(run):
    """Leaves out batch norm's statistics, which each replica takes from its own batch."""
    weights = store.read(checkpoint.newest(str(run)), None).weights
    return {key: one for key, one in weights.items() if not key.endswith(("/mean", "/variance"))}


def answers(model):
    """Returns the model's answers, and how to get the same from a SavedModel."""

    def asking(signature, inputs, key="outputs"):
        return lambda saved: saved.signatures[signature](input=tensorflow().constant(inputs))[key]

    if model.experiment.task.is_regression:
        return model.predict(TEXTS), asking("text", TEXTS, "values")
    if hasattr(model, "predict"):
        clips = PIXELS[None, : model.context_length]
        return model.predict(clips, seed=1), asking("serving_default", clips.astype("float32"))
    if hasattr(model, "translate"):
        file = images.to_png(PIXELS[0, :2, :2])
        ask = asking("image", [file], "png_bytes")
        return model.translate([file], seed=1)[0], lambda saved: images.read(ask(saved).numpy()[0])
    if hasattr(model, "sample"):
        ask = asking("sample", model.classes[:1] or [""], "png_bytes")
        return model.sample(seed=1)[0], lambda saved: images.read(ask(saved).numpy()[0])
    if model.experiment.task.shapes:
        files = [images.to_png(one[:8, :8]) for one in PIXELS]
        return model.decode(files), asking("image", files)
    return model.decode(TEXTS, flat_trees=True, beam_size=2, extra_length=3), asking("text", TEXTS)
