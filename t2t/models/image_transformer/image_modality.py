"""Images that a model predicts position by position, and the label that it is told."""

import math
from collections.abc import Callable

import keras
from keras import ops

from t2t.layers.linear import Linear
from t2t.layers.precision import full
from t2t.modalities.modality import Modality
from t2t.tensors import Tensor

LEVELS = 256

# Draws an index for each row of log-odds, at a temperature. A position numbers its draws from 0.
Choose = Callable[[Tensor, Tensor, int], Tensor]


class ImageModality(Modality):
    """Reads an image row by row, as positions that hold `depth` values each."""

    def __init__(self, shape: tuple[int, ...], depth: int, *, name: str) -> None:
        super().__init__(name=name)
        self.image_shape, self.depth = shape, depth
        self.channels = shape[2]
        self.length = math.prod(shape) // depth

    def embed(self, feature: Tensor, training: bool = False) -> Tensor:
        values = ops.reshape(feature, (-1, self.length, self.depth))
        return self.embed_at(values, ops.arange(self.length))

    def counted(self, targets: Tensor) -> Tensor:
        return ops.ones_like(targets, dtype="bool")

    def embed_at(self, values: Tensor, positions: Tensor) -> Tensor:
        """From integers, [batch, positions, depth], to [batch, positions, width]."""
        raise NotImplementedError

    def draw(self, logits: Tensor, temperature: Tensor, choose: Choose) -> Tensor:
        """From the logits of one position, [batch, size], to its values, [batch, depth]."""
        raise NotImplementedError


class CategoricalImage(ImageModality):
    """Each channel of each pixel is a position, and each of its levels a class."""

    def __init__(
        self, shape: tuple[int, ...], width: int, initializer: keras.Initializer, *, name: str
    ) -> None:
        super().__init__(shape, 1, name=name)
        size = (self.channels * LEVELS, width)
        self.table = self.add_weight(size, initializer, autocast=False, name="table")
        self.head = Linear(width, LEVELS, initializer, name="head")

    def embed_at(self, values: Tensor, positions: Tensor) -> Tensor:
        rows = ops.take(self.table, values[..., 0] + positions % self.channels * LEVELS, axis=0)
        return ops.cast(rows * self.table.shape[1] ** 0.5, self.compute_dtype)

    def logits(self, vectors: Tensor) -> Tensor:
        return full(self.head(vectors))

    def draw(self, logits: Tensor, temperature: Tensor, choose: Choose) -> Tensor:
        return choose(logits, temperature, 0)[:, None]


class LabelInputs(Modality):
    """A class as a model's input. Unlike a symbol, class 0 has a vector too."""

    def __init__(
        self, classes: int, width: int, scale: float, initializer: keras.Initializer, *, name: str
    ) -> None:
        super().__init__(name=name)
        self.scale = scale
        self.table = self.add_weight((classes, width), initializer, autocast=False, name="table")

    def embed(self, feature: Tensor, training: bool = False) -> Tensor:
        vectors = ops.take(self.table, ops.reshape(feature, (-1, 1)), axis=0)
        return ops.cast(vectors * self.scale, self.compute_dtype)
