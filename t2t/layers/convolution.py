"""Convolutions over pictures, [batch, height, width, channels]."""

import keras
from keras import ops

from t2t.layers.layer import Layer
from t2t.layers.linear import project
from t2t.layers.precision import full
from t2t.tensors import Tensor


class Convolution(Layer):
    """Pads with zeros, so that only `stride` shrinks the picture.

    With a stride, TensorFlow puts an odd zero at the end, which moves the kernel off its pixel.
    `centred` pads both sides alike.
    """

    def __init__(
        self,
        widths: tuple[int, int],
        size: int,
        initializer: keras.Initializer,
        *,
        stride: int = 1,
        centred: bool = False,
        use_bias: bool = False,
        name: str,
    ) -> None:
        super().__init__(name=name)
        self.size, self.stride, self.centred = size, stride, centred
        self.kernel = self.add_weight((size, size, *widths), initializer, name="kernel")
        self.bias = None
        if use_bias:
            self.bias = self.add_weight(widths[1:], "zeros", autocast=False, name="bias")

    def call(self, x: Tensor) -> Tensor:
        if self.size == 1:
            y = project(x[:, :: self.stride, :: self.stride], self.kernel[0, 0])
        elif self.centred and self.stride > 1:
            margin = ((self.size - 1) // 2, self.size // 2)
            y = ops.conv(ops.pad(x, [(0, 0), margin, margin, (0, 0)]), self.kernel, self.stride)
        else:
            y = ops.conv(x, self.kernel, self.stride, "same")
        return y if self.bias is None else ops.cast(full(y) + self.bias, self.compute_dtype)


class SeparableConvolution(Layer):
    """A kernel for each channel alone, and then a mix of the channels (Chollet, 2017)."""

    def __init__(
        self,
        widths: tuple[int, int],
        size: tuple[int, int],
        initializer: keras.Initializer,
        *,
        name: str,
    ) -> None:
        super().__init__(name=name)
        self.depthwise = self.add_weight((*size, widths[0], 1), initializer, name="depthwise")
        self.pointwise = self.add_weight((1, 1, *widths), initializer, name="kernel")

    def call(self, x: Tensor) -> Tensor:
        return project(ops.depthwise_conv(x, self.depthwise, padding="same"), self.pointwise[0, 0])
