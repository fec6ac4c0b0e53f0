"""Blocks: many examples, stored by feature, so that no step of the pipeline loops over them."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np

Batch = dict[str, np.ndarray]


@dataclasses.dataclass(frozen=True)
class Ragged:
    """Sequence n is `values[starts[n]:][:lengths[n]]`. Indexing copies no values."""

    values: np.ndarray
    starts: np.ndarray
    lengths: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, lengths: np.ndarray) -> Self:
        """Takes the sequences one after the other."""
        return cls(values, np.cumsum(lengths) - lengths, lengths)

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, index: Any) -> "Ragged":
        return Ragged(self.values, self.starts[index], self.lengths[index])

    def __iter__(self) -> Iterator[np.ndarray]:
        for start, length in zip(self.starts.tolist(), self.lengths.tolist(), strict=True):
            yield self.values[start : start + length]

    def flat(self) -> np.ndarray:
        """Returns the sequences one after the other."""
        return self.values.take(ranges(self.starts, self.lengths), axis=0)

    def padded(self, rows: int, width: int) -> np.ndarray:
        result = np.zeros((rows, width, *self.values.shape[1:]), self.values.dtype)
        result[: len(self)][np.arange(width) < self.lengths[:, None]] = self.flat()
        return result


# A feature is `Ragged` if its length varies, and else an array with a row per example.
Block = dict[str, Any]


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Returns `range(start, start + length)` of each pair, one after the other."""
    indices = np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
    indices += np.arange(len(indices))
    return indices


def size(block: Block) -> int:
    return len(next(iter(block.values())))


def select(block: Block, index: Any) -> Block:
    return {name: column[index] for name, column in block.items()}


def longest(block: Block) -> np.ndarray:
    """Returns the length of each example's longest sequence, or 0 if it has none."""
    lengths = [column.lengths for column in block.values() if isinstance(column, Ragged)]
    return np.max([np.zeros(size(block), int), *lengths], axis=0)


def concatenate(blocks: Sequence[Block]) -> Block:
    """Copies the examples, so the result does not keep larger blocks in memory."""
    joined: Block = {}
    for name, first in blocks[0].items():
        columns = [block[name] for block in blocks]
        if isinstance(first, Ragged):
            lengths = np.concatenate([one.lengths for one in columns])
            joined[name] = Ragged.of(_join([one.flat() for one in columns]), lengths)
        else:
            joined[name] = _join(columns)
    return joined


def resized(blocks: Iterable[Block], count: int) -> Iterator[Block]:
    """Yields the same examples in blocks of `count`, and then the rest."""
    held: list[Block] = []
    missing = count
    for block in blocks:
        start, end = 0, size(block)
        while end - start >= missing:
            part = select(block, slice(start, start + missing))
            yield concatenate([*held, part]) if held else part
            held, start, missing = [], start + missing, count
        if start < end:
            held.append(select(block, slice(start, end)))
            missing -= end - start
    if held:
        yield concatenate(held)


def to_batch(block: Block, widths: Mapping[str, int] = {}, rows: int | None = None) -> Batch:
    """Pads each sequence to its entry in `widths`, or else to the longest.

    With `rows`, it adds rows of zeros, which `is_example` tells from the others.
    """
    present = size(block)
    batch = {} if rows is None else {"is_example": np.arange(rows) < present}
    rows = rows or present
    for name, column in block.items():
        if isinstance(column, Ragged):
            batch[name] = column.padded(rows, widths.get(name) or column.lengths.max(initial=0))
        else:
            batch[name] = padded(column, (rows, *column.shape[1:]))
    return batch


def padded(array: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """Adds zeros at the end of each axis."""
    if array.shape == tuple(shape):
        return array
    result = np.zeros(shape, array.dtype)
    result[tuple(map(slice, array.shape))] = array
    return result


def _join(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """A problem's hooks may leave more axes open than the first."""
    inner = [max(sizes) for sizes in zip(*(one.shape[1:] for one in arrays), strict=True)]
    return np.concatenate([padded(one, (len(one), *inner)) for one in arrays])
