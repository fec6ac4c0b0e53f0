"""Cross-entropy with label smoothing, without one-hot targets."""

import math

import tensorflow as tf
from keras import ops

from t2t.tensors import Tensor


def from_logits(logits: Tensor, targets: Tensor, smoothing: float) -> Tensor:
    """Returns the loss at each position. Logits are [..., vocabulary], targets [...]."""
    chosen = ops.take_along_axis(logits, targets[..., None], axis=-1)[..., 0]
    log_partition = ops.logsumexp(logits, axis=-1)
    return _smoothed(log_partition, chosen, ops.sum(logits, axis=-1), logits.shape[-1], smoothing)


def from_vectors(vectors: Tensor, table: Tensor, targets: Tensor, smoothing: float) -> Tensor:
    """Equals `from_logits(vectors @ table.T, ...)`, with fewer passes over the logits.

    The logits are the largest tensor of a step. Only the log-partition needs all of them.
    """
    table = tf.identity(ops.convert_to_tensor(table))  # A custom gradient takes no variable.
    flat = ops.reshape(vectors, (-1, table.shape[1]))
    log_partition = ops.reshape(_log_partition(flat, table), ops.shape(targets))
    chosen = ops.sum(vectors * ops.take(table, targets, axis=0), axis=-1)
    total = ops.sum(vectors * ops.sum(table, axis=0), axis=-1)
    return _smoothed(log_partition, chosen, total, table.shape[0], smoothing)


def _smoothed(
    log_partition: Tensor, chosen: Tensor, total: Tensor, size: int, smoothing: float
) -> Tensor:
    """The smoothing is spread over the other ids. A perfect model has a loss of zero."""
    if not smoothing or size == 1:
        return log_partition - chosen
    right, wrong = 1 - smoothing, smoothing / (size - 1)
    entropy = -(right * math.log(right) + smoothing * math.log(wrong))
    return log_partition - right * chosen - wrong * (total - chosen) - entropy


@tf.custom_gradient
def _log_partition(vectors: Tensor, table: Tensor) -> Tensor:
    logits = tf.matmul(vectors, table, transpose_b=True)  # [positions, vocabulary]
    peak = tf.reduce_max(logits, axis=1, keepdims=True)
    exponentials = tf.exp(logits - peak)
    partition = tf.reduce_sum(exponentials, axis=1, keepdims=True)

    def gradient(upstream: Tensor) -> tuple[Tensor, Tensor]:
        # Scaling the small matrices saves a pass over the large one, `exponentials`.
        scale = upstream / partition
        by_table = tf.matmul(exponentials, vectors * scale, transpose_a=True)
        return tf.matmul(exponentials, table) * scale, by_table

    return tf.math.log(partition) + peak, gradient
