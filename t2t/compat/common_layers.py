"""The tensor helpers of `common_layers` that problems use in preprocessing and in metrics."""

from typing import Any

from t2t.compat.tf1.namespace import tensorflow

# Loads TensorFlow on first use, since these functions are mostly just named as defaults.
_tf = tensorflow(prefers_v1=False)


def to_float(x: Any) -> Any:
    return _tf.cast(x, _tf.float32)


def weights_nonzero(labels: Any) -> Any:
    return to_float(_tf.not_equal(labels, 0))


def weights_all(labels: Any) -> Any:
    return _tf.ones_like(labels, _tf.float32)


def shape_list(x: Any) -> Any:
    """Returns each dimension as an integer if it is known while tracing, and else as a tensor."""
    x = _tf.convert_to_tensor(x)
    if x.shape.rank is None:
        return _tf.shape(x)
    return [_tf.shape(x)[axis] if size is None else size for axis, size in enumerate(x.shape)]


def pad_to_same_length(x: Any, y: Any, final_length_divisible_by: int = 1, axis: int = 1) -> Any:
    longest = _tf.maximum(_tf.shape(x)[axis], _tf.shape(y)[axis])
    length = longest + -longest % final_length_divisible_by

    def pad(tensor: Any) -> Any:
        paddings = [[0, 0] for _ in tensor.shape]
        paddings[axis][1] = length - _tf.shape(tensor)[axis]
        return _tf.pad(tensor, paddings)

    return pad(x), pad(y)


def pad_with_zeros(logits: Any, labels: Any) -> Any:
    return pad_to_same_length(logits, labels)


def padded_cross_entropy(
    logits: Any,
    labels: Any,
    label_smoothing: float,
    weights_fn: Any = weights_nonzero,
    reduce_sum: bool = True,
) -> tuple[Any, Any]:
    """Returns the weighted losses and the weights."""
    from t2t.modalities import cross_entropy

    logits = _tf.reshape(logits, [*shape_list(labels), logits.shape[-1]])
    weights = weights_fn(labels)
    losses = cross_entropy.from_logits(logits, labels, label_smoothing) * weights
    return (_tf.reduce_sum(losses), _tf.reduce_sum(weights)) if reduce_sum else (losses, weights)
