"""Which earlier positions a position attends to."""

import dataclasses
from typing import Self

import numpy as np
from keras import ops

from t2t.tensors import Tensor


@dataclasses.dataclass(frozen=True)
class Window:
    """A position sees its own block up to itself, and `memories` stretches before that block.

    Each stretch has `memory` positions and is followed by `gap` that are not seen.
    """

    length: int  # Of the whole sequence.
    block: int
    memory: int = 0
    gap: int = 0
    memories: int = 0

    @classmethod
    def whole(cls, length: int) -> Self:
        return cls(length, length)

    @classmethod
    def local(cls, length: int, block: int) -> Self:
        return cls.dilated(length, block, block, 0, 1)

    @classmethod
    def dilated(cls, length: int, block: int, memory: int, gap: int, memories: int) -> Self:
        return cls.whole(length) if length <= block else cls(length, block, memory, gap, memories)

    @property
    def blocks(self) -> int:
        return -(-self.length // self.block)

    @property
    def span(self) -> int:
        """No key lies this far behind its query, so a cache needs no more slots."""
        return min(self.length, self.block + self.memories * (self.memory + self.gap))

    @property
    def offsets(self) -> np.ndarray:
        """The keys of a block, counted from its start, in rising order."""
        return np.concatenate([np.array(run, "int32") for run in self._runs()])

    def sees(self, queries: Tensor, keys: Tensor) -> Tensor:
        """Takes positions that broadcast against each other. Negative keys do not exist."""
        offsets = keys - queries // self.block * self.block
        period = max(self.memory + self.gap, 1)
        remembered = (offsets >= -self.memories * period) & (offsets % period < self.memory)
        return (keys >= 0) & (keys <= queries) & ((offsets >= 0) | remembered)

    def in_blocks(self, x: Tensor) -> Tensor:
        """[batch, heads, length, depth] to [batch, heads, blocks, block, depth]."""
        return self._shifted(x, 0)

    def in_windows(self, x: Tensor) -> Tensor:
        """[batch, heads, length, depth] to [batch, heads, blocks, offsets, depth]."""
        # Slices of shifted copies, since the gradient of a look-up is a slow scatter.
        pieces = [self._shifted(x, -run.start)[:, :, :, : len(run)] for run in self._runs()]
        return ops.concatenate(pieces, axis=3)

    def _runs(self) -> list[range]:
        """Splits the offsets into runs that are no longer than a block."""
        runs = []
        for number in range(self.memories, 0, -1):
            first = -number * (self.memory + self.gap)
            stretch = range(first, first + self.memory)
            runs += [stretch[at : at + self.block] for at in range(0, self.memory, self.block)]
        return [*runs, range(self.block)]

    def _shifted(self, x: Tensor, shift: int) -> Tensor:
        padded = self.blocks * self.block
        x = ops.pad(x, [(0, 0), (0, 0), (shift, padded - self.length), (0, 0)])[:, :, :padded]
        return ops.reshape(x, (-1, x.shape[1], self.blocks, self.block, x.shape[3]))
