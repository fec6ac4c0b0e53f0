"""Layer normalisation."""

from keras import ops

from t2t.layers.layer import Layer
from t2t.layers.precision import full
from t2t.tensors import Tensor


class LayerNorm(Layer):
    def __init__(self, width: int, epsilon: float = 1e-6, *, name: str = "norm") -> None:
        super().__init__(name=name, autocast=False)
        self.epsilon = epsilon
        self.scale = self.add_weight((width,), "ones", autocast=False, name="scale")
        self.bias = self.add_weight((width,), "zeros", autocast=False, name="bias")

    def call(self, x: Tensor) -> Tensor:
        x = full(x)
        centred = x - ops.mean(x, axis=-1, keepdims=True)
        variance = ops.mean(ops.square(centred), axis=-1, keepdims=True)
        y = centred * ops.rsqrt(variance + self.epsilon) * self.scale + self.bias
        return ops.cast(y, self.compute_dtype)


class WholeNorm(Layer):
    """A layer norm over all places and channels of an example, with a scale for each channel."""

    def __init__(self, width: int, *, name: str) -> None:
        super().__init__(name=name, autocast=False)
        self.scale = self.add_weight((width,), "ones", autocast=False, name="scale")
        self.bias = self.add_weight((width,), "zeros", autocast=False, name="bias")

    def call(self, x: Tensor) -> Tensor:
        x, axes = full(x), list(range(1, len(x.shape)))
        centred = x - ops.mean(x, axes, keepdims=True)
        variance = ops.mean(ops.square(centred), axes, keepdims=True)
        y = centred * (ops.rsqrt(variance + 1e-12) * self.scale) + self.bias
        return ops.cast(y, self.compute_dtype)
