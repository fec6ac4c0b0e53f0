"""Keras's update rules, with their state under t2t's names."""

from collections.abc import Mapping
from typing import Any

import gin
import keras

from t2t.errors import UserError, did_you_mean
from t2t.tensors import Features, Tensor
from t2t.training.optimizers.optimizer import Optimizer, Variable, Variables

# Keras applies these in `apply`, which cannot be used: it would sum over the replicas again.
_UNSUPPORTED_OPTIONS = (
    *("clipnorm", "clipvalue", "global_clipnorm", "gradient_accumulation_steps"),
    *("loss_scale_factor", "use_ema", "weight_decay"),
)


@gin.register(module="t2t")
class KerasOptimizer(Optimizer):
    """The class `kind` of `keras.optimizers`, made with `arguments`.

    `initial` gives the kinds of slots that start at another value than in Keras.
    """

    def __init__(
        self,
        kind: str,
        arguments: Mapping[str, Any] | None = None,
        initial: Mapping[str, float] | None = None,
    ) -> None:
        super().__init__(kind.lower())
        kinds = [name for name, one in vars(keras.optimizers).items() if isinstance(one, type)]
        if kind not in kinds:
            raise UserError(f"Keras has no optimizer {kind}.{did_you_mean(kind, kinds)}")
        self.kind = kind
        self.arguments = dict(arguments or {})
        self.initial = dict(initial or {})

    def build(self, weights: Variables) -> None:
        self.count = count = self.add_counter("count")
        names = {id(weight): name for name, weight in weights.items()}

        def add_slot(weight: Variable, name: str, initializer: Any = "zeros") -> Variable:
            if name in self.initial:
                initializer = keras.initializers.Constant(self.initial[name])
            value = keras.initializers.get(initializer)(weight.shape, "float32")
            return self.add_state(f"{name}/{names[id(weight)]}", value)

        members = {
            "add_variable_from_reference": staticmethod(add_slot),
            "iterations": property(lambda _: count),
        }
        rule_class = type(self.kind, (getattr(keras.optimizers, self.kind),), members)
        try:
            self._rule = rule_class(learning_rate=lambda: 0.0, name=self.name, **self.arguments)
        except (TypeError, ValueError) as error:
            raise UserError(f"Cannot make Keras's {self.kind}: {error}") from error
        for option in _UNSUPPORTED_OPTIONS:
            if getattr(self._rule, option):
                raise UserError(f"t2t does not apply the {option} of Keras's {self.kind}.")
        self._rule.build(list(weights.values()))
        unstored = set(map(id, self._rule.variables)) - set(map(id, self.state.values()))
        if len(unstored) > 1:  # The one is Keras's own count, which stays unused.
            raise UserError(f"Keras's {self.kind} keeps state that t2t cannot store.")

    def apply(self, weights: Variables, gradients: Features, rate: Tensor, updates: Tensor) -> None:
        for name, weight in weights.items():
            self._rule.update_step(gradients[name], weight, rate)
        self.count.assign_add(1)
