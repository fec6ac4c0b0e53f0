"""The convolutions inside couplings and priors. They need not be invertible."""

import dataclasses
from collections.abc import Sequence

import keras
import tensorflow as tf
from keras import ops

from t2t.layers.dropout import Dropout
from t2t.layers.layer import Layer
from t2t.layers.linear import project
from t2t.models.glow.actnorm import ActNorm
from t2t.tensors import Tensor

_FIRST_DEVIATION = 0.05


@dataclasses.dataclass(frozen=True)
class Hidden:
    """The hidden layers of a `Network`."""

    width: int
    is_gated: bool = False
    dropout: float = 0.0


class EdgeConvolution(Layer):
    """A convolution and an actnorm. A tap that falls on padding adds its own vector, `edge`.

    With `frames`, it takes [batch, frames, height, width, channels], and a kernel larger than 1
    also reads the frame before. One that `is_output` starts at zero.
    """

    def __init__(
        self,
        widths: tuple[int, int],
        size: int,
        *,
        is_output: bool = False,
        frames: int = 0,
        dilation: int = 1,
        name: str,
    ) -> None:
        super().__init__(name=name)
        self.size, self.dilation = size, dilation
        self.frames_read = 2 if frames > 1 and size > 1 else 1

        def weight(name: str, width: int) -> keras.Variable:
            start = "zeros" if is_output else keras.initializers.RandomNormal(0, _FIRST_DEVIATION)
            shape = size, size, self.frames_read * width, widths[1]
            return self.add_weight(shape, start, name=name)

        if widths[0]:  # Without inputs, it offers only `of_nothing`.
            self.kernel = weight("kernel", widths[0])
        self.edge = weight("edge", 1) if size > 1 else None
        self.norm = ActNorm(
            widths[1], frames=0 if is_output else frames, from_data=not is_output, name="norm"
        )

    def call(self, x: Tensor) -> Tensor:
        offset, kernel = self._of_padding(x.shape[1:-1]), self.kernel.value
        if self.norm.awaits_data:
            self.norm.fit(self._convolve(x, kernel) + offset)
        offset, scale = self.norm.bias + offset, self.norm.scale
        if len(scale.shape) > 1:
            return (self._convolve(x, kernel) + offset) * scale
        return self._convolve(x, kernel * scale) + offset * scale  # Spares a pass over the output.

    def of_nothing(self, height: int, width: int) -> Tensor:
        """The output for one image of zeros."""
        return (self.norm.bias + self._of_padding((height, width))) * self.norm.scale

    def _of_padding(self, sides: Sequence[int]) -> Tensor:
        if self.edge is None:
            return 0.0
        inside = self._convolve(ops.ones((1, *sides, 1)), self.edge.value)
        return ops.sum(self.edge, axis=(0, 1, 2)) - inside

    def _convolve(self, x: Tensor, kernel: Tensor) -> Tensor:
        if self.size == 1:
            return project(x, kernel[0, 0])
        if self.frames_read > 1:  # A CPU has no gradient for a dilated 3-D convolution.
            before = ops.pad(x[:, :-1], [(0, 0), (1, 0), (0, 0), (0, 0), (0, 0)])
            x = ops.concatenate([before, x], axis=-1)
        images = ops.reshape(x, (-1, *x.shape[-3:]))
        y = tf.nn.convolution(images, kernel, padding="SAME", dilations=self.dilation)
        return ops.reshape(y, (-1, *x.shape[1:-1], kernel.shape[-1]))


class HiddenLayers(Layer):
    """A 3 x 3 convolution with ReLU, then a 1 x 1 one with ReLU or a gated tanh."""

    def __init__(
        self, input_width: int, hidden: Hidden, *, frames: int = 0, dilation: int = 1, name: str
    ) -> None:
        super().__init__(name=name)
        square = hidden.width, hidden.width
        self.first = EdgeConvolution(
            (input_width, hidden.width), 3, frames=frames, dilation=dilation, name="first"
        )
        self.second = EdgeConvolution(square, 1, frames=frames, name="second")
        self.gate = None
        if hidden.is_gated:
            self.gate = EdgeConvolution(square, 1, frames=frames, name="gate")
        self.dropout = Dropout(hidden.dropout)

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        x = self.dropout(ops.relu(self.first(x)), training=training)
        y = self.second(x)
        y = ops.relu(y) if self.gate is None else ops.tanh(y) * ops.sigmoid(self.gate(x))
        return self.dropout(y, training=training)


class Network(Layer):
    """Hidden layers and a 3 x 3 convolution, whose output starts at zero."""

    def __init__(
        self,
        widths: tuple[int, int],
        hidden: Hidden,
        *,
        frames: int = 0,
        dilation: int = 1,
        name: str,
    ) -> None:
        super().__init__(name=name)
        reach = {"frames": frames, "dilation": dilation}
        self.hidden = HiddenLayers(widths[0], hidden, **reach, name="hidden")
        self.last = EdgeConvolution(
            (hidden.width, widths[1]), 3, is_output=True, **reach, name="output"
        )

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        return self.last(self.hidden(x, training=training))
