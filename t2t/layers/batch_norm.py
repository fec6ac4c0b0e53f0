"""Batch normalisation."""

from keras import ops

from t2t.layers.layer import Layer
from t2t.layers.precision import full
from t2t.tensors import Tensor


class BatchNorm(Layer):
    """Trains on the statistics of the replica's batch, and evaluates on their moving averages."""

    def __init__(
        self, width: int, momentum: float, epsilon: float, *, scale: str = "ones", name: str
    ) -> None:
        super().__init__(name=name, autocast=False)
        self.momentum, self.epsilon = momentum, epsilon

        def vector(initializer: str, name: str, trainable: bool) -> Tensor:
            options = {"trainable": trainable, "autocast": False, "name": name}
            return self.add_weight((width,), initializer, **options)

        # Not named a bias, since weight decay reaches it in Tensor2Tensor.
        self.scale, self.offset = vector(scale, "scale", True), vector("zeros", "offset", True)
        self.mean = vector("zeros", "mean", False)
        self.variance = vector("ones", "variance", False)

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        x = full(x)
        if training:
            axes = tuple(range(len(x.shape) - 1))
            mean = ops.mean(x, axes)
            variance = ops.mean(ops.square(x - ops.stop_gradient(mean)), axes)
            for average, value in ((self.mean, mean), (self.variance, variance)):
                average.assign(average + (1 - self.momentum) * ops.stop_gradient(value - average))
        else:
            mean, variance = self.mean, self.variance
        y = (x - mean) * (ops.rsqrt(variance + self.epsilon) * self.scale) + self.offset
        return ops.cast(y, self.compute_dtype)
