"""Absolute and relative position signals."""

import keras
from keras import ops

from t2t.layers.layer import Layer
from t2t.layers.tables import distance_buckets, sinusoid_frequencies
from t2t.tensors import Tensor


class SinusoidalPositions(Layer):
    """Maps positions, from 0, to a block of sines and a block of cosines."""

    def __init__(
        self, width: int, offset: int = 0, as_in_paper: bool = False, *, name: str = "positions"
    ) -> None:
        super().__init__(name=name)
        self.width, self.offset = width, offset
        self.frequencies = sinusoid_frequencies(width, as_in_paper)

    def call(self, positions: Tensor) -> Tensor:
        angles = ops.cast(positions + self.offset, "float32")[..., None] * self.frequencies
        odd_column = [ops.zeros_like(angles[..., :1])] * (self.width % 2)
        return ops.concatenate([ops.sin(angles), ops.cos(angles), *odd_column], axis=-1)


class LearnedPositions(Layer):
    """Maps positions to learned vectors, and those from `length` on to zeros."""

    def __init__(
        self, length: int, width: int, initializer: keras.Initializer, *, name: str = "positions"
    ) -> None:
        super().__init__(name=name)
        self.table = self.add_weight((length, width), initializer, autocast=False, name="table")

    def call(self, positions: Tensor) -> Tensor:
        return _rows_or_zeros(self.table, positions)


class RelativePositions(Layer):
    """Vectors for the distance from a query to a key, added to keys and maybe to values.

    A distance outside `distances` takes the nearest vector if `clip` (Shaw et al., 2018), or
    else zeros. With `heads`, each head has vectors of its own.
    """

    def __init__(
        self,
        distances: range,
        key_depth: int,
        value_depth: int | None,
        initializer: keras.Initializer | None = None,
        *,
        clip: bool,
        heads: int | None = None,
        name: str = "relative",
    ) -> None:
        super().__init__(name=name)
        self.first, self.last = distances[0], distances[-1]
        self.clip = clip
        self.axes = "hqkd" if heads else "qkd"

        def table(depth: int, name: str) -> keras.Variable:
            shape = (heads, len(distances), depth) if heads else (len(distances), depth)
            fallback = keras.initializers.RandomNormal(stddev=depth**-0.5)
            return self.add_weight(shape, initializer or fallback, autocast=False, name=name)

        self.keys = table(key_depth, "keys")
        self.values = table(value_depth, "values") if value_depth else None

    def logits(self, queries: Tensor, distances: Tensor) -> Tensor:
        return ops.einsum(f"bhqd,{self.axes}->bhqk", queries, self._look_up(self.keys, distances))

    def context(self, weights: Tensor, distances: Tensor) -> Tensor:
        if self.values is None:
            return 0.0
        return ops.einsum(f"bhqk,{self.axes}->bhqd", weights, self._look_up(self.values, distances))

    def _look_up(self, table: Tensor, distances: Tensor) -> Tensor:
        if self.clip:
            distances = ops.clip(distances, self.first, self.last)
        return ops.cast(_rows_or_zeros(table, distances - self.first), self.compute_dtype)


class BucketedBias(Layer):
    """T5's positions: each head adds a learned number to a logit, by the distance's bucket."""

    def __init__(
        self, buckets: int, max_distance: int, heads: int, *, causal: bool, name: str
    ) -> None:
        super().__init__(name=name, autocast=False)
        self.max_distance = max_distance
        self.buckets = distance_buckets(buckets, max_distance, causal)
        self.table = self.add_weight((buckets, heads), "zeros", autocast=False, name="table")

    def call(self, distances: Tensor) -> Tensor:
        """Takes [queries, keys], and returns [1, heads, queries, keys]."""
        by_distance = ops.transpose(ops.take(self.table, self.buckets, axis=0))
        near = ops.clip(distances, -self.max_distance, self.max_distance)
        return ops.take(by_distance, near + self.max_distance, axis=1)[None]


def _rows_or_zeros(table: Tensor, indices: Tensor) -> Tensor:
    """Looks `indices` up in the second to last axis."""
    inside = ops.clip(indices, 0, table.shape[-2] - 1)
    rows = ops.take(table, inside, axis=len(table.shape) - 2)
    return rows * ops.cast(ops.equal(inside, indices), rows.dtype)[..., None]
