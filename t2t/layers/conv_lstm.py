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
    """Takes the gates in TensorFlow 1's order, and adds a forget bias of 1."""
    input_gate, candidate, forget_gate, output_gate = ops.split(gates, 4, axis=-1)
    cell = ops.sigmoid(forget_gate + 1.0) * cell + ops.sigmoid(input_gate) * ops.tanh(candidate)
    return LSTMState(cell, ops.sigmoid(output_gate) * ops.tanh(cell))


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
