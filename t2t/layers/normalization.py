"""Layer, RMS and batch normalisation."""

from keras import ops

from t2t import backend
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


class RMSNorm(Layer):
    """Zhang and Sennrich (2019): layer norm without the mean and the bias."""

    def __init__(self, width: int, epsilon: float = 1e-6, *, name: str = "norm") -> None:
        super().__init__(name=name, autocast=False)
        self.epsilon = epsilon
        self.scale = self.add_weight((width,), "ones", autocast=False, name="scale")

    def call(self, x: Tensor) -> Tensor:
        x = full(x)
        power = ops.mean(ops.square(x), axis=-1, keepdims=True)
        return ops.cast(x * ops.rsqrt(power + self.epsilon) * self.scale, self.compute_dtype)


class GlobalLayerNorm(LayerNorm):
    """Normalises over all positions and channels of an example, with a scale per channel."""

    def __init__(self, width: int, *, name: str) -> None:
        super().__init__(width, 1e-12, name=name)

    def call(self, x: Tensor) -> Tensor:
        x, axes = full(x), list(range(1, len(x.shape)))
        centred = x - ops.mean(x, axes, keepdims=True)
        variance = ops.mean(ops.square(centred), axes, keepdims=True)
        y = centred * (ops.rsqrt(variance + self.epsilon) * self.scale) + self.bias
        return ops.cast(y, self.compute_dtype)


class BatchNorm(Layer):
    """For images. Training uses the replica's batch statistics, and evaluation their averages."""

    def __init__(
        self, width: int, momentum: float, epsilon: float, *, scale: str = "ones", name: str
    ) -> None:
        super().__init__(name=name, autocast=False)
        self.momentum, self.epsilon = momentum, epsilon

        def vector(initializer: str, name: str, trainable: bool) -> Tensor:
            options = {"trainable": trainable, "autocast": False, "name": name}
            return self.add_weight((width,), initializer, **options)

        # Weight decay skips weights named `bias`, but Tensor2Tensor decays this one.
        self.scale, self.offset = vector(scale, "scale", True), vector("zeros", "offset", True)
        self.mean = vector("zeros", "mean", False)
        self.variance = vector("ones", "variance", False)

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        statistics = [] if training else [full(self.mean), full(self.variance)]
        y, mean, variance = backend.batch_norm(
            full(x), full(self.scale), full(self.offset), self.epsilon, statistics
        )
        if training:
            for average, value in ((self.mean, mean), (self.variance, variance)):
                average.assign(average + (1 - self.momentum) * ops.stop_gradient(value - average))
        return ops.cast(y, self.compute_dtype)
