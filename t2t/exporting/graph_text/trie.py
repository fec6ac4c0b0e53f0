"""Finds a vocabulary's entries in a text, at all positions at once."""

from collections.abc import Callable, Mapping

import numpy as np
import tensorflow as tf

from t2t.exporting.graph_text import rows
from t2t.tensors import Tensor

_SYMBOLS = 0x110001
STOP = _SYMBOLS - 1  # No entry holds it.

# (record, positions, length, ids) -> record, for the entries of one length and where they start.
Visit = Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]


class Trie:
    """An edge is the number `node * _SYMBOLS + character`. The nth edge leads to node n + 1."""

    def __init__(self, ids: Mapping[str, int]) -> None:
        prefixes = {entry[:end] for entry in ids for end in range(1, len(entry) + 1)}
        ordered = sorted(sorted(prefixes), key=len)  # In this order the edges rise.
        nodes = {prefix: node for node, prefix in enumerate(["", *ordered])}
        edges = [nodes[prefix[:-1]] * _SYMBOLS + ord(prefix[-1]) for prefix in ordered]
        self._edges = tf.constant(np.array([*edges, 2**62], "int64"))  # Never empty.
        self._ids = tf.constant(np.array([ids.get(prefix, -1) for prefix in ordered], "int32"))

    def walk(self, codes: Tensor, visit: Visit, record: Tensor) -> Tensor:
        """Calls `visit` for every entry that occurs in `codes`, the shortest first."""
        text = tf.cast(tf.concat([codes, [STOP]], 0), tf.int64)

        def descend(depth: Tensor, positions: Tensor, nodes: Tensor, record: Tensor) -> Tensor:
            wanted = tf.cast(nodes, tf.int64) * _SYMBOLS + tf.gather(text, positions + depth)
            edges, exist = rows.find(self._edges, wanted)
            alive = tf.where(exist)[:, 0]
            positions, edges = tf.gather(positions, alive), tf.gather(edges, alive)
            ids = tf.gather(self._ids, edges)
            whole = tf.where(ids >= 0)[:, 0]
            record = visit(record, tf.gather(positions, whole), depth + 1, tf.gather(ids, whole))
            return depth + 1, positions, edges + 1, record

        vector = tf.TensorShape([None])
        return tf.while_loop(
            lambda _depth, positions, *_: tf.size(positions) > 0,
            descend,
            (0, tf.range(tf.size(codes)), tf.zeros_like(codes), record),
            shape_invariants=(tf.TensorShape([]), vector, vector, record.shape),
        )[3]

    def longest(self, codes: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the id and the length of the longest entry at each position, or -1 and 1."""

        def keep(best: Tensor, positions: Tensor, length: Tensor, ids: Tensor) -> Tensor:
            found = tf.stack([ids, tf.zeros_like(ids) + length], axis=1)
            return tf.tensor_scatter_nd_update(best, positions[:, None], found)

        best = self.walk(codes, keep, tf.tile([[-1, 1]], [tf.size(codes), 1]))
        return best[:, 0], best[:, 1]


def follow(starts: Tensor, jumps: Tensor) -> Tensor:
    """Marks the positions that `jumps` lead through from `starts`. A jump to itself ends a path.

    Each round doubles the reach of the jumps, so a path of 100,000 positions takes 17 rounds.
    """

    def double(_: Tensor, marks: Tensor, jumps: Tensor) -> Tensor:
        reached = tf.math.unsorted_segment_max(marks, jumps, tf.size(jumps))
        further = tf.gather(jumps, jumps)
        return tf.reduce_any(further != jumps), tf.maximum(marks, reached), further

    vector = tf.TensorShape([None])
    _, marks, _ = tf.while_loop(
        lambda moved, *_: moved,
        double,
        (True, tf.cast(starts, tf.int32), jumps),
        shape_invariants=(tf.TensorShape([]), vector, vector),
    )
    return marks > 0
