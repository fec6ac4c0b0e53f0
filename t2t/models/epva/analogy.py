"""The visual analogy network of EPVA (Reed et al., 2015; Wichers et al., 2018).

It draws the image that is to a code what a first image is to its own code.
"""

from collections.abc import Sequence
from typing import NamedTuple

import keras
from keras import ops

from t2t.layers.convolution import Convolution
from t2t.layers.dropout import Dropout
from t2t.layers.layer import Layer
from t2t.layers.layer_norm import WholeNorm
from t2t.layers.linear import Linear
from t2t.layers.precision import full
from t2t.layers.transposed_convolution import TransposedConvolution
from t2t.models.epva.vgg import VggStage
from t2t.tensors import Tensor

_GRID_CELL = 16  # A code unfolds into a grid, with one place for so many pixels a side.


class VisualAnalogy(Layer):
    """Images are float32 [batch, *shape], from 0 to 1.

    The layers are 1 to 4 times `filters` wide, but for the last hidden one, which has all pixels.
    """

    def __init__(
        self,
        shape: Sequence[int],
        code_size: int,
        filters: int,
        dropout: float,
        initializer: keras.Initializer,
        *,
        last_filters: int,
        name: str,
    ) -> None:
        super().__init__(name=name, autocast=False)
        self.image_shape = tuple(shape)
        self.grid = -(-shape[0] // _GRID_CELL), -(-shape[1] // _GRID_CELL)
        self.from_code = _CodeFeatures(code_size, self.grid, filters, initializer, name="code")
        self.from_image = _ImageFeatures(shape[2], filters, dropout, initializer, name="picture")
        wide = 4 * filters
        self.difference = _convolution(wide, wide, initializer, "difference")
        self.analogy = _Analogy(wide, initializer, name="analogy")
        widths = filters, last_filters, shape[2] + 1
        self.decoder = _Decoder(widths, dropout, initializer, name="decoder")

    def appearance(self, image: Tensor, code: Tensor, training: bool = False) -> Tensor:
        """What the first image shows beyond its code. It serves all later codes."""
        margins = [(0, -side % _GRID_CELL) for side in self.image_shape[:2]]
        features = self.from_image(ops.pad(image, [(0, 0), *margins, (0, 0)]), training=training)
        return ops.relu(self.difference(features - self.from_code(code)))

    def call(
        self, image: Tensor, appearance: Tensor, codes: Tensor, training: bool = False
    ) -> tuple[Tensor, Tensor]:
        """For codes of [batch, count, size], returns images and masks, [batch, count, ...].

        A mask is 1 where its image is newly drawn, and 0 where it is the first one.
        """
        count, (height, width, channels) = codes.shape[1], self.image_shape
        features = self.from_code(ops.reshape(codes, (-1, codes.shape[2])))
        features += self.analogy(ops.repeat(appearance, count, axis=0), features)
        decoded = full(self.decoder(features, training=training)[:, :height, :width])
        decoded = ops.reshape(decoded, (-1, count, height, width, channels + 1))
        drawn, mask = ops.split(decoded, [channels], axis=-1)
        mask, first = ops.sigmoid(mask), image[:, None]
        return first + mask * (drawn - first), mask


class _Step(NamedTuple):
    """A convolution with a ReLU and dropout."""

    width: int
    doubles: bool = False
    norm: bool = False


class _CodeFeatures(Layer):
    def __init__(
        self,
        code_size: int,
        grid: tuple[int, int],
        filters: int,
        initializer: keras.Initializer,
        *,
        name: str,
    ) -> None:
        super().__init__(name=name)
        self.grid_shape = (*grid, filters)
        size = grid[0] * grid[1] * filters
        self.unfold = Linear(code_size, size, initializer, name="unfold")
        self.norm = WholeNorm(size, name="norm")
        steps = [
            _Step(filters, norm=True),
            _Step(2 * filters, doubles=True),
            _Step(2 * filters, norm=True),
            _Step(4 * filters),
        ]
        self.chain = _Chain(filters, steps, 0.0, initializer)

    def call(self, code: Tensor) -> Tensor:
        x = self.norm(ops.relu(self.unfold(ops.relu(code))))
        return self.chain(ops.reshape(x, (-1, *self.grid_shape)))


class _ImageFeatures(Layer):
    def __init__(
        self,
        channels: int,
        filters: int,
        dropout: float,
        initializer: keras.Initializer,
        *,
        name: str,
    ) -> None:
        super().__init__(name=name)
        self.entry = _convolution(channels, filters, initializer, "entry")
        plan = [(filters, filters, 1), (filters, 2 * filters, 2), (2 * filters, 4 * filters, 3)]
        self.norms = [WholeNorm(plan[n][0], name=f"norm_{n}") for n in range(3)]
        self.stages = [
            VggStage((before, after), count, initializer, name=f"stage_{number}")
            for number, (before, after, count) in enumerate(plan)
        ]
        self.dropout = Dropout(dropout)

    def call(self, image: Tensor, training: bool = False) -> Tensor:
        x = self.stages[0](self.norms[0](ops.relu(self.entry(image))))
        for norm, stage in zip(self.norms[1:], self.stages[1:], strict=True):
            x = stage(norm(self.dropout(x, training=training)))
        return x


class _Analogy(Layer):
    def __init__(self, width: int, initializer: keras.Initializer, *, name: str) -> None:
        super().__init__(name=name)
        self.entry = _convolution(width, width, initializer, "entry")
        steps = [_Step(width, norm=True), _Step(width), _Step(width)]
        self.chain = _Chain(2 * width, steps, 0.0, initializer)

    def call(self, appearance: Tensor, features: Tensor) -> Tensor:
        return self.chain(ops.concatenate([appearance, ops.relu(self.entry(features))], -1))


class _Decoder(Layer):
    def __init__(
        self,
        widths: tuple[int, int, int],
        dropout: float,
        initializer: keras.Initializer,
        *,
        name: str,
    ) -> None:
        super().__init__(name=name)
        filters, last_filters, channels = widths
        steps = [
            _Step(4 * filters, doubles=True, norm=True),
            _Step(4 * filters),
            _Step(2 * filters, norm=True),
            _Step(2 * filters, doubles=True),
            _Step(filters, norm=True),
            _Step(last_filters, doubles=True),
        ]
        self.chain = _Chain(4 * filters, steps, dropout, initializer)
        # A loud first drawing is most quickly silenced by ReLUs that shut for good.
        quiet = keras.initializers.TruncatedNormal(stddev=1e-2)
        self.exit = _convolution(last_filters, channels, quiet, "exit")

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        return self.exit(self.chain(x, training=training))


class _Chain(Layer):
    def __init__(
        self, width: int, steps: Sequence[_Step], dropout: float, initializer: keras.Initializer
    ) -> None:
        super().__init__(name="chain")
        self.steps = tuple(steps)
        self.convolutions, self.norms = [], []
        for number, step in enumerate(steps):
            make = _doubling if step.doubles else _convolution
            self.convolutions.append(make(width, step.width, initializer, f"conv_{number}"))
            if step.norm:
                self.norms.append(WholeNorm(step.width, name=f"norm_{number}"))
            width = step.width
        self.dropout = Dropout(dropout)

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        norms = iter(self.norms)
        for step, convolve in zip(self.steps, self.convolutions, strict=True):
            x = self.dropout(ops.relu(convolve(x)), training=training)
            if step.norm:
                x = next(norms)(x)
        return x


def _convolution(before: int, after: int, initializer: keras.Initializer, name: str) -> Layer:
    return Convolution((before, after), 3, initializer, use_bias=True, name=name)


def _doubling(before: int, after: int, initializer: keras.Initializer, name: str) -> Layer:
    return TransposedConvolution((before, after), 3, initializer, name=name)
