"""Computing in 16 bits, on float32 weights."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from t2t import registry
from t2t.errors import UserError
from t2t.models.model import Model
from tests.models.test_invariants import (
    EXAMPLES,
    MECHANISMS,
    decoding_features,
    examples_for,
    loss_and_gradients,
    model_for,
    packed,
)
from tests.models.test_weights import UnnamedLayers
from tests.models.tiny import LABELS, PAIRS, TEXT, assert_close, batch_of, padded, tiny_model

TOLERANCES = {"bfloat16": 0.1, "float16": 0.02}
QUICK = {("relative", "bfloat16"), ("convolution", "float16")}
each_dtype = pytest.mark.parametrize("dtype", TOLERANCES)


def in_precision(dtype, task, changes="", model_class=None):
    return tiny_model(task, f"activation_dtype={dtype},{changes}", model_class)


def flat(gradients):
    return np.concatenate([np.ravel(one) for one in gradients.values()])


def relative_error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def logits_of_two_steps(model, features):
    """On fixed ids, since a search may take another path at a near tie."""
    start = model.start_decoding(features)
    cache = tf.nest.map_structure(
        lambda x: tf.pad(x, [(0, 0)] * (x.ndim - 2) + [(0, 2), (0, 0)]), start.cache
    )
    index = tf.convert_to_tensor(start.index)
    first, cache = model.decoding_step(start.ids, index, start.memory, cache)
    second, cache = model.decoding_step(tf.fill([3], 5), index + 1, start.memory, cache)
    assert {one.dtype.name for one in tf.nest.flatten(cache)} == {model.compute_dtype}
    return np.stack([first, second])


@pytest.mark.parametrize(
    ("mechanism", "dtype"),
    [
        pytest.param(name, dtype, marks=[] if (name, dtype) in QUICK else pytest.mark.full)
        for name in MECHANISMS
        for dtype in TOLERANCES
    ],
)
def test_gradients_and_cached_decoding_are_near_those_of_float32(mechanism, dtype):
    exact, model = model_for(mechanism), in_precision(dtype, *MECHANISMS[mechanism])
    assert {weight.dtype for weight in model.weights} == {"float32"}
    batch = batch_of(model.task, examples_for(mechanism))
    expected, found = (flat(loss_and_gradients(one, batch)[1]) for one in (exact, model))
    assert 1e-5 < relative_error(found, expected) < TOLERANCES[dtype]

    features = decoding_features(mechanism, (1, 3, 0))
    expected, found = (logits_of_two_steps(one, features) for one in (exact, model))
    assert relative_error(found, expected) < TOLERANCES[dtype]


def test_rows_with_every_key_masked_stay_finite_in_float16():
    model = in_precision("float16", PAIRS, "proximity_bias=True")
    batch = {name: tf.pad(ids, [(0, 1), (0, 0)]) for name, ids in packed(PAIRS, [EXAMPLES]).items()}
    empty = {name: batch[name] for name in PAIRS.modalities}
    for features in (batch, empty):
        loss, gradients = loss_and_gradients(model, features)
        assert np.isfinite(loss) and np.isfinite(flat(gradients)).all()


def test_layer_norm_takes_values_whose_squares_overflow_float16():
    norm = in_precision("float16", TEXT).decoder.final.norm
    x = tf.constant([np.arange(8)], tf.float16)
    assert norm(x).dtype == "float16"
    assert_close(norm(x * 4096), norm(x), 2e-3)


@each_dtype
def test_embeddings_are_rounded_rows_whose_gradients_add_up_in_float32(dtype):
    modality = in_precision(dtype, TEXT, "multiply_embedding_mode=none").modalities["targets"]
    table, repeats = modality.embedding.table, 3001  # Neither type can count that far.
    with tf.GradientTape() as tape:
        vectors = modality.embed(padded([[0, 5, *[3] * repeats]]))
    np.testing.assert_array_equal(vectors[0, :2], tf.cast([0 * table[0], table[5]], dtype))
    expected = np.zeros(table.shape, "float32")
    expected[3], expected[5] = repeats, 1
    gradient = tf.convert_to_tensor(tape.gradient(vectors, table.value))
    np.testing.assert_array_equal(gradient, expected, strict=True)


def test_a_classifier_gives_float32():
    models = [
        in_precision(dtype, LABELS, model_class=registry.model("transformer_encoder"))
        for dtype in ("float32", "bfloat16")
    ]
    batch = {"inputs": batch_of(PAIRS, EXAMPLES)["inputs"], "targets": padded([[0], [1], [2]])}
    expected, found = (model(batch) for model in models)
    assert {one.dtype.name for one in tf.nest.flatten(found)} == {"float32"}
    assert_close(found.logits, expected.logits, 0.05)


class WithExactLayer(UnnamedLayers):
    def __init__(self, hparams, task):
        super().__init__(hparams, task)
        self.exact = keras.layers.ReLU(dtype="float32")

    def body(self, features, training):
        x = super().body(features, training)
        assert x.dtype == self.compute_dtype
        return self.exact(x), {"extra": tf.reduce_mean(x)}


def test_a_subclass_and_its_keras_layers_get_the_precision_and_nothing_else_does():
    model = tiny_model(TEXT, "gpu_automatic_mixed_precision=True", WithExactLayer)
    assert model.compute_dtype == model.recurrent.cell.compute_dtype == "float16"
    assert model.exact.compute_dtype == keras.layers.Dense(1).compute_dtype == "float32"
    output = model({"targets": padded([[4, 2]])}, training=True)
    assert {one.dtype.name for one in tf.nest.flatten(output)} == {"float32"}

    start = Model.start_decoding(model, {"rows": tf.zeros(1, tf.int32)})
    logits, _ = model.decoding_step(start.ids, 0, start.memory, tf.zeros((1, 1, 1), tf.int32))
    assert logits.dtype == "float32"


def test_a_model_that_fails_to_build_leaves_no_policy_behind():
    with pytest.raises(UserError, match="needs a problem with inputs"):
        in_precision("bfloat16", TEXT, model_class=registry.model("transformer_encoder"))
    assert keras.config.dtype_policy().name == "float32"
