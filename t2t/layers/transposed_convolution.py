"""A convolution that enlarges an image, [batch, height, width, channels]."""

import keras
from keras import ops

from t2t.layers.layer import Layer
from t2t.layers.precision import full
from t2t.tensors import Tensor


class TransposedConvolution(Layer):
    """Makes each side `stride` times as long. `widths` are the channels in and out."""

    def __init__(
        self,
        widths: tuple[int, int],
        size: int,
        initializer: keras.Initializer,
        *,
        stride: int = 2,
        name: str,
    ) -> None:
        super().__init__(name=name)
        self.size, self.stride = size, stride
        self.kernel = self.add_weight((size, size, *widths[::-1]), initializer, name="kernel")
        self.bias = self.add_weight(widths[1:], "zeros", autocast=False, name="bias")

    def call(self, x: Tensor) -> Tensor:
        height, width = (side * self.stride for side in x.shape[1:3])
        if min(height, width) >= self.size:
            y = ops.conv_transpose(x, self.kernel, self.stride, "same")
        else:  # oneDNN has no fast gradient for a kernel larger than the result.
            margin = (self.size - self.stride) // 2
            y = ops.conv_transpose(x, self.kernel, self.stride, "valid")
            y = y[:, margin : margin + height, margin : margin + width]
        return ops.cast(full(y) + self.bias, self.compute_dtype)
