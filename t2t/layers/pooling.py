"""Pooling over images, [batch, height, width, channels]."""

from keras import ops

from t2t.tensors import Tensor


def max_pool(x: Tensor, stride: int, padding: str) -> Tensor:
    """Over windows of three by three pixels."""
    return ops.max_pool(x, 3, stride, padding)
