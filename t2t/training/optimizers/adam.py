"""Adam, and Adam with decoupled weight decay."""

import re
from collections.abc import Collection, Mapping

import gin
import tensorflow as tf

from t2t.tensors import Features, Tensor
from t2t.training.optimizers.optimizer import Optimizer, Variables


@gin.register(module="t2t")
class Adam(Optimizer):
    """Kingma and Ba (2015), with epsilon added before the bias correction, as in TensorFlow."""

    def __init__(self, beta1: float = 0.9, beta2: float = 0.999, epsilon: float = 1e-8) -> None:
        super().__init__("adam")
        self.betas = float(beta1), float(beta2)
        self.epsilon = float(epsilon)

    def build(self, weights: Mapping[str, tf.Variable]) -> None:
        self.powers = [
            self.add_state(f"beta{n}_power", beta) for n, beta in enumerate(self.betas, 1)
        ]
        for name, weight in weights.items():
            self.add_state(f"mean/{name}", tf.zeros(weight.shape))
            self.add_state(f"variance/{name}", tf.zeros(weight.shape))

    def apply(self, weights: Variables, gradients: Features, rate: Tensor, updates: Tensor) -> None:
        constants = {
            "beta1_power": self.powers[0].read_value(),
            "beta2_power": self.powers[1].read_value(),
            "beta1": tf.constant(self.betas[0]),
            "beta2": tf.constant(self.betas[1]),
            "epsilon": tf.constant(self.epsilon),
        }
        rates = self._rates(weights, rate)
        for name, weight in weights.items():
            tf.raw_ops.ResourceApplyAdam(
                var=weight.handle,
                m=self.slot("mean", name).handle,
                v=self.slot("variance", name).handle,
                lr=rates[name],
                grad=gradients[name],
                **constants,
            )
        for power, beta in zip(self.powers, self.betas, strict=True):
            power.assign(power * beta)

    def _rates(self, names: Collection[str], rate: Tensor) -> Features:
        return dict.fromkeys(names, rate)


@gin.register(module="t2t")
class AdamW(Adam):
    """Loshchilov and Hutter (2019). Each update first shrinks the weights.

    `weight_decay` is multiplied by the rate, as in Keras. `fixed_decay` is not, as in
    Tensor2Tensor. Without `decays_vectors`, biases and norms do not shrink. With a
    `layer_rate_decay`, each layer of an encoder gets that share of the rate of the one above.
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
            if self.decays_vectors or weight.shape.rank > 1:
                weight.assign_sub(weight * (rates[name] * self.weight_decay + self.fixed_decay))
        super().apply(weights, gradients, rate, updates)

    def _rates(self, names: Collection[str], rate: Tensor) -> Features:
        if self.layer_rate_decay == 1:
            return super()._rates(names, rate)
        return {name: rate * self.layer_rate_decay**n for name, n in _depths(names).items()}


def _depths(names: Collection[str]) -> dict[str, int]:
    """Counts down from a head, at 0, through the encoder's layers to its embeddings."""
    layers = {
        name: int(found[1])
        for name in names
        if (found := re.match(r"encoder/stack/layer_(\d+)/", name))
    }
    top = max(layers.values(), default=-1) + 1
    below = ("embeddings/", "encoder/projection/")
    return {
        name: top + 1 if name.startswith(below) else top - layers.get(name, top) for name in names
    }
