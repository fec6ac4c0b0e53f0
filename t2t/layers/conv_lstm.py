"""An LSTM whose gates are a convolution (Shi et al., 2015)."""

from typing import NamedTuple

import keras
from keras import ops

from t2t.layers.convolution import Convolution
from t2t.layers.layer import Layer
from t2t.tensors import Tensor


class LSTMState(NamedTuple):
    cell: Tensor
    hidden: Tensor  # Also the step's output.


def next_state(gates: Tensor, cell: Tensor) -> LSTMState:
    """The gates lie in TensorFlow 1's order, and 1 is added to the one that forgets."""
    admit, candidate, keep, show = ops.split(gates, 4, axis=-1)
    cell = ops.sigmoid(keep + 1.0) * cell + ops.sigmoid(admit) * ops.tanh(candidate)
    return LSTMState(cell, ops.sigmoid(show) * ops.tanh(cell))


class ConvLSTM(Layer):
    """One step over [batch, height, width, channels]. The caller keeps the state.

    `widths` are the channels of the input and of the state.
    """

    def __init__(
        self, widths: tuple[int, int], size: int, initializer: keras.Initializer, *, name: str
    ) -> None:
        super().__init__(name=name)
        self.width = widths[1]
        self.gates = Convolution(
            (sum(widths), 4 * self.width), size, initializer, use_bias=True, name="gates"
        )

    def initial_state(self, batch: Tensor, height: int, width: int) -> LSTMState:
        zeros = ops.zeros((batch, height, width, self.width), self.compute_dtype)
        return LSTMState(zeros, zeros)

    def call(self, x: Tensor, state: LSTMState) -> LSTMState:
        return next_state(self.gates(ops.concatenate([x, state.hidden], -1)), state.cell)
