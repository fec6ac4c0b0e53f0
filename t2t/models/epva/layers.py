"""EPVA's VGG encoder (Simonyan and Zisserman, 2015) and its deep, residual LSTM."""

from collections.abc import Sequence
from typing import NamedTuple

import keras
from keras import ops

from t2t.hparams import HParams
from t2t.layers.conv_lstm import LSTMState
from t2t.layers.convolution import Convolution
from t2t.layers.dropout import Dropout
from t2t.layers.initializer import NamedInitializer
from t2t.layers.layer import Layer
from t2t.layers.linear import Linear
from t2t.layers.normalization import LayerNorm
from t2t.tensors import Tensor

_VGG16_FILTERS = (64, 128, 256, 512, 512)
_VGG16_LAYERS = (2, 2, 3, 3, 3)
_DENSE_STDDEV = 1e-2
_LSTM_STDDEV = 1e-4
_EPSILON = 1e-12  # With weights so small, the usual one would outweigh the variance.


def conv3x3(before: int, after: int, initializer: keras.Initializer, name: str) -> Layer:
    return Convolution((before, after), 3, initializer, use_bias=True, name=name)


class VggStage(Layer):
    """`count` convolutions with ReLUs, and then 2 x 2 max pooling."""

    def __init__(
        self, widths: tuple[int, int], count: int, initializer: keras.Initializer, *, name: str
    ) -> None:
        super().__init__(name=name)
        self.convolutions = [
            conv3x3(widths[number > 0], widths[1], initializer, f"conv_{number}")
            for number in range(count)
        ]

    def call(self, x: Tensor) -> Tensor:
        for convolve in self.convolutions[:-1]:
            x = ops.relu(convolve(x))
        # The last ReLU commutes with the pooling, and then runs on a quarter of the pixels.
        return ops.relu(ops.max_pool(self.convolutions[-1](x), 2, 2, "same"))


class VggEncoder(Layer):
    """Turns images, [batch, *shape], into codes, [batch, enc_size]."""

    def __init__(self, shape: Sequence[int], hparams: HParams) -> None:
        super().__init__(name="encoder")
        widths = hparams.get("enc_filters", _VGG16_FILTERS)
        counts = hparams.get("enc_layers", _VGG16_LAYERS)
        height, width, channels = shape
        glorot = NamedInitializer("xavier")
        self.stages = []
        for number, (filters, count) in enumerate(zip(widths, counts, strict=True)):
            self.stages.append(VggStage((channels, filters), count, glorot, name=f"stage_{number}"))
            height, width, channels = -(-height // 2), -(-width // 2), filters
        self.flat_size = height * width * channels
        self.dropout = Dropout(1 - hparams.enc_keep_prob)
        self.to_code = Linear(self.flat_size, hparams.enc_size, _normal(1e-4), name="code")

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        for stage in self.stages:
            x = stage(x)
        return self.to_code(self.dropout(ops.reshape(x, (-1, self.flat_size)), training=training))


class PeepholeLSTM(Layer):
    """Its gates see the cell, and its output is projected (Sak et al., 2014)."""

    def __init__(self, input_width: int, width: int, *, name: str) -> None:
        super().__init__(name=name)
        self.gates = Linear(input_width + width, 4 * width, _normal(_LSTM_STDDEV), name="gates")
        self.forget_peephole, self.input_peephole, self.output_peephole = (
            self.add_weight((width,), _normal(_LSTM_STDDEV), name=name)
            for name in ("peep_keep", "peep_admit", "peep_show")
        )
        self.projection = Linear(
            width, width, _normal(_LSTM_STDDEV), use_bias=False, name="projection"
        )

    def call(self, x: Tensor, state: LSTMState) -> LSTMState:
        gates = self.gates(ops.concatenate([x, state.hidden], -1))
        i, candidate, f, o = ops.split(gates, 4, axis=-1)  # The input, forget and output gates.
        cell = ops.sigmoid(f + 1.0 + state.cell * self.forget_peephole) * state.cell
        cell += ops.sigmoid(i + state.cell * self.input_peephole) * ops.tanh(candidate)
        hidden = ops.sigmoid(o + cell * self.output_peephole) * ops.tanh(cell)
        return LSTMState(cell, self.projection(hidden))


class Memory(NamedTuple):
    layers: tuple[LSTMState, ...]
    feedback: Tensor  # The state of the third layer from the top, for the bottom one to read.


class DeepLSTM(Layer):
    """One LSTM, and `pred_depth` more in residual pairs, whose second one also reads the input."""

    def __init__(self, input_width: int, hparams: HParams) -> None:
        super().__init__(name="predictor")
        self.width = width = hparams.enc_size + hparams.hidden_size
        depth = hparams.get("pred_depth", 20)
        self.entry = Linear(input_width, width, _normal(_DENSE_STDDEV), name="entry")
        self.first_feedback = self.add_weight(
            (2 * width,), _normal(_DENSE_STDDEV), name="first_feedback"
        )
        self.lstms = [
            PeepholeLSTM(multiple * width, width, name=f"lstm_{number}")
            for number, multiple in enumerate([3, *[1, 2] * (depth // 2)])
        ]
        self.norms = [LayerNorm(width, _EPSILON, name=f"norm_{n}") for n in range(0, depth + 1, 2)]
        self.exit = Linear(width, hparams.enc_size, _normal(_DENSE_STDDEV), name="exit")

    def initial_memory(self, batch: Tensor) -> Memory:
        zeros = ops.zeros((batch, self.width), self.compute_dtype)
        feedback = ops.concatenate([zeros, zeros], -1) + ops.cast(self.first_feedback, zeros.dtype)
        return Memory((LSTMState(zeros, zeros),) * len(self.lstms), feedback)

    def call(self, x: Tensor, memory: Memory) -> tuple[Tensor, Memory]:
        states: list[LSTMState] = []

        def next_lstm(*inputs: Tensor) -> Tensor:
            number = len(states)
            states.append(self.lstms[number](ops.concatenate(inputs, -1), memory.layers[number]))
            return states[-1].hidden

        x = ops.relu(self.entry(x))
        y = self.norms[0](next_lstm(x, memory.feedback))
        for norm in self.norms[1:]:
            y += next_lstm(y)
            y += norm(next_lstm(y, x))
        return self.exit(y), Memory(tuple(states), ops.concatenate(list(states[-3]), -1))


def _normal(stddev: float) -> keras.Initializer:
    return keras.initializers.TruncatedNormal(stddev=stddev)
