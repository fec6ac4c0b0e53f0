"""Lookahead and weight averaging, which keep a second copy of the weights beside any optimizer."""

from collections.abc import Mapping

import gin
from keras import ops

from t2t import backend
from t2t.errors import UserError
from t2t.tensors import Features, Tensor
from t2t.training.optimizers.optimizer import Optimizer, Variable, Variables


class _OptimizerWrapper(Optimizer):
    """Its state is stored apart from the inner optimizer's, so a run can turn it on midway."""

    def __init__(self, inner: Optimizer, group: str) -> None:
        super().__init__(inner.name)
        self.inner = inner
        self.own = Optimizer(group)

    def set_layer_depths(self, depths: Mapping[str, int]) -> None:
        self.inner.set_layer_depths(depths)

    def build(self, weights: Variables) -> None:
        self.inner.build(weights)
        self.count = self.own.add_counter("count")
        self.copies = {
            name: self.own.add_state(f"weights/{name}", backend.read(weight))
            for name, weight in weights.items()
        }
        self.state = self.inner.state | self.own.state
        self.averages = self.inner.averages

    def apply(self, weights: Variables, gradients: Features, rate: Tensor, updates: Tensor) -> None:
        # The weights may have been loaded since `build`.
        is_first = ops.equal(self.count, 0)
        copies = {
            name: ops.where(is_first, backend.read(one), backend.read(self.copies[name]))
            for name, one in weights.items()
        }
        self.inner.apply(weights, gradients, rate, updates)
        self.count.assign_add(1)
        for name, weight in weights.items():
            self.copies[name].assign(self.update_copy(copies[name], weight))

    def update_copy(self, copy: Tensor, weight: Variable) -> Tensor:
        """Returns the new copy of a weight that was just updated."""
        raise NotImplementedError


@gin.register(module="t2t")
class Lookahead(_OptimizerWrapper):
    """Zhang et al. (2019): every `steps` updates, the weights keep `share` of their change."""

    def __init__(self, inner: Optimizer, steps: int = 5, share: float = 0.5) -> None:
        super().__init__(inner, "lookahead")
        if steps < 1 or not 0 < share <= 1:
            raise UserError("Lookahead needs at least 1 step, and a share above 0 and up to 1.")
        self.steps = steps
        self.share = share

    def update_copy(self, copy: Tensor, weight: Variable) -> Tensor:
        is_due = ops.equal(self.count % self.steps, 0)
        slow = ops.where(is_due, copy + self.share * (weight - copy), copy)
        weight.assign(ops.where(is_due, slow, backend.read(weight)))
        return slow


@gin.register(module="t2t")
class WeightAverage(_OptimizerWrapper):
    """An exponential moving average of the weights, which training itself does not read.

    The n-th update decays by at most (n + 1) / (n + 10), so the start is soon forgotten.
    """

    def __init__(self, inner: Optimizer, decay: float = 0.999) -> None:
        super().__init__(inner, "average")
        if not 0 <= decay < 1:
            raise UserError(f"WeightAverage needs a decay of at least 0 and below 1, not {decay}.")
        self.decay = decay

    def build(self, weights: Variables) -> None:
        super().build(weights)
        self.averages = self.copies

    def update_copy(self, copy: Tensor, weight: Variable) -> Tensor:
        count = ops.cast(self.count, "float32")
        return weight + ops.minimum((count + 1) / (count + 10), self.decay) * (copy - weight)
