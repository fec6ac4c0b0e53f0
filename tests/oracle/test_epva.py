"""EPVA at its full size against the original's network, with its LSTM cells unclipped."""

import json
import zlib

import numpy as np
import pytest
import tensorflow as tf

from t2t import registry
from t2t.checkpoints import tf1
from t2t.errors import UserError
from t2t.models import epva
from t2t.models.weights import named_weights
from tests.models.running import roll_out, run
from tests.models.test_epva import task_of
from tests.models.tiny import assert_close
from tests.oracle.recorded import FIXTURES

EXPECTED = json.loads((FIXTURES / "epva.json").read_text())


def drawn(name, shape):
    """As in tools/make_epva_fixture.py."""
    noise = np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, shape)
    if name.endswith("kernel"):
        return noise * (0.02 if name == "encoder/code/kernel" else 2) / np.prod(shape[:-1]) ** 0.5
    return 0.3 * noise + name.endswith("scale")


def test_codes_frames_and_losses_are_the_originals():
    hparams = registry.hparams("next_frame_epva").replace(
        clip_pixel_values=False, context_frames=2, video_num_input_frames=2
    )
    model = registry.model("next_frame_epva")(hparams, task_of((64, 64, 3), action_size=64))
    weights = named_weights(model)
    assert sorted(weights) == sorted(EXPECTED["names"].values())
    for name, weight in weights.items():
        weight.assign(drawn(name, weight.shape))
    draw = np.random.RandomState(0)
    frames = draw.randint(256, size=(1, 4, 64, 64, 3)).astype("int32")
    actions = draw.randn(1, 4, 64).astype("float32")
    batch = {"inputs": frames[:, :2], "targets": frames[:, 2:]}
    batch |= {"input_action": actions[:, :2], "target_action": actions[:, 2:]}

    codes = run(model, model.encode, frames.astype("float32") / 255)
    assert_close(codes[0], EXPECTED["codes"])
    predicted, _ = run(model, lambda *given: model.predict_codes(*given, 2), codes[:, :-1], actions)
    assert_close(np.concatenate(predicted), EXPECTED["predicted_codes"], 1e-3)
    losses = run(model, lambda batch: model(batch).losses, batch)
    assert losses["frames"] == pytest.approx(EXPECTED["frame_loss"], rel=1e-4)
    assert losses["codes"] == pytest.approx(0.1 * EXPECTED["code_loss"], rel=1e-4)
    # The original drew these too, from the predicted codes, and then did not use them.
    rolled_out = roll_out(model, batch, 2, [0])["frames"][0, :, ::9, ::9]
    assert_close(rolled_out, 255 * np.clip(EXPECTED["predicted_frames"], 0, 1), 0.6)


def test_a_checkpoint_of_the_original_is_refused_with_the_reason(tmp_path):
    names = [f"next_frame_epva/body/{name}" for name in EXPECTED["names"]]
    prefix = str(tmp_path / "model.ckpt-1")
    tensors = [tf.zeros([1])] * len(names)
    tf.raw_ops.SaveV2(
        prefix=prefix, tensor_names=names, shape_and_slices=[""] * len(names), tensors=tensors
    )
    with pytest.raises(UserError, match="clipped every LSTM cell to zero"):
        tf1.read_snapshot(prefix, task_of((64, 64, 3)), epva.FAMILY, with_state=False)
