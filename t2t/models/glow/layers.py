"""Actnorm, and the networks inside couplings and priors, which need not be invertible."""

import contextlib
import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import keras
from keras import ops

from t2t.layers.dropout import Dropout
from t2t.layers.layer import Layer
from t2t.layers.linear import project
from t2t.tensors import Tensor

# A logarithm is stored divided by this, so that Adam moves it faster.
LOG_GAIN = 3.0
_MIN_STDDEV = 1e-6
_INITIAL_STDDEV = 0.05


class ActNorm(Layer):
    """A shift and a scale per channel, initialised to standardise the first batch.

    With `frames`, it takes [batch, frames, height, width, channels], with weights per frame.
    """

    def __init__(
        self, width: int, *, frames: int = 0, data_dependent: bool = True, name: str
    ) -> None:
        super().__init__(name=name)
        shape = (frames, 1, 1, width) if frames else (width,)
        self.bias = self.add_weight(shape, "zeros", name="bias")
        self.log_scale = self.add_weight(shape, "zeros", name="log_scale")
        self.data_dependent, self.needs_init = data_dependent, False

    @property
    def scale(self) -> Tensor:
        return ops.exp(LOG_GAIN * self.log_scale.value)

    def fit(self, x: Tensor) -> None:
        mean, variance = ops.moments(x, [0, -3, -2], keepdims=True)
        log_scale = -ops.log(ops.sqrt(variance) + _MIN_STDDEV) / LOG_GAIN
        self.bias.assign(ops.reshape(-mean, self.bias.shape))
        self.log_scale.assign(ops.reshape(log_scale, self.bias.shape))
        self.needs_init = False

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the result and the log-determinant."""
        if self.needs_init:
            self.fit(x)
        pixels = x.shape[-3] * x.shape[-2]
        return (x + self.bias) * self.scale, pixels * LOG_GAIN * ops.sum(self.log_scale)

    def inverse(self, y: Tensor) -> Tensor:
        return y / self.scale - self.bias


@contextlib.contextmanager
def fitting_actnorms(root: keras.Layer) -> Iterator[None]:
    """Makes each actnorm initialise itself from its next input, which must be an eager tensor."""
    layers = root._flatten_layers()
    norms = [one for one in layers if isinstance(one, ActNorm) and one.data_dependent]
    for norm in norms:
        norm.needs_init = True
    try:
        yield
    finally:
        for norm in norms:
            norm.needs_init = False


@dataclasses.dataclass(frozen=True)
class HiddenConfig:
    """Describes the hidden layers of a `Network`."""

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
            start = "zeros" if is_output else keras.initializers.RandomNormal(0, _INITIAL_STDDEV)
            shape = size, size, self.frames_read * width, widths[1]
            return self.add_weight(shape, start, name=name)

        if widths[0]:  # Without inputs, only `output_for_zeros` can be called.
            self.kernel = weight("kernel", widths[0])
        self.edge = weight("edge", 1) if size > 1 else None
        self.norm = ActNorm(
            widths[1], frames=0 if is_output else frames, data_dependent=not is_output, name="norm"
        )

    def call(self, x: Tensor) -> Tensor:
        offset, kernel = self._padding_term(x.shape[1:-1]), self.kernel.value
        if self.norm.needs_init:
            self.norm.fit(self._convolve(x, kernel) + offset)
        offset, scale = self.norm.bias + offset, self.norm.scale
        if len(scale.shape) > 1:
            return (self._convolve(x, kernel) + offset) * scale
        return self._convolve(x, kernel * scale) + offset * scale  # Saves a pass over the output.

    def output_for_zeros(self, height: int, width: int) -> Tensor:
        """The output for one image of zeros."""
        return (self.norm.bias + self._padding_term((height, width))) * self.norm.scale

    def _padding_term(self, sides: Sequence[int]) -> Tensor:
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
        y = ops.conv(images, kernel, padding="same", dilation_rate=self.dilation)
        return ops.reshape(y, (-1, *x.shape[1:-1], kernel.shape[-1]))


class HiddenLayers(Layer):
    """A 3 x 3 convolution with ReLU, then a 1 x 1 one with ReLU or a gated tanh."""

    def __init__(
        self,
        input_width: int,
        hidden: HiddenConfig,
        *,
        frames: int = 0,
        dilation: int = 1,
        name: str,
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
        hidden: HiddenConfig,
        *,
        frames: int = 0,
        dilation: int = 1,
        name: str,
    ) -> None:
        super().__init__(name=name)
        options = {"frames": frames, "dilation": dilation}
        self.hidden = HiddenLayers(widths[0], hidden, **options, name="hidden")
        self.last = EdgeConvolution(
            (hidden.width, widths[1]), 3, is_output=True, **options, name="output"
        )

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        return self.last(self.hidden(x, training=training))


class Gaussian(NamedTuple):
    """A diagonal Gaussian over [..., height, width, channels]."""

    mean: Tensor
    log_scale: Tensor

    def standardized(self, latents: Tensor) -> Tensor:
        return (latents - self.mean) * ops.exp(-self.log_scale)

    def at(self, standardized: Tensor) -> Tensor:
        return self.mean + standardized * ops.exp(self.log_scale)

    def log_density(self, latents: Tensor) -> Tensor:
        """Returns one number per image."""
        each = -0.5 * ops.square(self.standardized(latents)) - self.log_scale
        constant = 0.5 * math.log(2 * math.pi) * math.prod(latents.shape[-3:])
        return ops.sum(each, axis=(-3, -2, -1)) - constant


class GaussianHead(EdgeConvolution):
    """Starts out giving the standard normal for any input."""

    def __init__(self, widths: tuple[int, int], size: int = 3) -> None:
        super().__init__((widths[0], 2 * widths[1]), size, is_output=True, name="gaussian")

    def call(self, x: Tensor) -> Gaussian:
        return Gaussian(*ops.split(super().call(x), 2, axis=-1))

    def output_for_zeros(self, height: int, width: int) -> Gaussian:
        return Gaussian(*ops.split(super().output_for_zeros(height, width), 2, axis=-1))


def merge_time(x: Tensor) -> Tensor:
    """[batch, times, ...] to [batch * times, ...]."""
    return ops.reshape(x, (-1, *x.shape[2:]))


def split_time(x: Tensor, times: int) -> Tensor:
    return ops.reshape(x, (-1, times, *x.shape[1:]))
