"""Each registered model, in its default precision on a GPU, against float32 on the CPU."""

import json
import math

import jax
import keras
import numpy as np
import pytest

from t2t import backend, settings
from t2t.bin import decoder, trainer
from t2t.checkpoints import experiment
from t2t.data_generators.task import Task
from t2t.models.weights import named_weights
from t2t.pipeline.batches import Shapes, TrainingBatches
from t2t.training.distillation.sequences import training_split
from t2t.training.train_step import compute_gradients, reseed
from tests.conformance.cases import CASES
from tests.gpu.small_transformer import relative_error

pytestmark = [pytest.mark.gpu, pytest.mark.full]

# Problems of pictures need TensorFlow, which a machine with a GPU may lack.
PICTURE = ("image", (8, 8, 3))
LABEL = ("class_label", None)
FRAMES = ("video", (32, 32, 3))
PICTURE_TASKS = {
    "image_folder": (PICTURE, LABEL),
    "image_folder_rev": (LABEL, PICTURE),
    "img2img_folder": (("image", (2, 2, 3)), PICTURE),
    "video_folder": (FRAMES, FRAMES),
}
TEXT_MODELS = sorted(name for name, case in CASES.items() if case.problem not in PICTURE_TASKS)


@pytest.fixture(autouse=True)
def where_it_can_run(name, on_gpu):
    if name == "transformer_regressor":
        pytest.importorskip("tensorflow", reason="tf.data reads real numbers")
    if not on_gpu and name not in ("transformer", "resnet"):
        pytest.skip("on a CPU, the battery in tests/conformance covers it")


def hparams_of(case):
    """Heads of depth 8 are the smallest that cuDNN's attention takes."""
    for_cudnn = ",hidden_size=16,attention_dropout=0.0" * ("num_heads" in case.hparams)
    return case.but(f"learning_rate_schedule=constant,learning_rate_constant=0.001{for_cudnn}")


def of_pictures(name, case):
    hparams = settings.build_hparams(case.hparams_set, hparams_of(case))
    sides = dict(zip(("inputs", "targets"), PICTURE_TASKS[case.problem], strict=True))
    sizes = {side: 256 if shape else 2 for side, (_, shape) in sides.items()}
    shapes = {side: shape for side, (_, shape) in sides.items() if shape}
    task = Task({side: kind for side, (kind, _) in sides.items()}, sizes, shapes=shapes)
    random, batch = np.random.default_rng(0), {}
    for side in sides:
        frames = [hparams.get(f"video_num_{side[:-1]}_frames")] * task.is_video
        batch[side] = random.integers(sizes[side], size=(4, *frames, *task.example_shape(side)))
    if task.is_classification:
        batch["inputs"] = batch["inputs"] / 128 - 1
    return experiment.Experiment("", "", name, case.hparams_set, hparams, None, task, {}), batch


def of_text(name, case, folder):
    data_dir, run_dir = str(folder / "data"), str(folder / "run")
    case.generate(data_dir, folder)
    given = experiment.Names(case.problem, name, case.hparams_set, hparams_of(case), data_dir)
    run = experiment.start_training(run_dir, *experiment.plan_training(run_dir, given))
    batches = TrainingBatches(training_split(run), 1, may_pack=False, shapes=Shapes.FEW)
    return run, batches.first_examples(4)


def gradients_on(device, run, batch, weights=None):
    with jax.default_device(device):
        keras.utils.set_random_seed(0)
        model = run.build_model()
        model.set_weights(weights or model.get_weights())

        def compute(batch):
            reseed(model, 1, 0)
            trainable = {key: one for key, one in named_weights(model).items() if one.trainable}
            return compute_gradients(model, trainable, batch | {"step": np.int32(0)})

        gradients, counts = backend.function(compute, [model])(batch)
    assert counts.devices() == {device}
    return model.get_weights(), gradients, float(counts[0])


@pytest.mark.parametrize("name", sorted(CASES))
def test_the_loss_and_the_gradients_are_those_of_the_cpu(name, tmp_path):
    case = CASES[name]
    run, batch = of_text(name, case, tmp_path) if name in TEXT_MODELS else of_pictures(name, case)
    weights, gradients, loss = gradients_on(jax.devices()[0], run, batch)
    run.hparams.add_hparam("auto_bfloat16", False)
    _, expected, expected_loss = gradients_on(jax.devices("cpu")[-1], run, batch, weights)
    assert loss == pytest.approx(expected_loss, rel=0.03)
    # Batch norm over four tiny pictures magnifies the rounding.
    assert relative_error(gradients, expected) < (0.3 if case.problem == "image_folder" else 0.1)


@pytest.mark.parametrize("name", TEXT_MODELS)
def test_a_text_model_trains_and_decodes(name, tmp_path, capsys):
    case, run = CASES[name], f"--output_dir={tmp_path / 'run'}"
    case.generate(tmp_path / "data", tmp_path)
    flags = [f"--problem={case.problem}", f"--data_dir={tmp_path / 'data'}", f"--model={name}"]
    flags += [f"--hparams_set={case.hparams_set}", f"--hparams={hparams_of(case)}"]
    assert trainer.COMMAND.main([run, *flags, "--train_steps=2", "--eval_samples=0"]) == 0
    assert math.isfinite(json.loads(capsys.readouterr().out.splitlines()[-1])["loss"])
    (tmp_path / "texts").write_text("red dog runs\nblue cat\n")
    files = [f"--decode_from_file={tmp_path / 'texts'}", f"--decode_to_file={tmp_path / 'out'}"]
    assert decoder.COMMAND.main([run, *files, "--decode_hparams=extra_length=3"]) == 0
    assert len((tmp_path / "out").read_text().splitlines()) == 2
