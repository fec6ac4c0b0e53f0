"""What every optimizer offers to the training step."""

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

    def build(self, weights: Mapping[str, tf.Variable]) -> None:
        """Creates the state, with `add_state`."""

    def apply(self, weights: Variables, gradients: Features, rate: Tensor, updates: Tensor) -> None:
        """Changes the weights. `updates` is how many updates came before, as a float."""
        raise NotImplementedError

    def add_state(self, name: str, value: Tensor) -> tf.Variable:
        name = f"{self.name}/{name}"
        self.state[name] = tf.Variable(value, trainable=False, name=name)
        return self.state[name]

    def slot(self, kind: str, weight_name: str) -> tf.Variable:
        return self.state[f"{self.name}/{kind}/{weight_name}"]


def blend(average: tf.Variable, value: Tensor, decay: Tensor) -> Tensor:
    """Moves a running average towards `value`, and returns it."""
    blended = decay * average + (1 - decay) * value
    average.assign(blended)
    return blended
