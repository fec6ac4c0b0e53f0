"""Glow against what tools/make_glow_fixtures.py recorded."""

import shutil

import numpy as np
import pytest
from keras import ops

from t2t import registry
from t2t.checkpoints import experiment, restore
from t2t.checkpoints.run_folder import Names
from t2t.layers.noise import Noise
from t2t.models.glow import tf1_names as tf1_glow
from tests.models.flows import task_of
from tests.models.images import compiled
from tests.oracle.recorded import FIXTURES, checkpoint_of, expected, features, names


def settings_of(case, folder, changes=""):
    """Those that a command would find in a folder of Tensor2Tensor."""
    shutil.copytree(FIXTURES / case, folder, dirs_exist_ok=True)
    is_video = "images" not in case
    given = Names(
        "video_stochastic_shapes10k" if is_video else "image_cifar10_plain_random_shift",
        "next_frame_glow" if is_video else "glow",
        expected(case)["hparams_set"],
        changes,
        "/",
    )
    return experiment.plan_training(str(folder), given)


@pytest.mark.parametrize("name", names("glows"))
def test_likelihood_and_coldest_sample_are_the_originals(name, tmp_path):
    case, is_video = f"glows/{name}", name != "images"
    recorded, (found, hparams) = expected(case), settings_of(case, tmp_path)
    batch = features(recorded["batch"])
    model = registry.model(found.model)(hparams, task_of(batch["inputs"].shape[-3:], is_video))
    restore.restore(model, checkpoint_of(case))
    model.dequantizer.dequantize = lambda pixels, training: model.dequantizer.at(pixels)

    def score_and_draw(batch):
        bits = model(batch if is_video else {"targets": batch["inputs"]}).losses["targets"]
        if not is_video:
            return bits, model.sample(None, None, None, 0.0, [0])
        state, drawn = model.observe(batch["inputs"], None, None), []
        for _ in range(2):
            prediction, state = model.advance(state, None, Noise([0]))
            drawn.append(prediction.frame)
        return bits, ops.stack(drawn, axis=1)

    bits, drawn = compiled(score_and_draw, batch)
    assert float(bits) == pytest.approx(recorded["bits_per_dim"], abs=1e-4)
    # It read frames in steps of 1/255 and wrote them in steps of 1/256.
    assert np.abs(drawn - np.array(recorded["drawn"])).max() <= int(is_video)
    assert name == "frames" or np.ptp(recorded["drawn"]) > 20


def test_an_old_run_keeps_what_the_original_trained(tmp_path):
    """Its glow modelled a problem's inputs, and its next_frame_glow ignored n_bits_x."""
    found, hparams = settings_of("glows/images", tmp_path / "images")
    assert found.problem == "image_cifar10_plain_random_shift_rev"
    assert hparams.clip_grad_norm is None
    assert settings_of("glows/lstm", tmp_path / "lstm", "n_bits_x=5")[1].n_bits_x == 8


def test_the_pointwise_weights_of_a_batchs_rows_are_averaged():
    rows = np.arange(8.0).reshape(2, 1, 1, 4)
    old = {
        "body/codec/revnet_0/revnet_step_0/invertible/log_S": np.zeros(4),
        "body/top/conditional/latent_multiplier": rows,
    }
    assert tf1_glow.convert(old, None)["dynamics_0/multiplier"].tolist() == [[[2, 3, 4, 5]]]
