"""The base class of optimizers."""

from collections.abc import Mapping

import tensorflow as tf

from t2t.tensors import Features, Tensor

Variables = dict[str, tf.Variable]


class Optimizer:
    """Turns gradients, already summed over all replicas, into new weights.

    `apply` is traced once, without autograph, and each replica runs it on its own copy of the
    variables. So it knows of no strategy, and all that it remembers is in `state`.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self.state: Variables = {}  # Checkpoints store these.
        self.averages: Variables = {}  # By weight name: what evaluation and decoding use instead.
        self.layer_depths: Mapping[str, int] = {}

    def set_layer_depths(self, depths: Mapping[str, int]) -> None:
        """Takes the model's `layer_depths`. An optimizer that wraps another passes them on."""
        self.layer_depths = depths

    def build(self, weights: Mapping[str, tf.Variable]) -> None:
        """Creates the state, with `add_state`."""

    def apply(self, weights: Variables, gradients: Features, rate: Tensor, updates: Tensor) -> None:
        """Updates the weights. `rate` is the learning rate, and `updates` counts earlier ones."""
        raise NotImplementedError

    def add_state(self, name: str, value: Tensor) -> tf.Variable:
        name = f"{self.name}/{name}"
        self.state[name] = tf.Variable(value, trainable=False, name=name)
        return self.state[name]

    def slot(self, kind: str, weight_name: str) -> tf.Variable:
        return self.state[f"{self.name}/{kind}/{weight_name}"]


def moving_average(average: tf.Variable, value: Tensor, decay: Tensor) -> Tensor:
    """Moves an exponential moving average towards `value`, and returns it."""
    moved = decay * average + (1 - decay) * value
    average.assign(moved)
    return moved


def trust_ratio(weight_norm: Tensor, step_norm: Tensor) -> Tensor:
    """Is 1 where either norm is 0, so that a layer which starts at zero can leave it."""
    return tf.where((weight_norm > 0) & (step_norm > 0), weight_norm / step_norm, 1.0)
