import math
import re

import numpy as np
import pytest
from keras import ops

from t2t import backend
from t2t.errors import UserError
from t2t.layers.noise import Noise
from t2t.models.glow.layers import merge_time
from tests.models.flows import SHAPE, clips, disturbed, fresh, pixels
from tests.models.images import compiled, gradients_of

VIDEO = "next_frame_glow"
DYNAMICS = {
    "pointwise": "latent_dist_encoder=pointwise",
    "pointwise_scales": "latent_dist_encoder=pointwise,level_scale=prev_step,learn_top_scale=True",
    "first_frame": "video_num_input_frames=2,cond_first_frame=True,latent_architecture=single_conv",
    "lstm": "latent_dist_encoder=conv_lstm,video_num_input_frames=2",
    "conv3d": "latent_dist_encoder=conv3d_net,video_num_input_frames=3,num_cond_latents=2",
}


def bits(model, batch, training=False):
    total, count = model(batch, training=training).measures["bits_per_dim"]
    return float(total / count)


class RecordedNoise(Noise):
    def __init__(self, index):
        super().__init__([1, 2], index)
        self.draws = []

    def normal(self, shape):
        self.draws.append(super().normal(shape))
        return self.draws[-1]


def test_the_probabilities_of_all_images_sum_to_one():
    """By importance sampling: points from a wide normal, each weighted by its density."""
    model = disturbed(fresh("glow", "n_levels=1", (2, 2, 1)), 0.03)
    x = np.random.default_rng(0).normal(0, 2, (100_000, 2, 2, 1)).astype("float32")
    proposal = (-np.square(x / 2) / 2 - math.log(2 * math.sqrt(2 * math.pi))).sum(axis=(1, 2, 3))
    density = compiled(lambda x: model.flow.encode(x).log_density(), x)
    assert np.exp(density - proposal).mean() == pytest.approx(1, abs=0.03)


@pytest.mark.jax
@pytest.mark.parametrize("name", ["glow", VIDEO])
def test_a_flow_keeps_accelerators_from_rounding_its_products(name):
    if backend.NAME == "jax":
        import jax

        jax.config.update("jax_default_matmul_precision", None)
        flow = fresh(name).flow
        program = jax.jit(flow.encode).lower(np.zeros((1, *SHAPE), "float32")).as_text()
        products = re.findall(r"stablehlo\.(?:dot_general|convolution).*", program)
        assert products and all("HIGHEST" in one for one in products)
    else:
        import tensorflow as tf

        tf.config.experimental.enable_tensor_float_32_execution(True)
        fresh(name)
        assert not tf.config.experimental.tensor_float_32_execution_enabled()


def test_fewer_bits_cost_as_many_bits_less():
    batch = {"targets": pixels(64, *SHAPE)}
    costs = []
    for count in (8, 3):
        model = fresh("glow", f"n_bits_x={count},coupling=additive")
        model.initialize(batch)
        costs.append(bits(model, batch))
        drawn = np.asarray(model.sample(None, None, None, 1.0, np.arange(8)))
        assert drawn.max() == 256 - 2 ** (8 - count) and not (drawn % 2 ** (8 - count)).any()
    # A Gaussian spends a quarter of a bit more than the uniform values hold.
    assert costs == pytest.approx([8.25, 3.25], abs=0.05)


@pytest.mark.parametrize("name", ["glow", VIDEO])
def test_an_examples_score_does_not_depend_on_its_batch(name):
    """Tensor2Tensor failed on a batch below batch_size, and had pointwise weights for each row."""
    model = disturbed(fresh(name, DYNAMICS["pointwise"] * (name == VIDEO)), 0.05)
    batch = clips(model, 3) if name == VIDEO else {"targets": pixels(3, *SHAPE)}
    alone = [bits(model, {key: one[n : n + 1] for key, one in batch.items()}) for n in range(3)]
    filled = batch | {"is_example": np.array([True, True, False])}
    assert bits(model, filled) == pytest.approx(np.mean(alone[:2]), abs=1e-5)
    assert abs(alone[2] - np.mean(alone[:2])) > 1e-3


@pytest.mark.parametrize("kind", DYNAMICS)
def test_frames_are_drawn_from_the_distribution_that_training_scores(kind):
    """A drawn frame's density is that of its noise, less the scales, plus the flow's volume."""
    model = disturbed(fresh(VIDEO, DYNAMICS[kind]), 0.05)
    model.dequantizer.pixels = lambda x: x
    context = ops.array(clips(model)["inputs"])
    state, frames, noises = model.observe(context, None, None), [], []
    for index in range(3):
        noises.append(RecordedNoise(index))
        prediction, state = model.advance(state, None, noises[-1])
        frames.append(prediction.frame)

    x = ops.concatenate([model.dequantizer.at(context), ops.stack(frames, axis=1)], axis=1)
    encoding = model._encode(x, False)
    expected = encoding.log_determinant[:, -3:]
    for level, latents in enumerate(encoding.latents):
        prior, _ = model._conditional_priors(level, encoding, False)
        drawn = np.stack([noise.draws[-1 - level] for noise in noises], axis=1)
        found = prior.standardized(latents[:, model.hparams.num_cond_latents :])[:, -3:]
        np.testing.assert_allclose(found, drawn, atol=2e-3)
        each = -np.square(drawn) / 2 - math.log(2 * math.pi) / 2 - prior.log_scale[:, -3:]
        expected += np.sum(each, axis=(2, 3, 4))
    np.testing.assert_allclose(model.log_densities(x, None, False), expected, atol=0.02)


