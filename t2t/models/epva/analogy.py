"""The visual analogy network of EPVA (Reed et al., 2015; Wichers et al., 2018).

From a first image, its code and a later code, it generates the image of the later code.
"""

from collections.abc import Sequence
from typing import NamedTuple

import keras
from keras import ops

from t2t.layers.convolution import TransposedConvolution
from t2t.layers.dropout import Dropout
from t2t.layers.layer import Layer
from t2t.layers.linear import Linear
from t2t.layers.normalization import GlobalLayerNorm
from t2t.layers.precision import full
from t2t.models.epva.layers import VggStage, conv3x3
from t2t.tensors import Tensor

_GRID_CELL = 16  # A code unfolds into a grid, with one cell per 16 x 16 pixels.


class VisualAnalogy(Layer):
    """Images are float32 [batch, *shape], from 0 to 1.

    The layers are 1 to 4 times `filters` wide, except the last hidden one, at full resolution.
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
        self.difference = conv3x3(wide, wide, initializer, "difference")
        self.analogy = _Analogy(wide, initializer, name="analogy")
        widths = filters, last_filters, shape[2] + 1
        self.decoder = _Decoder(widths, dropout, initializer, name="decoder")

    def appearance(self, image: Tensor, code: Tensor, training: bool = False) -> Tensor:
        """Encodes what the first image shows beyond its code. One result serves all later codes."""
        margins = [(0, -side % _GRID_CELL) for side in self.image_shape[:2]]
        features = self.from_image(ops.pad(image, [(0, 0), *margins, (0, 0)]), training=training)
        return ops.relu(self.difference(features - self.from_code(code)))

    def call(
        self, image: Tensor, appearance: Tensor, codes: Tensor, training: bool = False
    ) -> tuple[Tensor, Tensor]:
        """For codes of [batch, count, size], returns images and masks, [batch, count, ...].

        A mask is 1 where its image is generated, and 0 where it is copied from the first one.
        """
        count, (height, width, channels) = codes.shape[1], self.image_shape
        features = self.from_code(ops.reshape(codes, (-1, codes.shape[2])))
        features += self.analogy(ops.repeat(appearance, count, axis=0), features)
        decoded = full(self.decoder(features, training=training)[:, :height, :width])
        decoded = ops.reshape(decoded, (-1, count, height, width, channels + 1))
        generated, mask = ops.split(decoded, [channels], axis=-1)
        mask, first = ops.sigmoid(mask), image[:, None]
        return first + mask * (generated - first), mask


class _ConvSpec(NamedTuple):
    """Describes one convolution, which a ReLU and dropout follow."""

    width: int
    upsamples: bool = False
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
        self.norm = GlobalLayerNorm(size, name="norm")
        specs = [
            _ConvSpec(filters, norm=True),
            _ConvSpec(2 * filters, upsamples=True),
            _ConvSpec(2 * filters, norm=True),
            _ConvSpec(4 * filters),
        ]
        self.chain = _ConvStack(filters, specs, 0.0, initializer)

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
        self.entry = conv3x3(channels, filters, initializer, "entry")
        plan = [(filters, filters, 1), (filters, 2 * filters, 2), (2 * filters, 4 * filters, 3)]
        self.norms = [GlobalLayerNorm(plan[n][0], name=f"norm_{n}") for n in range(3)]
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
        self.entry = conv3x3(width, width, initializer, "entry")
        specs = [_ConvSpec(width, norm=True), _ConvSpec(width), _ConvSpec(width)]
        self.chain = _ConvStack(2 * width, specs, 0.0, initializer)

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
        specs = [
            _ConvSpec(4 * filters, upsamples=True, norm=True),
            _ConvSpec(4 * filters),
            _ConvSpec(2 * filters, norm=True),
            _ConvSpec(2 * filters, upsamples=True),
            _ConvSpec(filters, norm=True),
            _ConvSpec(last_filters, upsamples=True),
        ]
        self.chain = _ConvStack(4 * filters, specs, dropout, initializer)
        # Large initial outputs would be corrected fastest by ReLUs that die.
        near_zero = keras.initializers.TruncatedNormal(stddev=1e-2)
        self.exit = conv3x3(last_filters, channels, near_zero, "exit")

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        return self.exit(self.chain(x, training=training))


class _ConvStack(Layer):
    def __init__(
        self, width: int, specs: Sequence[_ConvSpec], dropout: float, initializer: keras.Initializer
    ) -> None:
        super().__init__(name="chain")
        self.specs = tuple(specs)
        self.convolutions, self.norms = [], []
        for number, spec in enumerate(specs):
            make = _transposed_conv3x3 if spec.upsamples else conv3x3
            self.convolutions.append(make(width, spec.width, initializer, f"conv_{number}"))
            if spec.norm:
                self.norms.append(GlobalLayerNorm(spec.width, name=f"norm_{number}"))
            width = spec.width
        self.dropout = Dropout(dropout)

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        norms = iter(self.norms)
        for spec, convolve in zip(self.specs, self.convolutions, strict=True):
            x = self.dropout(ops.relu(convolve(x)), training=training)
            if spec.norm:
                x = next(norms)(x)
        return x


def _transposed_conv3x3(
    before: int, after: int, initializer: keras.Initializer, name: str
) -> Layer:
    return TransposedConvolution((before, after), 3, initializer, name=name)
