"""The basic video models against what tools/make_next_frame_fixtures.py recorded."""

import json

import numpy as np
import pytest
import tensorflow as tf
from keras import ops

from t2t import registry, settings
from t2t.checkpoints import checkpoint, restore
from t2t.layers.dropout import Dropout
from t2t.layers.noise import Noise
from t2t.models import family, tf1_names
from tests.models.basic_clips import clip_task
from tests.models.running import roll_out, run, training_gradients
from tests.oracle import next_frame_draws as draws
from tests.oracle.recorded import FIXTURES

RECORDED = json.loads((FIXTURES / "next_frame.json").read_text())
_QUICK = ("deterministic", "stochastic", "recurrent")


@pytest.fixture
def without_chance(monkeypatch):
    def constant(value):
        return lambda _, shape: ops.full([2, *shape], value)

    monkeypatch.setattr(Noise, "uniform", constant(draws.UNIFORM))
    monkeypatch.setattr(Noise, "normal", constant(draws.NORMAL))
    monkeypatch.setattr(Dropout, "call", lambda _, x, training=False: x)


def imported(recorded, folder):
    hparams = settings.build_hparams(
        recorded["model"], saved=family.of(recorded["model"]).tf1_hparams
    )
    for changes in recorded["hparams"]:
        hparams.parse(changes)
    task = clip_task(draws.FRAME_SHAPE, **(draws.SIZES if recorded["is_game"] else {}))
    model = registry.model(recorded["model"])(hparams, task)
    shapes = recorded["train"]["shapes"]
    tensors = [draws.weight(name, shape) if shape else 0 for name, shape in shapes.items()]
    path = str(folder / "model.ckpt-0")
    tf.raw_ops.SaveV2(
        prefix=path, tensor_names=[*shapes], shape_and_slices=[""] * len(shapes), tensors=tensors
    )
    restore.restore(model, checkpoint.at_path(path))
    return model


@pytest.mark.parametrize(
    "case",
    [case if case in _QUICK else pytest.param(case, marks=pytest.mark.slow) for case in RECORDED],
)
def test_losses_gradients_and_predictions_are_the_originals(case, tmp_path, without_chance):
    recorded = RECORDED[case]
    model = imported(recorded, tmp_path)
    batch = draws.batch(recorded["is_game"])

    made = roll_out(model, batch, 2, [0, 0])
    errors = np.abs(made["frames"][:, :, ::4, ::4] - np.array(recorded["infer"]["frames"]))
    assert np.mean(errors == 0) > 0.98  # A near tie between two levels may fall either way.
    if recorded["is_game"]:
        np.testing.assert_array_equal(made["rewards"], np.squeeze(recorded["infer"]["rewards"]))

    if case != "small_tower":  # There the original adds a constant, the weighted capacity.
        loss = sum(run(model, lambda batch: model(batch).losses, batch).values()) / 2
        assert float(loss) == pytest.approx(recorded["eval"]["loss"], 1e-4)

    loss, gradients = training_gradients(model, batch | {"step": np.int32(draws.STEP)})
    assert loss / 2 == pytest.approx(recorded["train"]["loss"], 1e-4)
    norms = recorded["train"]["gradient_norms"]
    for name, [norm, *_] in tf1_names.translate(norms, model.task, model.family).items():
        if not name.startswith("actions/"):  # The original's is spread over two tables.
            found = np.linalg.norm(gradients[name]) / 2
            assert float(found) == pytest.approx(norm, rel=2e-3, abs=1e-6), name
