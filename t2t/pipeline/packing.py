"""Packs several examples into each row, so that batches hold almost no padding."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from t2t.pipeline import blocks
from t2t.pipeline.blocks import Block, Ragged
from t2t.pipeline.buckets import Bucket

SUFFIXES = ("", "_segmentation", "_position")

_BATCHES_PER_WINDOW = 8
_MAX_EXAMPLES_PER_WINDOW = 4096


def pack(
    examples: Iterable[Block], buckets: Sequence[Bucket], mean_length: float, seed: int
) -> Iterator[Block]:
    """Yields rows as wide as their bucket.

    Beside each feature, `_segmentation` numbers a row's examples from 1, and `_position` counts
    within each of them from 0.
    """
    names = sorted(buckets[0].widths)
    widths = np.array([[bucket.widths[name] for name in names] for bucket in buckets])
    examples_per_batch = buckets[0].rows * widths[0].max() / mean_length
    window = min(int(_BATCHES_PER_WINDOW * examples_per_batch) + 1, _MAX_EXAMPLES_PER_WINDOW)
    rng = np.random.default_rng([seed, 1])
    for block in blocks.resized(examples, window):
        lengths = np.stack([block[name].lengths for name in names], axis=1)
        order, counts, row_widths = first_fit(lengths, widths)
        packed: Block = {}
        for name, own_widths in zip(names, row_widths.T, strict=True):
            parts = _fill(block[name][order], counts, own_widths)
            packed |= {name + suffix: part for suffix, part in zip(SUFFIXES, parts, strict=True)}
        # `first_fit` sorted the rows by the length of their examples.
        yield blocks.select(packed, rng.permutation(len(counts)))


def first_fit(lengths: np.ndarray, widths: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Puts examples, the longest first, into the first row with room in every feature.

    `lengths` are [examples, features] and `widths` are [buckets, features], for one or two
    features. Returns the examples row by row, each row's number of examples, and its widths.
    """
    buckets = (lengths[:, None] <= widths).all(axis=2).argmax(axis=1)
    rising = np.lexsort(((lengths / widths[0]).sum(axis=1), buckets))
    # The result is the same if each row in turn takes the longest examples that fit it. Sets of
    # examples are the bits of an integer, so that finding the next is two ANDs and a bit length.
    sides = [(lengths[rising, side], widths[buckets[rising], side]) for side in (0, -1)]
    fits_a, fits_b = (_sets_that_fit(needs, rooms.max()) for needs, rooms in sides)
    (needs_a, rooms_a), (needs_b, rooms_b) = ((one.tolist() for one in side) for side in sides)
    left = (1 << len(lengths)) - 1
    placed: list[int] = []
    firsts = []
    while fitting := left:
        firsts.append(len(placed))
        example = fitting.bit_length() - 1
        room_a, room_b = rooms_a[example], rooms_b[example]
        while fitting:
            example = fitting.bit_length() - 1
            placed.append(example)
            left ^= 1 << example
            room_a -= needs_a[example]
            room_b -= needs_b[example]
            fitting = fits_a[room_a] & fits_b[room_b] & left
    order = rising[placed]
    return order, np.diff([*firsts, len(order)]), widths[buckets[order[firsts]]]


def _sets_that_fit(lengths: np.ndarray, max_room: int) -> list[int]:
    """Returns, for each room from 0 on, an integer whose bit n says that `lengths[n]` fits."""
    distinct = np.unique(lengths)
    bits = np.packbits(lengths <= distinct[:, None], axis=1, bitorder="little")
    sets = [0, *(int.from_bytes(row.tobytes(), "little") for row in bits)]
    return [sets[n] for n in np.searchsorted(distinct, np.arange(max_room + 1), "right").tolist()]


def _fill(sequences: Ragged, counts: np.ndarray, widths: np.ndarray) -> list[Ragged]:
    """Takes the sequences row by row. Returns the rows' ids, segments and positions."""
    lengths, row_starts = sequences.lengths, np.cumsum(widths) - widths
    cells = blocks.ranges(row_starts, np.add.reduceat(lengths, np.cumsum(counts) - counts))
    segments = np.repeat(blocks.ranges(np.ones_like(counts), counts), lengths)
    rows = np.zeros((3, widths.sum()), "int32")
    parts = sequences.flat(), segments, blocks.ranges(np.zeros_like(lengths), lengths)
    for row, part in zip(rows, parts, strict=True):
        row[cells] = part
    return [Ragged(row, row_starts, widths) for row in rows]
