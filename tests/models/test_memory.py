"""Recomputed and reversible models against ordinary backpropagation."""

import functools

import keras
import numpy as np
import pytest
import tensorflow as tf

from t2t import registry
from t2t.errors import UserError
from t2t.layers.transformer_stack import TransformerStack
from tests.models.test_invariants import EXAMPLES, RELATIVE, loss_and_gradients
from tests.models.test_weights import UnnamedLayers
from tests.models.tiny import PAIRS, TEXT, assert_close, batch_of, tiny_model

DROPOUT = "attention_dropout=0.2,relu_dropout=0.2,layer_prepostprocess_dropout=0.2,"
each_model = pytest.mark.parametrize("name", ["transformer", "transformer_revnet"])


def rebuilding(name, changes=""):
    keras.utils.set_random_seed(1)
    return tiny_model(PAIRS, DROPOUT + "recompute_layers=True," + changes, registry.model(name))


def seeds_of(model):
    return [one for one in model.variables if not one.trainable]


def assert_like_backpropagation(model, run=lambda function: function, tolerance=1e-3):
    batch, seeds = batch_of(PAIRS, EXAMPLES), seeds_of(model)
    before = [seed.numpy() for seed in seeds]
    loss, gradients = run(functools.partial(loss_and_gradients, model))(batch)
    after = [seed.numpy() for seed in seeds]

    for seed, value in zip(seeds, before, strict=True):
        seed.assign(value)
    for layer in model._flatten_layers():
        if isinstance(layer, TransformerStack):
            assert layer.recomputes
            layer.recomputes = False
    expected_loss, expected = loss_and_gradients(model, batch)

    np.testing.assert_array_equal(after, [seed.numpy() for seed in seeds])
    assert np.all(np.any(np.not_equal(before, after), axis=1))
    np.testing.assert_allclose(loss, expected_loss, rtol=tolerance)
    for name, gradient in expected.items():
        largest = np.abs(gradient).max()
        assert largest > 0, name
        assert_close(gradients[name], gradient, tolerance * largest, name)


@each_model
def test_gradients_are_those_of_backpropagation_with_dropout_on(name):
    changes = "hidden_size=16,num_decoder_layers=2," + RELATIVE + "dot_product_relative"
    assert_like_backpropagation(rebuilding(name, changes))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "use_xla"), [("transformer", False), ("transformer_revnet", True)]
)
def test_so_they_are_when_compiled_for_any_shape(name, use_xla):
    spec = dict.fromkeys(PAIRS.modalities, tf.TensorSpec([None, None], tf.int32))
    assert_like_backpropagation(
        rebuilding(name),
        lambda step: tf.function(lambda x: step(x), [spec], autograph=False, jit_compile=use_xla),
    )


@pytest.mark.slow
@each_model
def test_so_they_are_in_bfloat16(name):
    model = rebuilding(name, "activation_dtype=bfloat16,hidden_size=16")
    assert_like_backpropagation(model, tolerance=0.03)


@pytest.mark.slow
def test_twelve_reversible_layers_are_rebuilt_accurately():
    """Tensor2Tensor added each branch's input twice, which amplifies rounding with each layer."""
    model = rebuilding("transformer_revnet", "num_hidden_layers=12,hidden_size=32")
    assert_like_backpropagation(model)


def test_a_reversible_decoder_uses_its_self_attention():
    """Tensor2Tensor's dropped it, so that a prediction only saw the one target before it."""
    model = tiny_model(PAIRS, model_class=registry.model("transformer_revnet"))
    examples = [{"inputs": [5, 1], "targets": [first, 4, 6, 1]} for first in (2, 3)]
    first, second = model(batch_of(PAIRS, examples)).logits
    assert np.abs(first[-1] - second[-1]).max() > 1e-3


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ("layer_postprocess_sequence=dan", "cannot undo layer_postprocess_sequence=dan"),
        ("hidden_size=6", "hidden_size=6 must be a multiple of twice num_heads=2"),
    ],
)
def test_what_cannot_be_reversed_is_refused(changes, message):
    with pytest.raises(UserError, match=message):
        rebuilding("transformer_revnet", changes)


def test_a_model_that_cannot_recompute_says_so():
    with pytest.raises(UserError, match="no layer that recompute_layers applies to"):
        tiny_model(TEXT, "recompute_layers=True", UnnamedLayers)
