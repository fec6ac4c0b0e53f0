import numpy as np
import pytest
from keras import ops

from t2t import backend
from t2t.models.glow.dequantizer import Dequantizer
from t2t.models.glow.layers import ActNorm, EdgeConvolution, HiddenConfig, fitting_actnorms
from t2t.models.glow.multiscale import (
    AdditiveCoupling,
    AffineCoupling,
    Invertible1x1Convolution,
    MultiScaleFlow,
    squeeze,
    unsqueeze,
)
from tests.models.flows import disturbed
from tests.models.images import compiled, on_jax_too

BIJECTIONS = {
    "actnorm": lambda: ActNorm(4, name="norm"),
    "mixing": lambda: Invertible1x1Convolution(4, name="mixing"),
    "additive": lambda: AdditiveCoupling(4, HiddenConfig(5)),
    "affine": lambda: AffineCoupling(4, HiddenConfig(5)),
    "gated": lambda: AffineCoupling(4, HiddenConfig(5, is_gated=True, dropout=0.5)),
}


def normal(*shape):
    return ops.array(np.random.default_rng(1).normal(size=shape), "float32")


def log_determinant_of_jacobian(function, x):
    """Copy n of the one example gives the Jacobian's row n."""
    size = np.prod(x.shape)

    def flat(copies):
        return ops.concatenate([ops.reshape(one, (size, -1)) for one in function(copies)], axis=1)

    def jacobian(copies):
        return backend.vjp(flat, copies, ops.eye(size))[1]

    found = compiled(jacobian, np.repeat(x, size, axis=0))
    return np.linalg.slogdet(np.float64(found).reshape(size, size))[1]


@pytest.mark.parametrize("kind", on_jax_too(BIJECTIONS, "mixing"))
def test_a_layer_inverts_and_returns_its_jacobians_log_determinant(kind):
    layer, x = disturbed(BIJECTIONS[kind](), 0.2), normal(1, 2, 3, 4)
    y, log_determinant = layer.forward(x)
    assert np.abs(y - x).max() > 0.1
    np.testing.assert_allclose(layer.inverse(y), x, atol=1e-5)
    exact = log_determinant_of_jacobian(lambda one: layer.forward(one)[:1], x)
    assert np.sum(log_determinant) == pytest.approx(exact, abs=1e-4)


@pytest.mark.parametrize("is_affine", [True, False])
def test_the_whole_flow_inverts_and_returns_its_jacobians_log_determinant(is_affine):
    flow = MultiScaleFlow(
        (4, 8, 3), 2, 2, HiddenConfig(4), is_affine=is_affine, learns_top_prior=True, name="flow"
    )
    x = normal(2, 4, 8, 3)
    encoding = compiled(disturbed(flow, 0.05).encode, x)
    assert [one.shape[1:] for one in encoding.latents] == [(2, 4, 6), (1, 2, 24)]

    def recall(level, prior):
        np.testing.assert_allclose(prior.mean, encoding.priors[level].mean, atol=1e-4)
        return encoding.latents[level]

    np.testing.assert_allclose(flow.decode(recall), x, atol=1e-4)
    exact = log_determinant_of_jacobian(lambda one: flow.encode(one).latents, x[1:])
    assert float(encoding.log_determinant[1]) == pytest.approx(exact, abs=1e-3)


@pytest.mark.jax
def test_channel_mixing_starts_as_a_rotation():
    matrix, log_determinant = Invertible1x1Convolution(6, name="mixing").forward(
        ops.eye(6)[None, None]
    )
    np.testing.assert_allclose(matrix[0, 0] @ ops.transpose(matrix[0, 0]), np.eye(6), atol=1e-5)
    assert float(log_determinant) == pytest.approx(0, abs=1e-4)


def test_squeezing_turns_a_square_into_channels():
    x = ops.reshape(ops.arange(16), (1, 2, 4, 2))
    assert np.asarray(squeeze(x))[0, 0, 0].tolist() == [0, 2, 8, 10, 1, 3, 9, 11]
    np.testing.assert_array_equal(unsqueeze(squeeze(x)), x)


@pytest.mark.parametrize("frames", [0, 2])
def test_an_actnorm_standardizes_the_first_batch_and_no_other(frames):
    layer = EdgeConvolution((2, 3), 3, frames=frames, name="convolution")
    x = 5 + 3 * normal(8, *[frames] * bool(frames), 4, 4, 2)
    with fitting_actnorms(layer):
        first, second = np.asarray(layer(x)), np.asarray(layer(10 * x))
    np.testing.assert_allclose(first.mean(axis=(0, -3, -2)), 0, atol=1e-4)
    np.testing.assert_allclose(first.std(axis=(0, -3, -2)), 1, atol=1e-3)
    assert second.std() > 5
    np.testing.assert_allclose(layer(x), first)


@pytest.mark.parametrize("bits", [1, 5, 8])
@pytest.mark.parametrize("scale", [1, 256 / 255])
def test_dequantisation_fills_each_bin_and_leads_back(bits, scale):
    """Tensor2Tensor's noise was 1/256 wide whatever n_bits_x was."""
    dequantizer, values = Dequantizer(bits, scale), np.arange(256).repeat(8)[None]
    kept = values >> (8 - bits) << (8 - bits)
    for training in (True, False):
        x = np.asarray(dequantizer.dequantize(values, training))
        offsets = (x - np.asarray(dequantizer.at(values, 0.0))) * 2**bits
        assert -1e-4 < offsets.min() < 0.01 and 0.99 < offsets.max() < 1 + 1e-4
    for offset in (0.01, 0.5, 0.99):
        np.testing.assert_array_equal(dequantizer.pixels(dequantizer.at(values, offset)), kept)
    assert dequantizer.bits_per_dim(0.0, 7) == bits  # The uniform density.


def test_values_out_of_range_become_black_or_white():
    found = Dequantizer(8).pixels(ops.array([-np.inf, -3, 3, np.inf, np.nan]))
    assert np.asarray(found).tolist() == [0, 0, 255, 255, 255]
