"""The encoder, the decoder, the bottleneck between them, and the injection of actions."""

from collections.abc import Callable

import keras
import numpy as np
from keras import ops

from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.layers.conv_lstm import ConvLSTM, LSTMState
from t2t.layers.convolution import Convolution, TransposedConvolution
from t2t.layers.dropout import Dropout
from t2t.layers.layer import Layer
from t2t.layers.linear import Linear
from t2t.layers.normalization import LayerNorm
from t2t.layers.tables import sinusoids
from t2t.modalities.initializer import initializer_of
from t2t.tensors import Tensor

Shape = tuple[int, int, int]  # Height, width and channels.
Cells = tuple[LSTMState, ...]


def activation_of(hparams: HParams) -> Callable[[Tensor], Tensor]:
    return ops.relu if hparams.activation_fn == "relu" else _bipolar_elu


def _bipolar_elu(x: Tensor) -> Tensor:
    """Every second channel is mirrored (Eidnes and Nøkland, 2017)."""
    signs = ops.cast(np.resize([1, -1], x.shape[-1]), x.dtype)
    return signs * ops.elu(signs * x)


def add_positions(x: Tensor) -> Tensor:
    """Adds sinusoids: of the row to the first half of the channels, of the column to the next."""
    _, height, width, channels = x.shape
    half = channels // 4 * 2

    def signal(length: int, start: int) -> Tensor:
        margins = [(0, 0), (start, channels - start - half)]
        return ops.cast(np.pad(sinusoids(length, half), margins), x.dtype)

    return x + (signal(height, 0)[:, None] + signal(width, half))


def pad_to_even(x: Tensor) -> Tensor:
    below, right = x.shape[1] % 2, x.shape[2] % 2
    return ops.pad(x, [(0, 0), (0, below), (0, right), (0, 0)]) if below or right else x


class PixelEmbedding(Linear):
    """Its initial bias is not zero, so that a blank frame has variance for the layer norm."""

    def __init__(self, channels: int, hparams: HParams, *, name: str) -> None:
        super().__init__(channels, hparams.hidden_size, initializer_of(hparams), name=name)
        assert self.bias is not None
        self.bias.assign(keras.initializers.RandomNormal(stddev=0.01)(self.bias.shape))

    def call(self, x: Tensor) -> Tensor:
        return add_positions(super().call(x))


