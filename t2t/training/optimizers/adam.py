"""Adam, AdamW and LAMB."""

from collections.abc import Collection

import gin
import numpy as np
from keras import ops

from t2t.errors import UserError
from t2t.tensors import Features, Tensor
from t2t.training.optimizers.optimizer import (
    Optimizer,
    Variables,
    moving_average,
    norm,
    trust_ratio,
)


@gin.register(module="t2t")
class Adam(Optimizer):
    """Kingma and Ba (2015), with epsilon added before the bias correction, as in TensorFlow."""

    def __init__(self, beta1: float = 0.9, beta2: float = 0.999, epsilon: float = 1e-8) -> None:
        super().__init__("adam")
        # Rounded as their powers are, or the bias correction would not match the averages.
        self.betas = float(np.float32(beta1)), float(np.float32(beta2))
        self.epsilon = float(epsilon)

    def build(self, weights: Variables) -> None:
        self.powers = [
            self.add_state(f"beta{n}_power", beta) for n, beta in enumerate(self.betas, 1)
        ]
        for name, weight in weights.items():
            self.add_state(f"mean/{name}", ops.zeros(weight.shape))
            self.add_state(f"variance/{name}", ops.zeros(weight.shape))

    def apply(self, weights: Variables, gradients: Features, rate: Tensor, updates: Tensor) -> None:
        (beta1, beta2), rates = self.betas, self._rates(weights, rate)
        debias = ops.sqrt(1 - self.powers[1]) / (1 - self.powers[0])
        for name, weight in weights.items():
            mean = moving_average(self.slot("mean", name), gradients[name], beta1)
            variance = moving_average(
                self.slot("variance", name), ops.square(gradients[name]), beta2
            )
            weight.assign_sub(rates[name] * debias * mean / (ops.sqrt(variance) + self.epsilon))
        for power, beta in zip(self.powers, self.betas, strict=True):
            power.assign(power * beta)

    def _rates(self, names: Collection[str], rate: Tensor) -> Features:
        return dict.fromkeys(names, rate)


@gin.register(module="t2t")
class AdamW(Adam):
    """Loshchilov and Hutter (2019). Each update first shrinks the weights.

    `weight_decay` is multiplied by the learning rate, as in Keras. `fixed_decay` is not, as in
    Tensor2Tensor. Without `decays_vectors`, biases and norms do not shrink. Each layer's learning
    rate is `layer_rate_decay` times that of the layer above it.
    """

    def __init__(
        self,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        weight_decay: float = 0.0,
        fixed_decay: float = 0.0,
        decays_vectors: bool = True,
        layer_rate_decay: float = 1.0,
    ) -> None:
        super().__init__(beta1, beta2, epsilon)
        self.weight_decay = weight_decay
        self.fixed_decay = fixed_decay
        self.decays_vectors = decays_vectors
        self.layer_rate_decay = layer_rate_decay

    def apply(self, weights: Variables, gradients: Features, rate: Tensor, updates: Tensor) -> None:
        rates = self._rates(weights, rate)
        for name, weight in weights.items():
            if self.decays_vectors or len(weight.shape) > 1:
                weight.assign_sub(weight * (rates[name] * self.weight_decay + self.fixed_decay))
        super().apply(weights, gradients, rate, updates)

    def _rates(self, names: Collection[str], rate: Tensor) -> Features:
        if self.layer_rate_decay == 1:
            return super()._rates(names, rate)
        if not self.layer_depths:
            raise UserError("AdamW's layer_rate_decay needs a model that defines layer_depths.")
        return {name: rate * self.layer_rate_decay ** self.layer_depths[name] for name in names}


@gin.register(module="t2t")
class Lamb(Optimizer):
    """You et al. (2020): Adam's step, scaled to the norm of each matrix, for large batches.

    Biases and norms are neither scaled nor decayed, as in the paper's code. Keras's LAMB differs:
    it leaves the decay out of the trust ratio.
    """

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

    def build(self, weights: Variables) -> None:
        # Not `updates`: a run may change to this optimizer midway.
        self.count = self.add_counter("count")
        for name, weight in weights.items():
            self.add_state(f"mean/{name}", ops.zeros(weight.shape))
            self.add_state(f"variance/{name}", ops.zeros(weight.shape))

    def apply(self, weights: Variables, gradients: Features, rate: Tensor, updates: Tensor) -> None:
        self.count.assign_add(1)
        beta1, beta2 = self.betas
        debias1, debias2 = (1 - beta ** ops.cast(self.count, "float32") for beta in self.betas)
        for name, weight in weights.items():
            mean = moving_average(self.slot("mean", name), gradients[name], beta1) / debias1
            variance = (
                moving_average(self.slot("variance", name), gradients[name] ** 2, beta2) / debias2
            )
            change = mean / (ops.sqrt(variance) + self.epsilon)
            if len(weight.shape) > 1:
                change += self.weight_decay * weight
                change *= trust_ratio(norm(weight), norm(change))
            weight.assign_sub(rate * change)
