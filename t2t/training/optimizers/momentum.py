"""Gradient descent with momentum."""

from collections.abc import Mapping

import gin
import tensorflow as tf

from t2t.tensors import Features, Tensor
from t2t.training.optimizers.optimizer import Optimizer, Variables


@gin.register(module="t2t")
class Momentum(Optimizer):
    """The velocity sums gradients. Keras's sums steps, which differs once the rate changes."""

    def __init__(self, momentum: float = 0.9, nesterov: bool = False) -> None:
        super().__init__("momentum")
        self.momentum = momentum
        self.nesterov = nesterov

    def build(self, weights: Mapping[str, tf.Variable]) -> None:
        for name, weight in weights.items():
            self.add_state(f"velocity/{name}", tf.zeros(weight.shape))

    def apply(self, weights: Variables, gradients: Features, rate: Tensor, updates: Tensor) -> None:
        for name, weight in weights.items():
            tf.raw_ops.ResourceApplyMomentum(
                var=weight.handle,
                accum=self.slot("velocity", name).handle,
                lr=rate,
                grad=gradients[name],
                momentum=float(self.momentum),
                use_nesterov=self.nesterov,
            )
