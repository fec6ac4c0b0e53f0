"""Stacks of LSTM cells, and the encoder. States are float32 in any precision."""

from keras import ops, tree

from t2t import backend
from t2t.hparams import HParams
from t2t.layers.conv_lstm import LSTMState, next_state
from t2t.layers.dropout import Dropout
from t2t.layers.layer import Layer
from t2t.layers.linear import project
from t2t.layers.precision import full
from t2t.layers.sequence_convolution import masked
from t2t.modalities.initializer import initializer_of
from t2t.tensors import Tensor


class LSTMCell(Layer):
    """The kernel's first rows read the input, and the others read the last output."""

    def __init__(self, hparams: HParams, input_width: int, width: int, *, name: str) -> None:
        super().__init__(name=name, autocast=False)
        self.input_width, self.width = input_width, width
        shape = input_width + width, 4 * width
        self.kernel = self.add_weight(shape, initializer_of(hparams), name="kernel")
        self.bias = self.add_weight(shape[1:], "zeros", autocast=False, name="bias")
        self.dropout = Dropout(hparams.dropout)

    def step(self, x: Tensor, state: LSTMState) -> LSTMState:
        """Reads one position, [batch, input_width], without dropout."""
        both = ops.concatenate([full(x), state.hidden], axis=-1)
        return next_state(self._times(both, self.kernel) + self.bias, state.cell)

    def call(self, x: Tensor, state: LSTMState, training: bool = False) -> LSTMState:
        """Reads [length, batch, input_width], and returns the state after each position."""
        from_input, recurrent = self.kernel[: self.input_width], self.kernel[self.input_width :]
        # One large product outside the loop is faster than many small ones inside it.
        gates = self._times(self.dropout(x, training=training), from_input) + self.bias

        def step(old: LSTMState, gates: Tensor) -> LSTMState:
            return next_state(gates + self._times(old.hidden, recurrent), old.cell)

        return backend.unroll(step, state, gates)

    def _times(self, x: Tensor, kernel: Tensor) -> Tensor:
        return full(project(*(ops.cast(one, self.compute_dtype) for one in (x, kernel))))


class LSTMStack(Layer):
    def __init__(self, hparams: HParams, input_width: int, width: int, *, name: str) -> None:
        super().__init__(name=name, autocast=False)
        self.width = width
        self.cells = [
            LSTMCell(hparams, width if number else input_width, width, name=f"layer_{number}")
            for number in range(hparams.num_hidden_layers)
        ]

    def zero_states(self, rows: Tensor) -> list[LSTMState]:
        zeros = ops.zeros((rows, self.width), "float32")
        return [LSTMState(zeros, zeros) for _ in self.cells]

    def step(self, x: Tensor, states: list[LSTMState], masks: list[Tensor]) -> list[LSTMState]:
        """Reads one position. Each of the `masks` multiplies a layer's input, as its dropout."""
        new = []
        for number, cell in enumerate(self.cells):
            new.append(cell.step(x * masks[number] if masks else x, states[number]))
            x = new[-1].hidden
        return new

    def call(self, x: Tensor, states: list[LSTMState], training: bool = False) -> list[LSTMState]:
        """Reads [batch, length, width]. Returns each layer's states, [batch, length, width]."""
        x, new = ops.swapaxes(x, 0, 1), []
        for cell, state in zip(self.cells, states, strict=True):
            new.append(cell(x, state, training=training))
            x = new[-1].hidden
        return tree.map_structure(lambda one: ops.swapaxes(one, 0, 1), new)


class Encoder(Layer):
    """Reads its input from the end and, if `bidirectional`, with a second stack from the start."""

    def __init__(self, hparams: HParams, bidirectional: bool) -> None:
        super().__init__(name="encoder", autocast=False)
        names = ("forward", "backward") if bidirectional else ("backward",)
        width = hparams.hidden_size
        self.stacks = [LSTMStack(hparams, width, width, name=name) for name in names]

    def call(self, x: Tensor, training: bool = False) -> tuple[Tensor, Tensor, list[LSTMState]]:
        """Returns a vector for each token, each row's length, and each layer's last state."""
        rows, width = ops.shape(x)[:2]
        positions = ops.arange(width)
        lengths = ops.max(ops.where(ops.any(x != 0, axis=-1), positions + 1, 0), axis=1)
        last = ops.maximum(lengths - 1, 0)[:, None]
        outputs, finals = [], []
        for stack in self.stacks:
            order = reverse if stack.name == "backward" else lambda one, _: one
            states = stack(order(x, lengths), stack.zero_states(rows), training=training)
            outputs.append(order(states[-1].hidden, lengths))
            finals.append(tree.map_structure(lambda s: backend.gather_rows(s, last)[:, 0], states))
        vectors = masked(ops.concatenate(outputs, axis=-1), positions < lengths[:, None])
        return vectors, lengths, tree.map_structure(lambda *s: ops.concatenate(s, -1), *finals)


def reverse(x: Tensor, lengths: Tensor) -> Tensor:
    """Reverses the first `lengths` positions of each row, and leaves its padding in place."""
    positions = ops.arange(ops.shape(x)[1])[None]
    mirrored = lengths[:, None] - 1 - positions
    return backend.gather_rows(x, ops.where(mirrored >= 0, mirrored, positions))
