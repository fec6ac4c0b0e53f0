"""Batch normalisation of images, [batch, height, width, channels]."""

import tensorflow as tf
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
        # One operation, since a plain graph would pass over the image a dozen times.
        weights = [full(one) for one in (self.scale, self.offset, self.mean, self.variance)]
        y, mean, variance = tf.compat.v1.nn.fused_batch_norm(
            full(x), *weights[: 2 if training else 4], epsilon=self.epsilon, is_training=training
        )
        if training:
            for average, value in ((self.mean, mean), (self.variance, variance)):
                average.assign(average + (1 - self.momentum) * ops.stop_gradient(value - average))
        return ops.cast(y, self.compute_dtype)
