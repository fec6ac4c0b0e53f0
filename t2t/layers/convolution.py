"""Convolutions over images, [batch, height, width, channels]."""

import keras
from keras import ops

from t2t.layers.layer import Layer
from t2t.layers.linear import project
from t2t.layers.precision import full
from t2t.tensors import Tensor


class Convolution(Layer):
    """Pads with zeros, so that only `stride` shrinks the image.

    `widths` are the input and output channels. With a stride, TensorFlow's "same" padding can be
    larger at the end, which shifts the kernel off its pixel. `centred` pads both sides equally.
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
        elif None not in x.shape[1:3] and min(x.shape[1:3]) < self.size:
            y = self._convolve_small_input(x)
        else:
            y = ops.conv(x, self.kernel, self.stride, "same")
        return y if self.bias is None else ops.cast(full(y) + self.bias, self.compute_dtype)

    def _convolve_small_input(self, x: Tensor) -> Tensor:
        """Pads by hand, since oneDNN has no fast gradient for a kernel larger than its input.

        The taps that would meet only padding are left out.
        """
        taps, margins = [], []
        for side in x.shape[1:3]:
            travel = (side - 1) // self.stride * self.stride
            before = max(travel + self.size - side, 0) // 2
            first, end = max(before - travel, 0), min(before + side, self.size)
            taps.append(slice(first, end))
            margins.append((before - first, max(travel + end - before - side, 0)))
        return ops.conv(ops.pad(x, [(0, 0), *margins, (0, 0)]), self.kernel[(*taps,)], self.stride)


class TransposedConvolution(Layer):
    """Upsamples each side by `stride`. `widths` are the input and output channels."""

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
