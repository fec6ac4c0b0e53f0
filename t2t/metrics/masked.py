"""Token metrics that leave padding out. Each imports Keras when it is called.

`logits` are [batch, ..., classes] and `targets` are [batch, ...]. Either may be a list, for a model
with several outputs: the mean is then taken over the counted targets of all of them. A target
equal to `mask_id` does not count; with `mask_id=None`, all do.
"""

from collections.abc import Callable, Sequence

from t2t.metrics.names import Metrics
from t2t.tensors import Tensor

Outputs = Tensor | Sequence[Tensor]
# (logits, targets, weights) -> (sum, count). Sums and counts add up over batches.
SummedMetric = Callable[[Tensor, Tensor, Tensor], tuple[Tensor, Tensor]]


def accuracy(logits: Outputs, targets: Outputs, mask_id: int | None = 0) -> Tensor:
    """The share of targets that are the most likely class."""
    return _mean(_summed_accuracy, logits, targets, mask_id)


def sequence_accuracy(logits: Outputs, targets: Outputs, mask_id: int | None = 0) -> Tensor:
    """The share of sequences in which every target is the most likely class."""
    return _mean(_summed_sequence_accuracy, logits, targets, mask_id)


def neg_log_perplexity(logits: Outputs, targets: Outputs, mask_id: int | None = 0) -> Tensor:
    """The mean log-probability of the targets, in nats."""
    return _mean(_summed_log_probability, logits, targets, mask_id)


def cross_entropy_loss(logits: Outputs, targets: Outputs, mask_id: int | None = 0) -> Tensor:
    """The mean cross-entropy of the targets, in nats."""
    return -neg_log_perplexity(logits, targets, mask_id)


def _mean(metric: SummedMetric, logits: Outputs, targets: Outputs, mask_id: int | None) -> Tensor:
    from keras import ops

    if not (isinstance(logits, list | tuple) and hasattr(logits[0], "shape")):
        logits, targets = [logits], [targets]
    if len(logits) != len(targets):
        raise ValueError(f"There are {len(logits)} outputs and {len(targets)} targets.")
    total = count = 0.0
    for scores, ids in zip(logits, targets, strict=True):
        scores, ids = ops.convert_to_tensor(scores, "float32"), ops.convert_to_tensor(ids, "int32")
        counted = ops.ones_like(ids, "bool") if mask_id is None else ids != mask_id
        # A mask such as -1 is no class, and could not be looked up.
        part, weight = metric(scores, ops.where(counted, ids, 0), ops.cast(counted, "float32"))
        total, count = total + part, count + weight
    return total / ops.maximum(count, 1.0)


def _weighted(values: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    from keras import ops

    weighted = ops.where(weights > 0, ops.cast(values, "float32") * weights, 0.0)
    return ops.sum(weighted), ops.sum(weights)


def _target_logits(logits: Tensor, targets: Tensor) -> Tensor:
    from keras import ops

    return ops.take_along_axis(logits, targets[..., None], axis=-1)


def _is_right(logits: Tensor, targets: Tensor) -> Tensor:
    from keras import ops

    return ops.top_k(logits, 1)[1][..., 0] == targets


def _summed_accuracy(logits: Tensor, targets: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    return _weighted(_is_right(logits, targets), weights)


def _summed_top5(logits: Tensor, targets: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    from keras import ops

    _, top = ops.top_k(logits, min(5, logits.shape[-1]))
    return _weighted(ops.any(top == targets[..., None], axis=-1), weights)


def _summed_sequence_accuracy(
    logits: Tensor, targets: Tensor, weights: Tensor
) -> tuple[Tensor, Tensor]:
    from keras import ops

    by_sequence = (ops.shape(targets)[0], -1)
    counted = ops.reshape(weights > 0, by_sequence)
    is_right = ops.all(ops.reshape(_is_right(logits, targets), by_sequence) | ~counted, axis=1)
    return _weighted(is_right, ops.cast(ops.any(counted, axis=1), "float32"))


def _summed_log_probability(
    logits: Tensor, targets: Tensor, weights: Tensor
) -> tuple[Tensor, Tensor]:
    from keras import ops

    log_probs = _target_logits(logits, targets)[..., 0] - ops.logsumexp(logits, axis=-1)
    return _weighted(log_probs, weights)


SUMMED_METRICS: dict[str, SummedMetric] = {
    Metrics.ACC: _summed_accuracy,
    Metrics.ACC_TOP5: _summed_top5,
    Metrics.ACC_PER_SEQ: _summed_sequence_accuracy,
    Metrics.NEG_LOG_PERPLEXITY: _summed_log_probability,
}
