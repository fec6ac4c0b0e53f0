"""Stateless random numbers. Those of a row depend only on its seed, and not on its batch."""

from collections.abc import Sequence

from keras import ops

from t2t import backend
from t2t.tensors import Tensor

_DRAWS_PER_STEP = 1024


class Noise:
    """Draws for decoding step `index` from `seeds`, int32 [batch]. Each call gives new numbers."""

    def __init__(self, seeds: Tensor, index: Tensor = 0) -> None:
        self._seeds = ops.cast(seeds, "int32")
        self._next = ops.cast(index, "int32") * _DRAWS_PER_STEP

    def normal(self, shape: Sequence[int]) -> Tensor:
        """Returns float32 [batch, *shape]."""
        return self._draw("normal", shape)

    def uniform(self, shape: Sequence[int]) -> Tensor:
        """Returns float32 [batch, *shape], from 0 to below 1."""
        return self._draw("uniform", shape)

    def gumbel(self, shape: Sequence[int]) -> Tensor:
        return -ops.log(-ops.log(ops.maximum(self.uniform(shape), 1e-10)))

    def _draw(self, kind: str, shape: Sequence[int]) -> Tensor:
        numbers, self._next = ops.zeros_like(self._seeds) + self._next, self._next + 1
        return backend.random_rows(kind, shape, ops.stack([self._seeds, numbers], axis=1))
