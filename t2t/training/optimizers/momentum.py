"""Gradient descent with momentum, and LARS."""

import gin
from keras import ops

from t2t.tensors import Features, Tensor
from t2t.training.optimizers.optimizer import Optimizer, Variables, norm, trust_ratio


@gin.register(module="t2t")
class Momentum(Optimizer):
    """The velocity sums gradients. Keras's sums steps, which differs as the rate changes."""

    def __init__(self, momentum: float = 0.9, nesterov: bool = False) -> None:
        super().__init__("momentum")
        self.momentum = momentum
        self.nesterov = nesterov

    def build(self, weights: Variables) -> None:
        for name, weight in weights.items():
            self.add_state(f"velocity/{name}", ops.zeros(weight.shape))

    def apply(self, weights: Variables, gradients: Features, rate: Tensor, updates: Tensor) -> None:
        for name, weight in weights.items():
            velocity = self.momentum * self.slot("velocity", name) + gradients[name]
            self.slot("velocity", name).assign(velocity)
            ahead = gradients[name] + self.momentum * velocity
            weight.assign_sub(rate * (ahead if self.nesterov else velocity))


@gin.register(module="t2t")
class Lars(Optimizer):
    """You, Gitman and Ginsburg (2017). Biases and norms are neither scaled nor decayed."""

    def __init__(
        self, momentum: float = 0.9, weight_decay: float = 0.0, trust: float = 0.001
    ) -> None:
        super().__init__("lars")
        self.momentum = momentum
        self.weight_decay = weight_decay
        self.trust = trust

    def build(self, weights: Variables) -> None:
        for name, weight in weights.items():
            self.add_state(f"velocity/{name}", ops.zeros(weight.shape))

    def apply(self, weights: Variables, gradients: Features, rate: Tensor, updates: Tensor) -> None:
        for name, weight in weights.items():
            change = gradients[name]
            if len(weight.shape) > 1:
                size = norm(weight)
                scale = trust_ratio(self.trust * size, norm(change) + self.weight_decay * size)
                change = scale * (change + self.weight_decay * weight)
            velocity = self.momentum * self.slot("velocity", name) + rate * change
            self.slot("velocity", name).assign(velocity)
            weight.assign_sub(velocity)
