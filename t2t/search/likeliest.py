"""The likeliest next tokens. A plain top-k would take longer than computing the logits."""

import math

import tensorflow as tf

from t2t.tensors import Tensor

_GROUP_SIZES = sorted(range(8, 129), key=lambda size: abs(math.log(size / 32)))


def likeliest(logits: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Returns log-probabilities and tokens, each [rows, count], the likeliest first."""
    top, tokens = _top_k(logits, count)
    # One fused pass. The best token's probability is at least 1 / vocabulary, so it is precise.
    best = tf.gather(tf.nn.softmax(logits), tokens[:, :1], batch_dims=1)
    return top - top[:, :1] + tf.math.log(best), tokens


def _top_k(logits: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Equals `tf.math.top_k`. The best k tokens lie in the k groups with the highest peaks."""
    size = logits.shape[1]
    group = next((one for one in _GROUP_SIZES if size % one == 0), _GROUP_SIZES[0])
    if count == 1 or size < 4 * count * group:
        return tf.math.top_k(logits, count)
    if size % group:
        logits = tf.pad(logits, [[0, 0], [0, -size % group]], constant_values=-math.inf)
    groups = tf.reshape(logits, [-1, logits.shape[1] // group, group])
    # Of equal logits the lower id wins, so the groups keep their order.
    chosen = tf.sort(tf.math.top_k(tf.reduce_max(groups, axis=2), count).indices)
    candidates = tf.reshape(tf.gather(groups, chosen, batch_dims=1), [-1, count * group])
    top, indices = tf.math.top_k(candidates, count)
    return top, tf.gather(chosen, indices // group, batch_dims=1) * group + indices % group
