"""Packs several examples into each row, so that batches hold almost no padding."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from t2t.pipeline.buckets import Bucket
from t2t.tensors import Features, Tensor

_BATCHES_PER_WINDOW = 8
_MAX_EXAMPLES_PER_WINDOW = 4096


def pack(
    examples: tf.data.Dataset, buckets: Sequence[Bucket], mean_length: float, seed: int
) -> tf.data.Dataset:
    """Returns rows as wide as their bucket.

    Beside each feature, `_segmentation` numbers a row's examples from 1, and `_position` counts
    within each of them from 0.
    """
    names = sorted(examples.element_spec)
    widths = np.array([[bucket.widths[name] for name in names] for bucket in buckets], "int32")
    examples_per_batch = buckets[0].rows * widths[0].max() / mean_length
    window = min(int(_BATCHES_PER_WINDOW * examples_per_batch) + 1, _MAX_EXAMPLES_PER_WINDOW)

    def with_lengths(example: Features) -> tuple[Features, Tensor]:
        return example, tf.stack([tf.size(example[name]) for name in names])

    def pack_window(number: Tensor, window: tuple[Features, Tensor]) -> tuple[Tensor, Tensor]:
        sequences, lengths = window
        rows, row_widths = tf.numpy_function(
            lambda number, lengths, *ids: _fill(ids, lengths, widths, (seed, number)),
            [number, lengths, *(sequences[name] for name in names)],
            [tf.int32, tf.int32],
            stateful=False,
        )
        return (
            tf.ensure_shape(rows, [None, len(names), 3, None]),
            tf.ensure_shape(row_widths, [None, len(names)]),
        )

    def to_features(row: Tensor, row_widths: Tensor) -> Features:
        return {
            name + suffix: row[side, part, : row_widths[side]]
            for side, name in enumerate(names)
            for part, suffix in enumerate(["", "_segmentation", "_position"])
        }

    windows = examples.map(with_lengths).padded_batch(window).enumerate()
    return windows.map(pack_window).unbatch().map(to_features)


def first_fit(lengths: np.ndarray, widths: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Puts examples, the longest first, into the first row with room in every feature.

    `lengths` are [examples, features] and `widths` are [buckets, features]. Returns each
    example's row, its offsets there, and each row's widths.
    """
    rows, offsets = np.empty(len(lengths), "int32"), np.empty_like(lengths)
    buckets = (lengths[:, None] <= widths).all(axis=2).argmax(axis=1)
    row_widths, room = np.zeros_like(lengths), np.zeros_like(lengths.T, order="C")
    count = 0
    for example in np.lexsort((-(lengths / widths[0]).sum(axis=1), -buckets)):
        need = lengths[example]
        # The row after the last one is a new row of the example's own bucket.
        row_widths[count] = room[:, count] = widths[buckets[example]]
        row = int((room[:, : count + 1] >= need[:, None]).all(axis=0).argmax())
        rows[example], offsets[example] = row, row_widths[row] - room[:, row]
        room[:, row] -= need
        count = max(count, row + 1)
    return rows, offsets, row_widths[:count]


def _fill(
    sequences: Sequence[np.ndarray], lengths: np.ndarray, widths: np.ndarray, seed: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """Returns ids, segments and positions as [rows, features, 3, width], and the rows' widths."""
    rows, offsets, row_widths = first_fit(lengths, widths)
    order = np.lexsort((offsets.sum(axis=1), rows))
    segments = np.empty_like(rows)
    segments[order] = 1 + np.arange(len(rows)) - np.searchsorted(rows[order], rows[order])

    packed = np.zeros((len(row_widths), len(sequences), 3, row_widths.max()), "int32")
    for side, ids in enumerate(sequences):
        example, position = np.nonzero(np.arange(ids.shape[1]) < lengths[:, side, None])
        parts = np.stack([ids[example, position], segments[example], position], axis=1)
        packed[rows[example], side, :, offsets[example, side] + position] = parts
    # `first_fit` sorted the rows by the length of their examples.
    shuffled = np.random.default_rng(seed).permutation(len(packed))
    return packed[shuffled], row_widths[shuffled]