@pytest.mark.parametrize(
    ("kind", "read"),
    [
        ("pointwise", [2]),
        ("first_frame", [0, 2]),
        ("conv3d", [1, 2]),
        ("lstm", [0, 1, 2]),
    ],
)
def test_a_frames_likelihood_reads_its_window_and_no_later_frame(kind, read):
    model = disturbed(fresh(VIDEO, DYNAMICS[kind]))
    x = model.dequantizer.at(pixels(1, 5, *SHAPE))

    def of_frame_3(x):
        return model.log_densities(x, None, False)[0, -2]

    _, gradient = compiled(lambda x: backend.vjp(of_frame_3, x, ops.ones(())), x)
    reach = np.abs(gradient).max(axis=(0, 2, 3, 4))
    assert np.flatnonzero(reach).tolist() == [*read, 3]


@pytest.mark.parametrize("changes", [DYNAMICS["pointwise_scales"], "model_input=True"])
def test_every_weight_has_a_gradient(changes):
    """These choices add weights that no set has."""
    model = disturbed(fresh(VIDEO, changes))
    _, gradients = gradients_of(model, clips(model))
    assert [name for name, one in gradients.items() if not np.any(one)] == []


def test_pretraining_scores_frames_alone_up_to_its_last_step():
    model = disturbed(fresh(VIDEO, "pretrain_steps=5"))
    x = model.dequantizer.at(pixels(1, 3, *SHAPE))
    alone = model.flow.encode(merge_time(x)).log_density()[None, 1:]
    during, after, evaluated = (model.log_densities(x, step, False) for step in (5, 6, None))
    np.testing.assert_allclose(during, alone, rtol=1e-5)
    np.testing.assert_allclose(after, evaluated, rtol=1e-5)
    assert np.abs(after - alone).min() > 0.1


def test_training_takes_consecutive_frames_from_anywhere_in_the_window():
    model, seen = fresh(VIDEO, "num_train_frames=2,video_num_target_frames=3"), []
    dequantize = model.dequantizer.dequantize
    model.dequantizer.dequantize = lambda *given: seen.append(given[0]) or dequantize(*given)
    numbered = np.zeros((64, 4, *SHAPE), "int32") + np.arange(4, dtype="i4").reshape(4, 1, 1, 1)
    for training in (True, False):
        model({"inputs": numbered[:, :1], "targets": numbered[:, 1:]}, training=training)
    trained, evaluated = ({*map(tuple, np.asarray(one)[..., 0, 0, 0])} for one in seen)
    assert (trained, evaluated) == ({(0, 1), (1, 2), (2, 3)}, {(0, 1, 2, 3)})


@pytest.mark.parametrize(
    "changes",
    ["latent_noise=0.5", "coupling_dropout=0.5", DYNAMICS["conv3d"] + ",latent_dropout=0.5"],
)
def test_noise_and_dropout_act_only_in_training(changes):
    model = disturbed(fresh(VIDEO, changes))
    x = model.dequantizer.at(pixels(1, 4, *SHAPE))
    first, second, trained = (model.log_densities(x, None, one) for one in (False, False, True))
    np.testing.assert_array_equal(first, second)
    assert np.abs(trained - first).max() > 1e-3


def test_glow_on_a_video_scores_each_frame_alone():
    model = disturbed(fresh("glow", is_video=True))
    x = model.dequantizer.at(pixels(1, 2, *SHAPE))
    forward, backward = (model.log_densities(one, None, False) for one in (x, x[:, ::-1]))
    assert model.name == "glow"
    np.testing.assert_allclose(forward, backward[:, ::-1], rtol=1e-5)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ("n_levels=3", "8 must divide their sides, 4 and 8. Set --hparams=n_levels=2"),
        ("n_bits_x=9", "n_bits_x must be at least 1 and below 9"),
        ("activation_dtype=bfloat16", "needs a flow that inverts in 16 bits"),
        ("top_prior=prev_frame", "t2t has: single_conv, normal"),
        ("num_cond_latents=2", "exceeds video_num_input_frames=1"),
        ("num_train_frames=1", "num_train_frames must be from 2 to 3"),
        ("latent_dist_encoder=conv_lstm,cond_first_frame=True", "one frame at a time"),
        ("latent_architecture=glow_nn,latent_encoder_depth=4", "too small"),
    ],
)
def test_settings_that_do_not_fit_are_refused(changes, message):
    with pytest.raises(UserError, match=message):
        fresh(VIDEO, changes)