class Encoder(Layer):
    """`shapes` are those of its input and of the feature map after each downsampling."""

    def __init__(self, shape: Shape, hparams: HParams, dropout: float, *, name: str) -> None:
        super().__init__(name=name)
        self.shapes, self.levels = [shape], []
        for number in range(hparams.num_compress_steps):
            height, width, before = self.shapes[-1]
            after = hparams.hidden_size * 2 ** min(number + 1, hparams.filter_double_steps)
            self.shapes.append((-(-height // 2), -(-width // 2), after))
            self.levels.append(
                _Downsampling((before, after), hparams, dropout, name=f"level_{number}")
            )

    def call(self, x: Tensor, training: bool = False) -> list[Tensor]:
        """Returns a map for each of `shapes`."""
        maps = [x]
        for level in self.levels:
            maps.append(level(maps[-1], training=training))
        return maps


class _Downsampling(Layer):
    def __init__(
        self, widths: tuple[int, int], hparams: HParams, dropout: float, *, name: str
    ) -> None:
        super().__init__(name=name)
        self.dropout = Dropout(dropout)
        self.convolution = Convolution(
            widths, 4, initializer_of(hparams), stride=2, use_bias=True, name="conv"
        )
        self.activation = activation_of(hparams)
        self.norm = LayerNorm(widths[1])

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        x = add_positions(pad_to_even(self.dropout(x, training=training)))
        return self.norm(self.activation(self.convolution(x)))


class Decoder(Layer):
    """Upsamples from `shape`. `skips` are the encoder's other shapes, largest first."""

    def __init__(
        self, shape: Shape, skips: list[Shape], action_size: int, hparams: HParams, *, name: str
    ) -> None:
        super().__init__(name=name)
        self.levels = []
        for number, skip in enumerate(reversed(skips)):
            level = _Upsampling(shape, skip[-1], action_size, hparams, name=f"level_{number}")
            self.levels.append(level)
            shape = skip
        self.width = shape[-1]

    def call(
        self, x: Tensor, skips: list[Tensor], action: Tensor | None, training: bool = False
    ) -> Tensor:
        for level, skip in zip(self.levels, reversed(skips), strict=True):
            x = level(x, skip, action, training=training)
        return x


class _Upsampling(Layer):
    def __init__(
        self, shape: Shape, width: int, action_size: int, hparams: HParams, *, name: str
    ) -> None:
        super().__init__(name=name)
        initializer = initializer_of(hparams)
        self.dropout = Dropout(hparams.dropout)
        if action_size:
            self.action = Injection(
                hparams.action_injection, action_size, shape, initializer, name="action"
            )
            shape = self.action.result_shape
        self.convolution = TransposedConvolution((shape[-1], width), 4, initializer, name="conv")
        self.activation = activation_of(hparams)
        self.norm = LayerNorm(width)

    def call(
        self, x: Tensor, skip: Tensor, action: Tensor | None, training: bool = False
    ) -> Tensor:
        x = self.dropout(x, training=training)
        if action is not None:
            x = self.action(x, action)
        x = self.activation(self.convolution(x))[:, : skip.shape[1], : skip.shape[2]]
        return add_positions(self.norm(x + skip))


class Injection(Layer):
    """Conditions a feature map of `shape` on a vector, such as an action, giving `result_shape`.

    `concat` projects it to one more channel, `multiplicative` scales the channels, `additive`
    shifts them, and `multi_additive` gates and then shifts them.
    """

    def __init__(
        self, kind: str, size: int, shape: Shape, initializer: keras.Initializer, *, name: str
    ) -> None:
        super().__init__(name=name)
        height, width, channels = shape
        self.kind = kind
        self.result_shape = height, width, channels + (kind == "concat")
        if kind == "concat":
            self.plane = Linear(size, height * width, initializer, name="plane")
        if kind in ("multiplicative", "multi_additive"):
            self.scale = Linear(size, channels, initializer, name="scale")
        if kind in ("additive", "multi_additive"):
            self.shift = Linear(size, channels, initializer, name="shift")

    def call(self, x: Tensor, vector: Tensor) -> Tensor:
        """Except for `concat`, there may also be one vector per position of the map."""
        if self.kind == "concat":
            plane = ops.reshape(self.plane(vector), (-1, *self.result_shape[:2], 1))
            return ops.concatenate([x, plane], axis=-1)
        if len(vector.shape) == 2:
            vector = vector[:, None, None]
        if self.kind == "multiplicative":
            return x * self.scale(vector)
        if self.kind == "multi_additive":
            x *= ops.sigmoid(self.scale(vector))
        return x + self.shift(vector)


class ConvBottleneck(Layer):
    """A stateless bottleneck. Each convolution after the first is residual."""

    def __init__(self, shape: Shape, hparams: HParams) -> None:
        super().__init__(name="middle")
        width, numbers = shape[-1], range(hparams.num_hidden_layers)
        self.result_shape = shape
        self.dropout = Dropout(hparams.residual_dropout if numbers else 0.0)
        self.activation = activation_of(hparams)
        self.convolutions = [
            Convolution((width, width), 3, initializer_of(hparams), use_bias=True, name=f"conv_{n}")
            for n in numbers
        ]
        self.norms = [LayerNorm(width, name=f"norm_{n}") for n in numbers[1:]]

    def initial_state(self, batch: Tensor) -> Cells:
        return ()

    def call(self, x: Tensor, cells: Cells, training: bool = False) -> tuple[Tensor, Cells]:
        for number, convolve in enumerate(self.convolutions):
            y = self.activation(convolve(self.dropout(x, training=training)))
            x = self.norms[number - 1](x + y) if number else y
        return x, ()


class ConvLSTMBottleneck(Layer):
    def __init__(self, shape: Shape, hparams: HParams) -> None:
        super().__init__(name="middle")
        width = hparams.num_lstm_filters
        self.result_shape = (*shape[:2], width)
        count, is_shared = hparams.num_lstm_layers, hparams.get("share_lstm_weights", False)
        if is_shared and count > 1 and width != shape[-1]:
            raise UserError(f"share_lstm_weights needs num_lstm_filters={shape[-1]}, not {width}.")
        distinct = [
            ConvLSTM(
                (width if n else shape[-1], width), 5, initializer_of(hparams), name=f"lstm_{n}"
            )
            for n in range(1 if is_shared else count)
        ]
        self.stack = distinct * count if is_shared else distinct

    def initial_state(self, batch: Tensor) -> Cells:
        return tuple(lstm.initial_state(batch, *self.result_shape[:2]) for lstm in self.stack)

    def call(self, x: Tensor, cells: Cells, training: bool = False) -> tuple[Tensor, Cells]:
        new_cells = []
        for lstm, state in zip(self.stack, cells, strict=True):
            new_cells.append(lstm(x, state))
            x = new_cells[-1].hidden
        return x, tuple(new_cells)


class PixelMemory(Layer):
    """A recurrent state per pixel, which a gate updates from each frame, as in a GRU."""

    def __init__(self, frame_shape: Shape, hparams: HParams) -> None:
        super().__init__(name="memory")
        self.width = hparams.recurrent_state_size
        self.shape = (*frame_shape[:2], self.width)
        widths = self.width + frame_shape[-1], 2 * self.width
        self.gates = Convolution(widths, 3, initializer_of(hparams), use_bias=True, name="gates")

    def initial_state(self, batch: Tensor) -> Tensor:
        return ops.zeros((batch, *self.shape), self.compute_dtype)

    def call(self, memory: Tensor, frame: Tensor) -> Tensor:
        gates = self.gates(ops.concatenate([memory, frame], axis=-1))
        keep, candidate = ops.split(gates, 2, axis=-1)
        keep = ops.sigmoid(keep)
        return keep * memory + (1 - keep) * ops.tanh(candidate)
