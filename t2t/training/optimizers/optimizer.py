"""The base class of optimizers."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from keras import ops

from t2t import backend
from t2t.tensors import Features, Tensor

# It has `assign`, `assign_add` and `assign_sub`. On TensorFlow, it is a `tf.Variable`.
Variable: TypeAlias = Any
Variables = dict[str, Variable]


class Optimizer:
    """Turns gradients, already summed over all replicas, into new weights.

    `apply` is traced once, without autograph, and every replica runs it on the same gradients.
    So it knows of no devices, and all that it remembers is in `state`.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self.state: Variables = {}  # Checkpoints store these.
        self.averages: Variables = {}  # By weight name: what evaluation and decoding use instead.
        self.layer_depths: Mapping[str, int] = {}

    def set_layer_depths(self, depths: Mapping[str, int]) -> None:
        """Takes the model's `layer_depths`. An optimizer that wraps another passes them on."""
        self.layer_depths = depths

    def build(self, weights: Variables) -> None:
        """Creates the state, with `add_state`."""

    def apply(self, weights: Variables, gradients: Features, rate: Tensor, updates: Tensor) -> None:
        """Updates the weights. `rate` is the learning rate, and `updates` counts earlier ones."""
        raise NotImplementedError

    def add_state(self, name: str, value: Tensor) -> Variable:
        name = f"{self.name}/{name}"
        self.state[name] = backend.new_variable(value, name)
        return self.state[name]

    def add_counter(self, name: str) -> Variable:
        return self.add_state(name, ops.zeros((), backend.COUNTER_DTYPE))

    def slot(self, kind: str, weight_name: str) -> Variable:
        return self.state[f"{self.name}/{kind}/{weight_name}"]


def moving_average(average: Variable, value: Tensor, decay: Tensor) -> Tensor:
    """Moves an exponential moving average towards `value`, and returns it."""
    old = backend.read(average)
    change = (1 - decay) * (value - old)
    average.assign_add(change)  # Asynchronous workers would overwrite each other's `assign`.
    return old + change


def norm(x: Tensor) -> Tensor:
    return ops.sqrt(ops.sum(ops.square(x)))


def trust_ratio(weight_norm: Tensor, step_norm: Tensor) -> Tensor:
    """Is 1 where either norm is 0, so that a layer which starts at zero can leave it."""
    return ops.where((weight_norm > 0) & (step_norm > 0), weight_norm / step_norm, 1.0)
