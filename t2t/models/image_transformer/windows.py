"""Which positions attend to which, in blocks of one or two dimensions (Parmar et al., 2018).

A position is an index into the image's values, counted row by row.
"""

import dataclasses
import math
from typing import Self

import numpy as np
from keras import ops

from t2t.tensors import Tensor

Pair = tuple[int, int]  # Rows and columns.


@dataclasses.dataclass(frozen=True)
class Window:
    """A position attends to its own block up to itself, and to `memories` memory blocks before it.

    Each memory block has `memory` positions, and is followed by `gap` positions that are skipped.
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

    def visible(self) -> Tensor:
        """Which of its window's keys each query sees, [blocks, block, offsets]."""
        positions = ops.reshape(ops.arange(self.blocks * self.block), (-1, self.block, 1))
        keys = positions[:, :1] + self.offsets
        return (keys >= 0) & (keys <= positions)

    def slot(self, index: Tensor) -> Tensor:
        return index % self.span

    def visible_slots(self, index: Tensor) -> Tensor:
        """Which slots of the cache the query at `index` sees, [span]."""
        keys = index - (index - ops.arange(self.span)) % self.span
        offsets = keys - index // self.block * self.block
        period = max(self.memory + self.gap, 1)
        remembered = (offsets >= -self.memories * period) & (offsets % period < self.memory)
        return (keys >= 0) & ((offsets >= 0) | remembered)

    def in_blocks(self, x: Tensor) -> Tensor:
        """[batch, heads, length, depth] to [batch, heads, blocks, block, depth]."""
        return self._shifted(x, 0)

    def from_blocks(self, x: Tensor) -> Tensor:
        shape = (-1, x.shape[1], self.blocks * self.block, x.shape[4])
        return ops.reshape(x, shape)[:, :, : self.length]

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
            memory = range(first, first + self.memory)
            runs += [memory[at : at + self.block] for at in range(0, self.memory, self.block)]
        return [*runs, range(self.block)]

    def _shifted(self, x: Tensor, shift: int) -> Tensor:
        padded = self.blocks * self.block
        x = ops.pad(x, [(0, 0), (0, 0), (shift, padded - self.length), (0, 0)])[:, :, :padded]
        return ops.reshape(x, (-1, x.shape[1], self.blocks, self.block, x.shape[3]))


