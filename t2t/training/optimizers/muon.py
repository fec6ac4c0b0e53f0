"""Muon."""

import math
from collections.abc import Mapping

import gin
from keras import ops

from t2t import backend
from t2t.tensors import Features, Tensor
from t2t.training.optimizers.adam import Adam
from t2t.training.optimizers.optimizer import Optimizer, Variables, moving_average

_MOMENTUM = 0.95


@gin.register(module="t2t")
class Muon(Optimizer):
    """Jordan et al. (2024): dense and convolutional kernels follow their orthogonalized momentum.

    Embeddings, biases and norms follow Adam. Updates are scaled to the size of Adam's, as in
    Liu et al. (2025), so that one learning rate serves both. All matrices decay as in AdamW.
    """

    def __init__(self, adam: Adam | None = None, weight_decay: float = 0.0) -> None:
        super().__init__("muon")
        self.adam = adam or Adam()
        self.weight_decay = weight_decay
        self.by_shape: dict[tuple[int, ...], list[str]] = {}

    def set_layer_depths(self, depths: Mapping[str, int]) -> None:
        self.adam.set_layer_depths(depths)

    def build(self, weights: Variables) -> None:
        for name, weight in weights.items():
            if name.endswith("kernel") and len(weight.shape) in (2, 4):
                self.by_shape.setdefault(tuple(weight.shape), []).append(name)
                self.add_state(f"momentum/{name}", ops.zeros(weight.shape))
        self.adam.build(self._adam_weights(weights))
        self.state |= {f"{self.name}/{name}": one for name, one in self.adam.state.items()}

    def apply(self, weights: Variables, gradients: Features, rate: Tensor, updates: Tensor) -> None:
        for weight in weights.values():
            if self.weight_decay and len(weight.shape) > 1:
                weight.assign(weight * (1 - rate * self.weight_decay))
        self.adam.apply(self._adam_weights(weights), gradients, rate, updates)
        for shape, names in self.by_shape.items():
            directions = []
            for name in names:  # Nesterov's form.
                momentum = moving_average(self.slot("momentum", name), gradients[name], _MOMENTUM)
                directions.append(momentum + (1 - _MOMENTUM) * (gradients[name] - momentum))
            sides = math.prod(shape[:-1]), shape[-1]
            matrices = _orthogonalize(ops.reshape(ops.stack(directions), [len(names), *sides]))
            changes = ops.reshape(matrices, [len(names), *shape]) * (0.2 * max(sides) ** 0.5 * rate)
            for name, change in zip(names, ops.unstack(changes), strict=True):
                weights[name].assign_sub(change)

    def _adam_weights(self, weights: Variables) -> Variables:
        own = {name for names in self.by_shape.values() for name in names}
        return {name: weight for name, weight in weights.items() if name not in own}


def _orthogonalize(matrices: Tensor) -> Tensor:
    """Newton-Schulz steps that take each singular value near 1. [count, rows, columns]."""
    is_tall = matrices.shape[1] > matrices.shape[2]
    x = ops.swapaxes(matrices, 1, 2) if is_tall else matrices
    x *= ops.rsqrt(ops.sum(ops.square(x), [1, 2], keepdims=True) + 1e-20)
    for _ in range(5):
        gram = backend.matmul(x, x, transpose_b=True)
        x = 3.4445 * x + (2.0315 * gram @ gram - 4.775 * gram) @ x
    return ops.swapaxes(x, 1, 2) if is_tall else x
