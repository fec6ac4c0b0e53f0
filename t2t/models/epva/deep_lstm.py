"""The deep, residual LSTM with which EPVA predicts codes (Wichers et al., 2018)."""

from typing import NamedTuple

import keras
from keras import ops

from t2t.layers.conv_lstm import LSTMState
from t2t.layers.layer import Layer
from t2t.layers.layer_norm import LayerNorm
from t2t.layers.linear import Linear
from t2t.tensors import Tensor

_DENSE_DEVIATION = 1e-2
_LSTM_DEVIATION = 1e-4
_EPSILON = 1e-12  # With weights so small, the usual one would outweigh the variance.


class PeepholeLSTM(Layer):
    """Its gates see the cell, and its output is projected (Sak et al., 2014)."""

    def __init__(self, input_width: int, width: int, *, name: str) -> None:
        super().__init__(name=name)
        self.gates = Linear(input_width + width, 4 * width, _normal(_LSTM_DEVIATION), name="gates")
        self.peep_keep, self.peep_admit, self.peep_show = (
            self.add_weight((width,), _normal(_LSTM_DEVIATION), name=f"peep_{gate}")
            for gate in ("keep", "admit", "show")
        )
        self.projection = Linear(
            width, width, _normal(_LSTM_DEVIATION), use_bias=False, name="projection"
        )

    def call(self, x: Tensor, state: LSTMState) -> LSTMState:
        gates = self.gates(ops.concatenate([x, state.hidden], -1))
        admit, candidate, keep, show = ops.split(gates, 4, axis=-1)
        kept = ops.sigmoid(keep + 1.0 + state.cell * self.peep_keep) * state.cell
        cell = kept + ops.sigmoid(admit + state.cell * self.peep_admit) * ops.tanh(candidate)
        shown = ops.sigmoid(show + cell * self.peep_show) * ops.tanh(cell)
        return LSTMState(cell, self.projection(shown))


class Memory(NamedTuple):
    layers: tuple[LSTMState, ...]
    feedback: Tensor  # The state of the third layer from the top, for the bottom one to read.


class DeepLSTM(Layer):
    """One LSTM, and `depth` more in residual pairs. The second of a pair sees the input again.

    `widths` are those of the input, of the LSTMs and of the output.
    """

    def __init__(self, widths: tuple[int, int, int], depth: int, *, name: str) -> None:
        super().__init__(name=name)
        input_width, self.width, output_width = widths
        width = self.width
        self.entry = Linear(input_width, width, _normal(_DENSE_DEVIATION), name="entry")
        self.first_feedback = self.add_weight(
            (2 * width,), _normal(_DENSE_DEVIATION), name="first_feedback"
        )
        self.lstms = [
            PeepholeLSTM(multiple * width, width, name=f"lstm_{number}")
            for number, multiple in enumerate([3, *[1, 2] * (depth // 2)])
        ]
        self.norms = [LayerNorm(width, _EPSILON, name=f"norm_{n}") for n in range(0, depth + 1, 2)]
        self.exit = Linear(width, output_width, _normal(_DENSE_DEVIATION), name="exit")

    def initial_memory(self, batch: Tensor) -> Memory:
        zeros = ops.zeros((batch, self.width), self.compute_dtype)
        feedback = ops.concatenate([zeros, zeros], -1) + ops.cast(self.first_feedback, zeros.dtype)
        return Memory((LSTMState(zeros, zeros),) * len(self.lstms), feedback)

    def call(self, x: Tensor, memory: Memory) -> tuple[Tensor, Memory]:
        states: list[LSTMState] = []

        def next_lstm(*parts: Tensor) -> Tensor:
            number = len(states)
            states.append(self.lstms[number](ops.concatenate(parts, -1), memory.layers[number]))
            return states[-1].hidden

        x = ops.relu(self.entry(x))
        y = self.norms[0](next_lstm(x, memory.feedback))
        for norm in self.norms[1:]:
            y += next_lstm(y)
            y += norm(next_lstm(y, x))
        return self.exit(y), Memory(tuple(states), ops.concatenate(list(states[-3]), -1))


def _normal(deviation: float) -> keras.Initializer:
    return keras.initializers.TruncatedNormal(stddev=deviation)