@dataclasses.dataclass(frozen=True)
class Blocks:
    """Divides a grid into rectangles. Those at its lower and right edges are padded with zeros.

    An image is generated block by block, and each block row by row.
    """

    grid: Pair
    block: Pair

    @property
    def counts(self) -> Pair:
        return -(-self.grid[0] // self.block[0]), -(-self.grid[1] // self.block[1])

    @property
    def order(self) -> np.ndarray:
        """The position that each step of generation draws."""
        return self._positions[self._positions >= 0]

    @property
    def previous(self) -> np.ndarray:
        """For each position, the one whose value `shift` brings there, or else -1."""
        shifted = np.pad(self._positions[:, :-1], [(0, 0), (1, 0)], constant_values=-1)
        return shifted[self._positions >= 0][np.argsort(self.order)]

    def shift(self, x: Tensor) -> Tensor:
        """Moves [batch, length, depth] on by one position within each block."""
        padded = ops.pad(self.in_blocks(x[:, None]), [(0, 0), (0, 0), (0, 0), (1, 0), (0, 0)])
        return self.from_blocks(padded[:, :, :, :-1])[:, 0]

    def in_blocks(self, x: Tensor) -> Tensor:
        """[batch, heads, length, depth] to [batch, heads, blocks, block, depth]."""
        return self._patches(x, range(self.block[0]), range(self.block[1]))

    def from_blocks(self, x: Tensor) -> Tensor:
        (down, across), (height, width), (rows, columns) = self.counts, self.block, self.grid
        heads, depth = x.shape[1], x.shape[4]
        x = ops.swapaxes(ops.reshape(x, (-1, across, height, width * depth)), 1, 2)
        x = ops.reshape(x, (-1, down * height, across * width, depth))[:, :rows, :columns]
        return ops.reshape(x, (-1, heads, rows * columns, depth))

    @property
    def _positions(self) -> np.ndarray:
        """[blocks, block], with -1 for padding."""
        rows, columns = self._coordinates(range(self.block[0]), range(self.block[1]))
        is_inside = (rows < self.grid[0]) & (columns < self.grid[1])
        return np.where(is_inside, rows * self.grid[1] + columns, -1).astype("int32")

    def _coordinates(self, rows: range, columns: range) -> np.ndarray:
        """The row and the column of what `_patches` takes, [2, blocks, patch]."""
        corners = np.indices(self.counts).reshape(2, -1, 1) * np.reshape(self.block, (2, 1, 1))
        offsets = np.reshape(np.meshgrid(rows, columns, indexing="ij"), (2, 1, -1))
        return (corners + offsets).astype("int32")

    def _patches(self, x: Tensor, rows: range, columns: range) -> Tensor:
        """Takes these rows and columns from each block's corner on, with zeros off the grid."""
        (down, across), heads, depth = self.counts, x.shape[1], x.shape[3]
        x = _runs(ops.reshape(x, (-1, self.grid[0], self.grid[1] * depth)), self.block[0], rows)
        x = _runs(ops.reshape(x, (-1, self.grid[1], depth)), self.block[1], columns)
        x = ops.swapaxes(ops.reshape(x, (-1, len(rows), across, len(columns) * depth)), 1, 2)
        return ops.reshape(x, (-1, heads, down * across, len(rows) * len(columns), depth))


@dataclasses.dataclass(frozen=True)
class GridWindow(Blocks):
    """A position attends to its own block up to itself, and to a flange of earlier blocks.

    The flange has rows above the block, and columns to its left and, above it, also to its right.
    The cache is a ring buffer of whole rows.
    """

    flange: Pair

    @property
    def span(self) -> int:
        return math.prod(self._ring)

    def in_windows(self, x: Tensor) -> Tensor:
        """[batch, heads, length, depth] to [batch, heads, blocks, keys, depth]."""
        return ops.concatenate([self._patches(x, *part) for part in self._parts], axis=3)

    def visible(self) -> Tensor:
        """Which of its window's keys each query sees, [blocks, block, keys]."""
        queries = self._coordinates(range(self.block[0]), range(self.block[1]))[..., None]
        keys = np.concatenate([self._coordinates(*part) for part in self._parts], 2)[:, :, None]
        return self._sees(*map(ops.convert_to_tensor, [*queries, *keys]))

    def slot(self, index: Tensor) -> Tensor:
        rows, columns = self._ring
        return index // self.grid[1] % rows * columns + index % self.grid[1]

    def visible_slots(self, index: Tensor) -> Tensor:
        """Which slots of the cache the query at `index` sees, [span]."""
        (rows, columns), slots = self._ring, ops.arange(self.span)
        row, column = index // self.grid[1], index % self.grid[1]
        last = (row // self.block[0] + 1) * self.block[0] - 1
        return self._sees(row, column, last - (last - slots // columns) % rows, slots % columns)

    def _sees(self, row: Tensor, column: Tensor, key_row: Tensor, key_column: Tensor) -> Tensor:
        """As in Tensor2Tensor, a block's own padding is visible, as keys and values of zero."""
        (height, width), (above, beside) = self.block, self.flange
        down, right = key_row - row // height * height, key_column - column // width * width
        is_earlier = (key_row < row) | ((key_row <= row) & (key_column <= column))
        in_block = (down >= 0) & (right >= 0) & (right < width) & is_earlier
        exists = (key_row >= 0) & (key_row < self.grid[0])
        exists &= (key_column >= 0) & (key_column < self.grid[1])
        is_near = (down >= -above) & (right >= -beside) & (right < width + beside)
        return in_block | (exists & is_near & ((down < 0) | (right < 0)))

    @property
    def _reach(self) -> Pair:
        """The flange, without what lies off the grid for every block."""
        (down, across), (height, width) = self.counts, self.block
        return min(self.flange[0], (down - 1) * height), min(self.flange[1], (across - 1) * width)

    @property
    def _ring(self) -> Pair:
        return self._reach[0] + self.block[0], self.counts[1] * self.block[1]

    @property
    def _parts(self) -> list[tuple[range, range]]:
        """The window, as the rectangle above the block and the one that ends in the block."""
        (height, width), (above, beside) = self.block, self._reach
        upper = range(-above, 0), range(-beside, width + beside)
        return [upper] * bool(above) + [(range(height), range(-beside, width))]


def _runs(x: Tensor, step: int, offsets: range) -> Tensor:
    """[batch, length, depth] to [batch, steps, offsets, depth]: a run from every `step`th on."""
    length, depth = x.shape[1:]
    steps, before = -(-length // step), -offsets.start
    x = ops.pad(x, [(0, 0), (before, steps * step - length + offsets.stop), (0, 0)])
    pieces = [
        ops.reshape(x[:, at : at + steps * step], (-1, steps, step, depth))[
            :, :, : len(offsets) - at
        ]
        for at in range(0, len(offsets), step)
    ]
    return ops.concatenate(pieces, axis=2)
