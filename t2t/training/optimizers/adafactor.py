"""Adafactor."""

import gin
from keras import ops

from t2t.tensors import Features, Tensor
from t2t.training.optimizers.optimizer import Optimizer, Variable, Variables, moving_average


@gin.register(module="t2t")
class Adafactor(Optimizer):
    """Shazeer and Stern (2018). Keras's differs: it caps the rate and always factors."""

    def __init__(
        self,
        beta1: float = 0.0,
        beta2: float = 0.999,
        decay_type: str = "pow",
        memory_exponent: float = 0.8,
        clipping_threshold: float | None = 1.0,
        factored: bool = True,
        multiply_by_parameter_scale: bool = True,
    ) -> None:
        super().__init__("adafactor")
        self.beta1 = beta1
        self.beta2 = beta2
        self.decay_type = decay_type
        self.exponent = memory_exponent
        self.threshold = clipping_threshold
        self.factored = factored
        self.is_relative = multiply_by_parameter_scale

    def build(self, weights: Variables) -> None:
        for name, weight in weights.items():
            shape = list(weight.shape)
            shapes = {"momentum": shape} if self.beta1 else {}
            if self._factors(weight):
                shapes |= {"rows": shape[:-1], "columns": shape[:-2] + shape[-1:]}
            else:
                shapes["variance"] = shape
            for kind, slot_shape in shapes.items():
                self.add_state(f"{kind}/{name}", ops.zeros(slot_shape))

    def apply(self, weights: Variables, gradients: Features, rate: Tensor, updates: Tensor) -> None:
        if self.decay_type == "pow":
            decay = 1 - (updates + 1) ** -self.exponent
        else:
            decay = self.beta2 * (1 - self.beta2**updates) / (1 - self.beta2 ** (updates + 1))
        for name, weight in weights.items():
            change = gradients[name] * self._inverse_scale(name, weight, gradients[name], decay)
            if self.threshold:
                change /= ops.maximum(1.0, _root_mean_square(change) / self.threshold)
            change *= rate * (
                ops.maximum(_root_mean_square(weight), 1e-3) if self.is_relative else 1
            )
            if self.beta1:
                change = moving_average(self.slot("momentum", name), change, self.beta1)
            weight.assign_sub(change)

    def _factors(self, weight: Variable) -> bool:
        return self.factored and len(weight.shape) > 1

    def _inverse_scale(
        self, name: str, weight: Variable, gradient: Tensor, decay: Tensor
    ) -> Tensor:
        squares = ops.square(gradient) + 1e-30
        if not self._factors(weight):
            return ops.rsqrt(moving_average(self.slot("variance", name), squares, decay))
        rows = moving_average(self.slot("rows", name), ops.mean(squares, -1), decay)
        columns = moving_average(self.slot("columns", name), ops.mean(squares, -2), decay)
        rows /= ops.mean(rows, -1, keepdims=True)
        return ops.rsqrt(rows)[..., :, None] * ops.rsqrt(columns)[..., None, :]


def _root_mean_square(x: Tensor) -> Tensor:
    return ops.sqrt(ops.mean(ops.square(x)))
