import numpy as np
import pytest
from keras import ops

from t2t.search.likeliest import likeliest

pytestmark = pytest.mark.jax


@pytest.mark.parametrize("size", [9, 1024, 8179, 8190])  # 8179 is prime, and has to be padded.
@pytest.mark.parametrize("count", [1, 8])
def test_it_equals_sorting_the_log_softmax(size, count):
    logits = np.random.default_rng(size).normal(-50, 4, (6, size)).astype("float32")
    logits[0] = np.round(logits[0] / 4)  # Ties.
    logits[1, -count:] += 200  # The best are neighbours, and the rest underflow.
    logits[2, 3] += 200
    best = np.argsort(-logits, kind="stable")[:, :count]
    expected = logits - np.logaddexp.reduce(logits.astype("float64"), axis=1, keepdims=True)
    log_probs, tokens = likeliest(ops.array(logits), count)
    np.testing.assert_array_equal(tokens, best)
    np.testing.assert_allclose(log_probs, np.take_along_axis(expected, best, 1), atol=1e-4)
