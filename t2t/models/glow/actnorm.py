"""A shift and a scale for each channel, which start out standardising the data."""

import contextlib
from collections.abc import Iterator

import keras
from keras import ops

from t2t.layers.layer import Layer
from t2t.tensors import Tensor

# A logarithm is stored divided by this, so that Adam moves it faster.
LOG_GAIN = 3.0
_LEAST_DEVIATION = 1e-6


class ActNorm(Layer):
    """With `frames`, it takes [batch, frames, height, width, channels] and treats each apart."""

    def __init__(self, width: int, *, frames: int = 0, from_data: bool = True, name: str) -> None:
        super().__init__(name=name)
        shape = (frames, 1, 1, width) if frames else (width,)
        self.bias = self.add_weight(shape, "zeros", name="bias")
        self.log_scale = self.add_weight(shape, "zeros", name="log_scale")
        self.from_data, self.awaits_data = from_data, False

    @property
    def scale(self) -> Tensor:
        return ops.exp(LOG_GAIN * self.log_scale.value)

    def fit(self, x: Tensor) -> None:
        mean, variance = ops.moments(x, [0, -3, -2], keepdims=True)
        log_scale = -ops.log(ops.sqrt(variance) + _LEAST_DEVIATION) / LOG_GAIN
        self.bias.assign(ops.reshape(-mean, self.bias.shape))
        self.log_scale.assign(ops.reshape(log_scale, self.bias.shape))
        self.awaits_data = False

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the result and the log-determinant, like every `forward` of this package."""
        if self.awaits_data:
            self.fit(x)
        pixels = x.shape[-3] * x.shape[-2]
        return (x + self.bias) * self.scale, pixels * LOG_GAIN * ops.sum(self.log_scale)

    def inverse(self, y: Tensor) -> Tensor:
        return y / self.scale - self.bias


@contextlib.contextmanager
def fitting_actnorms(root: keras.Layer) -> Iterator[None]:
    """Within, each actnorm fits the first input that it gets. That must happen eagerly."""
    norms = [one for one in root._flatten_layers() if isinstance(one, ActNorm) and one.from_data]
    for norm in norms:
        norm.awaits_data = True
    try:
        yield
    finally:
        for norm in norms:
            norm.awaits_data = False
