"""The encoder that halves a frame again and again, and the decoder that doubles it back."""

from collections.abc import Callable

import keras
import numpy as np
from keras import ops

from t2t.hparams import HParams
from t2t.layers.convolution import Convolution
from t2t.layers.dropout import Dropout
from t2t.layers.layer import Layer
from t2t.layers.layer_norm import LayerNorm
from t2t.layers.linear import Linear
from t2t.layers.tables import sinusoid_frequencies
from t2t.layers.transposed_convolution import TransposedConvolution
from t2t.modalities.initializer import initializer_of
from t2t.models.next_frame.injection import Injection, Shape
from t2t.tensors import Tensor


def activation_of(hparams: HParams) -> Callable[[Tensor], Tensor]:
    return ops.relu if hparams.activation_fn == "relu" else _bipolar_elu


def _bipolar_elu(x: Tensor) -> Tensor:
    """Every second channel is mirrored (Eidnes and Nøkland, 2017)."""
    signs = ops.cast(np.resize([1, -1], x.shape[-1]), x.dtype)
    return signs * ops.elu(signs * x)


def with_positions(x: Tensor) -> Tensor:
    """Adds sinusoids: of the row to the first half of the channels, of the column to the next."""
    _, height, width, channels = x.shape
    half = channels // 4 * 2

    def signal(length: int, start: int) -> Tensor:
        angles = np.arange(length, dtype="float32")[:, None] * sinusoid_frequencies(half)
        waves = np.concatenate([np.sin(angles), np.cos(angles)], axis=1)
        return ops.cast(np.pad(waves, [(0, 0), (start, channels - start - half)]), x.dtype)

    return x + (signal(height, 0)[:, None] + signal(width, half))


def with_even_sides(x: Tensor) -> Tensor:
    below, right = x.shape[1] % 2, x.shape[2] % 2
    return ops.pad(x, [(0, 0), (0, below), (0, right), (0, 0)]) if below or right else x


class PixelEmbedding(Linear):
    """Its bias starts off zero, so that a blank frame gives a layer norm something to scale."""

    def __init__(self, channels: int, hparams: HParams, *, name: str) -> None:
        super().__init__(channels, hparams.hidden_size, initializer_of(hparams), name=name)
        assert self.bias is not None
        self.bias.assign(keras.initializers.RandomNormal(stddev=0.01)(self.bias.shape))

    def call(self, x: Tensor) -> Tensor:
        return with_positions(super().call(x))


class Encoder(Layer):
    """`shapes` are those of its input and of the map after each halving."""

    def __init__(self, shape: Shape, hparams: HParams, dropout: float, *, name: str) -> None:
        super().__init__(name=name)
        self.shapes, self.levels = [shape], []
        for number in range(hparams.num_compress_steps):
            height, width, before = self.shapes[-1]
            after = hparams.hidden_size * 2 ** min(number + 1, hparams.filter_double_steps)
            self.shapes.append((-(-height // 2), -(-width // 2), after))
            self.levels.append(_Halving((before, after), hparams, dropout, name=f"level_{number}"))

    def call(self, x: Tensor, training: bool = False) -> list[Tensor]:
        """Returns a map for each of `shapes`."""
        maps = [x]
        for level in self.levels:
            maps.append(level(maps[-1], training=training))
        return maps


class _Halving(Layer):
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
        x = with_positions(with_even_sides(self.dropout(x, training=training)))
        return self.norm(self.activation(self.convolution(x)))


class Decoder(Layer):
    """Climbs from `shape` through the `skips`, the encoder's other shapes, largest first."""

    def __init__(
        self, shape: Shape, skips: list[Shape], action_size: int, hparams: HParams, *, name: str
    ) -> None:
        super().__init__(name=name)
        self.levels = []
        for number, skip in enumerate(reversed(skips)):
            level = _Doubling(shape, skip[-1], action_size, hparams, name=f"level_{number}")
            self.levels.append(level)
            shape = skip
        self.width = shape[-1]

    def call(
        self, x: Tensor, skips: list[Tensor], action: Tensor | None, training: bool = False
    ) -> Tensor:
        for level, skip in zip(self.levels, reversed(skips), strict=True):
            x = level(x, skip, action, training=training)
        return x


class _Doubling(Layer):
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
        return with_positions(self.norm(x + skip))
