"""Convolutions along a sequence, [batch, length, channels]."""

import keras
from keras import ops

from t2t.layers.layer import Layer
from t2t.layers.linear import project
from t2t.layers.precision import full
from t2t.tensors import Tensor


def masked(x: Tensor, present: Tensor | None) -> Tensor:
    """Zeroes the padding, which a convolution must not see."""
    return x if present is None else x * ops.cast(present, x.dtype)[..., None]


class SeparableConvolution(Layer):
    """A convolution of each channel alone, and then a dense layer.

    `widths` are the input and output channels. `window` is (size,) or (size, 1), which differ only
    in the shape of the stored kernels. A `causal` window ends at its position.
    """

    def __init__(
        self,
        widths: tuple[int, int],
        window: tuple[int, ...],
        initializer: keras.Initializer,
        *,
        causal: bool,
        name: str,
    ) -> None:
        super().__init__(name=name)
        self.width, self.size, self.causal = widths[0], window[0], causal
        shape = (*window, self.width, 1)
        self.depthwise = self.add_weight(shape, initializer, name="depthwise_kernel")
        shape = (*[1] * len(window), *widths)
        self.pointwise = self.add_weight(shape, initializer, name="pointwise_kernel")
        self.bias = self.add_weight(widths[1:], "zeros", autocast=False, name="bias")

    def empty_cache(self, rows: Tensor) -> Tensor:
        """The last `size - 1` inputs, side by side."""
        return ops.zeros((rows, (self.size - 1) * self.width), self.compute_dtype)

    def call(self, x: Tensor, cache: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
        """Returns the output and the cache. With a `cache`, `x` is a single position."""
        length, margin = ops.shape(x)[1], self.size - 1
        if cache is None:
            before = margin if self.causal else margin // 2
            x = ops.pad(x, [(0, 0), (before, margin - before), (0, 0)])
        else:
            x = ops.concatenate([ops.reshape(cache, (-1, margin, self.width)), x], axis=1)
            cache = ops.reshape(x[:, 1:], (-1, margin * self.width))
        # On a CPU, XLA fuses these shifts, whereas its own convolution is slow.
        taps = ops.reshape(self.depthwise, (self.size, self.width))
        y = sum(x[:, tap : tap + length] * taps[tap] for tap in range(self.size))
        y = project(y, ops.reshape(self.pointwise, (self.width, -1)))
        return ops.cast(full(y) + self.bias, self.compute_dtype), cache
