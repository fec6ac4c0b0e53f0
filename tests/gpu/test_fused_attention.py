"""cuDNN's attention is used, and equals the attention in separate steps."""

import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from t2t import backend
from t2t.layers import attention_bias
from t2t.models.weights import named_weights
from t2t.training.train_step import compute_gradients
from tests.gpu import small_transformer
from tests.gpu.small_transformer import relative_error

pytestmark = pytest.mark.gpu

CUDNN_CALL = "__cudnn$fmha"
PACKED = small_transformer.batch(is_packed=True)
SOURCES, TARGETS = PACKED["inputs_segmentation"], PACKED["targets_segmentation"]


def causal():
    return attention_bias.causal(attention_bias.distances(24, 24))


# Each has a bias, a number of queries and a number of keys.
CASES = {
    "padding": (lambda: attention_bias.from_mask(SOURCES[:, None] > 0), 32, 32),
    "causal": (causal, 24, 24),
    "packed": (lambda: attention_bias.same_segment(TARGETS, TARGETS) + causal(), 24, 24),
    "packed cross": (lambda: attention_bias.same_segment(TARGETS, SOURCES), 24, 32),
    "cross": (lambda: attention_bias.from_mask(SOURCES[:, None] > 0), 16, 32),
}


@pytest.fixture(autouse=True)
def kernel(on_gpu, is_ampere_or_later, monkeypatch):
    """On a CPU, JAX's own implementation gets the arguments that cuDNN would."""
    if on_gpu and not is_ampere_or_later:
        pytest.skip("cuDNN's attention needs Ampere or later")
    if not on_gpu:
        attend = jax.nn.dot_product_attention
        monkeypatch.setattr(sys.modules["t2t.backend.jax"], "_is_ampere_or_later", lambda: True)
        monkeypatch.setattr(
            jax.nn,
            "dot_product_attention",
            lambda *arrays, implementation, **options: attend(*arrays, **options),
        )


def exact_attention(queries, keys, values, bias):
    queries, keys, values = (one.astype("float32") for one in (queries, keys, values))
    logits = jnp.matmul(queries, keys.swapaxes(2, 3), precision="highest") + bias
    return jnp.matmul(jax.nn.softmax(logits), values, precision="highest")


@pytest.mark.parametrize("case", CASES)
def test_the_kernel_gives_the_exact_outputs_and_gradients(case, on_gpu):
    make_bias, queries, keys = CASES[case]
    bias, random = make_bias(), np.random.default_rng(0)
    arrays = [
        jnp.asarray(random.normal(0, deviation, (4, 2, length, 64)), "bfloat16")
        for length, deviation in [(queries, 64**-0.5), (keys, 1), (keys, 1)]
    ]
    # A query without any key is padding. Its output must be finite, and no loss depends on it.
    has_key = np.asarray(bias.max(axis=-1, keepdims=True) == 0)
    upstream = random.normal(size=arrays[0].shape).astype("float32") * has_key

    def with_gradients(attend):
        def compute(bias, *arrays):
            output, backward = jax.vjp(lambda *qkv: attend(*qkv, bias).astype("float32"), *arrays)
            return output, *backward(upstream)

        return jax.jit(compute)

    fused = with_gradients(backend.fused_attention)
    if on_gpu:
        assert fused.lower(bias, *arrays).as_text().count(CUDNN_CALL) >= 2  # Forward and backward.
    output, *gradients = fused(bias, *arrays)
    expected, *expected_gradients = with_gradients(exact_attention)(bias, *arrays)
    assert np.isfinite(output).all()
    assert relative_error(output * has_key, expected * has_key) < 0.01
    for found, wanted in zip(gradients, expected_gradients, strict=True):
        assert relative_error(found, wanted) < 0.02


@pytest.mark.parametrize("is_packed", [False, True])
def test_a_transformer_trains_with_it_as_without(is_packed, on_gpu):
    model = small_transformer.build("activation_dtype=bfloat16,attention_dropout=0")
    batch, values = small_transformer.batch(is_packed), [one.value for one in model.variables]

    def lowered():
        step = backend.stateless(
            lambda batch: compute_gradients(model, named_weights(model), batch), model.variables
        )
        return jax.jit(lambda values, batch: step(values, batch)[0]).lower(values, batch)

    fused = lowered()
    with backend.without_fused_attention():
        unfused = lowered()
    assert fused.as_text() != unfused.as_text()
    if on_gpu:
        assert CUDNN_CALL in fused.as_text() and CUDNN_CALL not in unfused.as_text()
    gradients, counts = fused.compile()(values, batch)
    expected, expected_counts = unfused.compile()(values, batch)
    np.testing.assert_allclose(counts, expected_counts, rtol=0.01)
    # Rounding moves some inputs of the ReLU across zero, which alone makes a few percent.
    assert relative_error(gradients, expected) < 0.1
