"""LAMB and LARS, which scale each layer's step by the norm of its weights, for large batches.

Vectors (biases and norms) are neither scaled nor decayed, as in both papers' own code.
"""

from collections.abc import Mapping

import gin
import tensorflow as tf

from t2t.tensors import Features, Tensor
from t2t.training.optimizers.optimizer import Optimizer, Variables, blend


@gin.register(module="t2t")
class Lamb(Optimizer):
    """You et al. (2020). Keras's differs: it leaves the decay out of the trust ratio."""

    def __init__(
        self,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-6,
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__("lamb")
        self.betas = beta1, beta2
        self.epsilon = epsilon
        self.weight_decay = weight_decay

    def build(self, weights: Mapping[str, tf.Variable]) -> None:
        # Not `updates`: a run may change to this optimizer midway.
        self.count = self.add_state("count", tf.constant(0))
        for name, weight in weights.items():
            self.add_state(f"mean/{name}", tf.zeros(weight.shape))
            self.add_state(f"variance/{name}", tf.zeros(weight.shape))

    def apply(self, weights: Variables, gradients: Features, rate: Tensor, updates: Tensor) -> None:
        self.count.assign_add(1)
        beta1, beta2 = self.betas
        filled1, filled2 = (1 - beta ** tf.cast(self.count, tf.float32) for beta in self.betas)
        for name, weight in weights.items():
            mean = blend(self.slot("mean", name), gradients[name], beta1) / filled1
            variance = blend(self.slot("variance", name), gradients[name] ** 2, beta2) / filled2
            change = mean / (tf.sqrt(variance) + self.epsilon)
            if weight.shape.rank > 1:
                change += self.weight_decay * weight
                change *= _ratio(tf.norm(weight), tf.norm(change))
            weight.assign_sub(rate * change)


@gin.register(module="t2t")
class Lars(Optimizer):
    """You, Gitman and Ginsburg (2017)."""

    def __init__(
        self, momentum: float = 0.9, weight_decay: float = 0.0, trust: float = 0.001
    ) -> None:
        super().__init__("lars")
        self.momentum = momentum
        self.weight_decay = weight_decay
        self.trust = trust

    def build(self, weights: Mapping[str, tf.Variable]) -> None:
        for name, weight in weights.items():
            self.add_state(f"velocity/{name}", tf.zeros(weight.shape))

    def apply(self, weights: Variables, gradients: Features, rate: Tensor, updates: Tensor) -> None:
        for name, weight in weights.items():
            change = gradients[name]
            if weight.shape.rank > 1:
                size = tf.norm(weight)
                scale = _ratio(self.trust * size, tf.norm(change) + self.weight_decay * size)
                change = scale * (change + self.weight_decay * weight)
            velocity = self.momentum * self.slot("velocity", name) + rate * change
            self.slot("velocity", name).assign(velocity)
            weight.assign_sub(velocity)


def _ratio(above: Tensor, below: Tensor) -> Tensor:
    """Is 1 where either norm is 0, so that a layer which starts at zero can leave it."""
    return tf.where((above > 0) & (below > 0), above / below, 1.0)
