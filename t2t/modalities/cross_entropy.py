"""Cross-entropy with label smoothing, without one-hot targets."""

import math

from keras import ops

from t2t import backend
from t2t.layers.precision import full
from t2t.layers.products import over_rows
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
    table = backend.read(table)
    flat = ops.reshape(vectors, (-1, table.shape[1]))
    log_partition = ops.reshape(_log_partition(flat, table), ops.shape(targets))
    chosen = ops.sum(vectors * ops.take(table, targets, axis=0), axis=-1)
    total = ops.sum(vectors * ops.sum(table, axis=0), axis=-1)
    return _smoothed(log_partition, chosen, total, table.shape[0], smoothing)


def from_16_bit_logits(logits: Tensor, targets: Tensor, smoothing: float) -> Tensor:
    """Equals `from_logits(full(logits), ...)`, but stores nothing of the logits' size in float32.

    Sums are taken in float32. The gradient is one elementwise pass, which XLA fuses.
    """
    size = logits.shape[-1]
    constant = ops.stop_gradient(logits)
    log_partition = ops.logsumexp(full(constant), axis=-1)
    chosen = full(ops.take_along_axis(constant, targets[..., None], axis=-1)[..., 0])
    losses = _smoothed(log_partition, chosen, ops.sum(full(constant), axis=-1), size, smoothing)
    right, wrong = (1 - smoothing, smoothing / (size - 1)) if size > 1 else (1.0, 0.0)

    def backward(saved: tuple[Tensor, ...], upstream: Tensor) -> Tensor:
        logits, log_partition, targets = saved
        wanted = ops.where(
            ops.arange(size, dtype=targets.dtype) == targets[..., None], right, wrong
        )
        errors = ops.exp(full(logits) - log_partition[..., None]) - wanted
        return ops.cast(errors * upstream[..., None], logits.dtype)

    return backend.with_gradient([losses], logits, (constant, log_partition, targets), backward)[0]


def _smoothed(
    log_partition: Tensor, chosen: Tensor, total: Tensor, size: int, smoothing: float
) -> Tensor:
    """The smoothing is spread over the other ids. A perfect model has a loss of zero."""
    if not smoothing or size == 1:
        return log_partition - chosen
    right, wrong = 1 - smoothing, smoothing / (size - 1)
    entropy = -(right * math.log(right) + smoothing * math.log(wrong))
    return log_partition - right * chosen - wrong * (total - chosen) - entropy


def _log_partition(vectors: Tensor, table: Tensor) -> Tensor:
    constants = ops.stop_gradient(vectors), ops.stop_gradient(table)
    logits = backend.matmul(*constants, transpose_b=True)  # [positions, vocabulary]
    peak = ops.max(logits, axis=1, keepdims=True)
    exponentials = ops.exp(logits - peak)
    partition = ops.sum(exponentials, axis=1, keepdims=True)

    def backward(saved: tuple[Tensor, ...], upstream: Tensor) -> tuple[Tensor, Tensor]:
        vectors, table, exponentials, partition = saved
        # Scaling the small matrices saves a pass over the large one, `exponentials`.
        scale = upstream / partition
        by_table = over_rows(exponentials, vectors * scale)
        return backend.matmul(exponentials, table) * scale, by_table

    saved = *constants, exponentials, partition
    return backend.with_gradient([ops.log(partition) + peak], (vectors, table), saved, backward)[0]
