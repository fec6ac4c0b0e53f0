"""The visual analogy network of EPVA (Reed et al., 2015; Wichers et al., 2018).

From a first image, its code and a later code, it generates the image of the later code.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import keras
from keras import ops

from t2t.hparams import HParams
from t2t.layers.convolution import TransposedConvolution
from t2t.layers.dropout import Dropout
from t2t.layers.layer import Layer
from t2t.layers.linear import Linear
from t2t.layers.normalization import GlobalLayerNorm
from t2t.layers.precision import full
from t2t.modalities.initializer import initializer_of
from t2t.models.epva.layers import VggStage, conv3x3
from t2t.tensors import Tensor

_GRID_CELL = 16  # A code unfolds into a grid, with one cell per 16 x 16 pixels.


class VisualAnalogy(Layer):
    """Images are float32 [batch, *shape], from 0 to 1.

    The layers are 1 to 4 times `van_filters` wide, except the last hidden one.
    """

    def __init__(self, shape: Sequence[int], hparams: HParams) -> None:
        super().__init__(name="van", autocast=False)
        self.image_shape = tuple(shape)
        filters, initializer = hparams.get("van_filters", 64), initializer_of(hparams)
        grid = -(-shape[0] // _GRID_CELL), -(-shape[1] // _GRID_CELL)
        self.from_code = _CodeFeatures((*grid, filters), hparams)
        self.from_image = _ImageFeatures(shape[2], filters, hparams)
        self.difference = conv3x3(4 * filters, 4 * filters, initializer, "difference")
        self.analogy = _Analogy(4 * filters, hparams)
        self.decoder = _Decoder(filters, shape[2] + 1, hparams)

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
    def __init__(self, grid_shape: tuple[int, int, int], hparams: HParams) -> None:
        super().__init__(name="code")
        self.grid_shape, filters, size = grid_shape, grid_shape[2], math.prod(grid_shape)
        self.unfold = Linear(hparams.enc_size, size, initializer_of(hparams), name="unfold")
        self.norm = GlobalLayerNorm(size, name="norm")
        specs = [
            _ConvSpec(filters, norm=True),
            _ConvSpec(2 * filters, upsamples=True),
            _ConvSpec(2 * filters, norm=True),
            _ConvSpec(4 * filters),
        ]
        self.chain = _ConvStack(filters, specs, hparams)

    def call(self, code: Tensor) -> Tensor:
        x = self.norm(ops.relu(self.unfold(ops.relu(code))))
        return self.chain(ops.reshape(x, (-1, *self.grid_shape)))


class _ImageFeatures(Layer):
    def __init__(self, channels: int, filters: int, hparams: HParams) -> None:
        super().__init__(name="picture")  # Checkpoints store this name.
        initializer = initializer_of(hparams)
        self.entry = conv3x3(channels, filters, initializer, "entry")
        plan = [(filters, filters, 1), (filters, 2 * filters, 2), (2 * filters, 4 * filters, 3)]
        self.norms = [GlobalLayerNorm(plan[n][0], name=f"norm_{n}") for n in range(3)]
        self.stages = [
            VggStage((before, after), count, initializer, name=f"stage_{number}")
            for number, (before, after, count) in enumerate(plan)
        ]
        self.dropout = Dropout(1 - hparams.van_keep_prob)

    def call(self, image: Tensor, training: bool = False) -> Tensor:
        x = self.stages[0](self.norms[0](ops.relu(self.entry(image))))
        for norm, stage in zip(self.norms[1:], self.stages[1:], strict=True):
            x = stage(norm(self.dropout(x, training=training)))
        return x


class _Analogy(Layer):
    def __init__(self, width: int, hparams: HParams) -> None:
        super().__init__(name="analogy")
        self.entry = conv3x3(width, width, initializer_of(hparams), "entry")
        specs = [_ConvSpec(width, norm=True), _ConvSpec(width), _ConvSpec(width)]
        self.chain = _ConvStack(2 * width, specs, hparams)

    def call(self, appearance: Tensor, features: Tensor) -> Tensor:
        return self.chain(ops.concatenate([appearance, ops.relu(self.entry(features))], -1))


class _Decoder(Layer):
    def __init__(self, filters: int, channels: int, hparams: HParams) -> None:
        super().__init__(name="decoder")
        last_filters = hparams.get("van_last_filters", channels)
        specs = [
            _ConvSpec(4 * filters, upsamples=True, norm=True),
            _ConvSpec(4 * filters),
            _ConvSpec(2 * filters, norm=True),
            _ConvSpec(2 * filters, upsamples=True),
            _ConvSpec(filters, norm=True),
            _ConvSpec(last_filters, upsamples=True),
        ]
        self.chain = _ConvStack(4 * filters, specs, hparams, 1 - hparams.van_keep_prob)
        # Large initial outputs would be corrected fastest by ReLUs that die.
        near_zero = keras.initializers.TruncatedNormal(stddev=1e-2)
        self.exit = conv3x3(last_filters, channels, near_zero, "exit")

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        return self.exit(self.chain(x, training=training))


class _ConvStack(Layer):
    def __init__(
        self, width: int, specs: Sequence[_ConvSpec], hparams: HParams, dropout: float = 0.0
    ) -> None:
        super().__init__(name="chain")
        self.specs, initializer = tuple(specs), initializer_of(hparams)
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
