"""Shake-Shake, the two-dimensional Image Transformers, ImageNet and CelebA against the original."""

import json

import numpy as np
import pytest

from t2t import registry, runtime, settings
from t2t.bin import eval as evaluator
from t2t.data_generators.task import Task
from t2t.hparams import HParams, rules
from t2t.models import family, tf1_names, weights
from tests.models.images import compiled, gradients_of
from tests.models.tiny import assert_close
from tests.oracle.recorded import FIXTURES

RECORDED = json.loads((FIXTURES / "image_models.json").read_text())
LABEL = [1, 1, 1]


@pytest.mark.parametrize("run", ["shake_shake", pytest.param("image_2d", marks=pytest.mark.slow)])
def test_eval_gives_the_originals_metrics(run, shared, capsys):
    folder = shared / "reference/more_runs" / run
    expected = json.loads((folder / "expected.json").read_text())
    flags = [f"--{key}={expected[key]}" for key in ("problem", "model", "hparams_set", "hparams")]
    flags += [f"--output_dir={folder}", f"--data_dir={shared}/reference/data/cifar"]
    status, printed = evaluator.COMMAND.main(flags), capsys.readouterr()
    assert status == 0, printed.err
    scores, wanted = json.loads(printed.out), expected["metrics"]
    assert {key: scores[key] for key in wanted} == pytest.approx(wanted, abs=1e-4)


@pytest.mark.parametrize("case", RECORDED["models"])
def test_logits_and_loss_are_the_originals(case):
    """Draws the images and weights that tools/make_image_model_fixtures.py drew."""
    recorded, random = RECORDED["models"][case], np.random.RandomState(0)
    name, *chosen = recorded["model"]
    shapes = dict(zip(["inputs", "targets"], recorded["shapes"], strict=True))
    images = {side: shape for side, shape in shapes.items() if shape != LABEL}
    sizes = {side: 256 if side in images else 3 for side in shapes}
    kinds = {side: "image" if side in images else "class_label" for side in shapes}
    batch = {side: random.randint(sizes[side], size=[2, *images.get(side, [1])]) for side in shapes}
    batch = {side: np.int32(values) for side, values in batch.items()}
    scale, ones = 0.05 if name == "shake_shake" else 0.5, ("scale", "gamma", "variance")
    tensors = {
        key: random.normal(key.endswith(ones), scale, shape).astype("f")
        for key, shape in recorded["weights"].items()
    }

    task = Task(kinds, sizes, shapes=images)
    model = registry.model(name)(settings.build_hparams(*chosen), task)
    found = tf1_names.translate(tensors, task, model.family)
    values = {key: one for key, (one,) in found.items() if key not in model.unused_weights}
    weights.assign(weights.named_weights(model), values, case)
    if case.endswith("training"):
        assert_close(gradients_of(model, batch)[0] / 2, recorded["loss"])
        return
    output = compiled(model, batch)
    assert_close(output.logits[..., :2], recorded["first_logits"])
    assert_close(output.losses["targets"] / np.sum(output.weights), recorded["loss"])


@pytest.mark.parametrize("name", RECORDED["problems"])
def test_images_are_preprocessed_as_by_the_original(name):
    runtime.import_tensorflow()
    import tensorflow as tf

    size, expected = RECORDED["problems"][name]
    pixels = tf.constant(np.random.RandomState(0).randint(256, size=(*size, 3)), tf.uint8)
    hparams = HParams(integer_standardization=True)
    found = registry.problem(name).preprocess_example({"inputs": pixels}, "eval", hparams)
    assert found.keys() == expected.keys()
    for key, (shape, values) in expected.items():
        array = found[key].numpy()
        assert list(array.shape) == shape
        assert_close(array.ravel()[:: array.size // 20], values)


def test_all_of_the_originals_sets_exist_and_suit_their_model(shared):
    """test_original_values.py compares their values."""
    original = json.loads((shared / "reference/registry.json").read_text())["hparams"]
    modules = ("models.shake_shake", "models.image_transformer_2d")
    names = [name for name, one in original.items() if one["module"] in modules]
    assert len(names) == 46
    for name in names:
        rules.check_hparams(registry.hparams(name), family.of(None, name))
        rules.check_training_hparams(registry.hparams(name))
