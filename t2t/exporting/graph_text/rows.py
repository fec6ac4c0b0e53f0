"""Rows of unequal length, and texts as such rows of code points."""

from typing import NamedTuple, Self

import tensorflow as tf

from t2t.tensors import Tensor
from t2t.text.characters import ALPHANUMERIC, WHITESPACE

_SPACE = "[" + "".join(f"\\x{{{ord(space):x}}}" for space in WHITESPACE) + "]"


class Rows(NamedTuple):
    """A `tf.RaggedTensor` without the checks, which would outnumber the work in a graph."""

    values: Tensor  # [total]
    row_ids: Tensor  # [total], sorted: the row of each value.
    size: Tensor  # The number of rows.

    @classmethod
    def of(cls, ragged: tf.RaggedTensor) -> Self:
        row_ids = tf.cast(ragged.value_rowids(), tf.int32)
        return cls(ragged.values, row_ids, tf.cast(ragged.nrows(), tf.int32))

    @classmethod
    def where(cls, table: Tensor, present: Tensor) -> Self:
        """Takes the `present` cells of each row of a table."""
        cells = tf.cast(tf.where(present), tf.int32)
        return cls(tf.gather_nd(table, cells), cells[:, 0], tf.shape(table)[0])

    def with_values(self, values: Tensor) -> Self:
        return self._replace(values=values)

    def select(self, kept: Tensor) -> Self:
        indices = tf.where(kept)[:, 0]
        return type(self)(
            tf.gather(self.values, indices), tf.gather(self.row_ids, indices), self.size
        )

    def flatten(self, parts: "Rows") -> Self:
        """Puts a row of `parts` in place of each value."""
        return type(self)(parts.values, tf.gather(self.row_ids, parts.row_ids), self.size)

    def lengths(self) -> Tensor:
        return tf.math.unsorted_segment_sum(tf.ones_like(self.row_ids), self.row_ids, self.size)

    def columns(self) -> Tensor:
        """Each value's position in its row."""
        starts = tf.cumsum(self.lengths(), exclusive=True)
        return tf.range(tf.size(self.row_ids)) - tf.gather(starts, self.row_ids)

    def reversed(self) -> Self:
        shifts = tf.gather(self.lengths(), self.row_ids) - 1 - 2 * self.columns()
        return self.with_values(tf.gather(self.values, tf.range(tf.size(shifts)) + shifts))

    def padded(self, width: Tensor) -> Tensor:
        cells = tf.stack([self.row_ids, self.columns()], axis=1)
        return tf.scatter_nd(cells, self.values, [self.size, width])

    def joined(self) -> Tensor:
        return tf.strings.unsorted_segment_join(self.values, self.row_ids, self.size)

    def spaced(self) -> Tensor:
        """Joins with a space between neighbours, even empty ones."""
        return self.with_values(tf.where(self.columns() > 0, " ", "") + self.values).joined()


def before(values: Tensor, first: object) -> Tensor:
    """Each value's left neighbour."""
    return tf.concat([[first], values], 0)[:-1]


def after(values: Tensor, last: object) -> Tensor:
    return tf.concat([values, [last]], 0)[1:]


def code_points(texts: Tensor) -> Rows:
    return Rows.of(tf.strings.unicode_decode(texts, "UTF-8", errors="ignore"))


def characters(codes: Tensor) -> Tensor:
    splits = tf.range(tf.size(codes, tf.int64) + 1)
    return tf.raw_ops.UnicodeEncode(
        input_values=codes, input_splits=splits, output_encoding="UTF-8"
    )


def utf8_bytes(texts: Tensor) -> Rows:
    values = tf.io.decode_raw(tf.strings.reduce_join(texts), tf.uint8)
    size = tf.size(texts)
    ends = tf.cumsum(tf.strings.length(texts))
    row_ids = tf.searchsorted(ends, tf.range(tf.size(values)), side="right")
    return Rows(tf.cast(tf.reshape(values, [-1]), tf.int32), row_ids, size)


def valid_utf8(texts: Tensor, errors: str = "ignore") -> Tensor:
    return tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8", errors)


def strip(texts: Tensor) -> Tensor:
    return tf.strings.regex_replace(texts, f"^{_SPACE}+|{_SPACE}+$", "")


def split(texts: Tensor, separator: str | bytes) -> Rows:
    """Keeps empty pieces, as `str.split` does when it is given a separator."""
    pieces = tf.raw_ops.StringSplitV2(input=texts, sep=separator)
    return Rows(pieces.values, tf.cast(pieces.indices[:, 0], tf.int32), tf.size(texts))


def split_words(texts: Tensor) -> Rows:
    pieces = split(tf.strings.regex_replace(texts, f"{_SPACE}+", " "), " ")
    return pieces.select(pieces.values != "")


def is_alphanumeric(codes: Tensor) -> Tensor:
    edges = [edge for first, last in ALPHANUMERIC for edge in (first, last + 1)]
    return tf.searchsorted(tf.constant(edges), codes, side="right") % 2 == 1


def find(keys: Tensor, wanted: Tensor) -> tuple[Tensor, Tensor]:
    """Returns a position in the sorted `keys` for each of `wanted`, and whether it is there."""
    indices = tf.minimum(tf.searchsorted(keys, wanted), tf.size(keys) - 1)
    return indices, tf.gather(keys, indices) == wanted


def look_up(table: Tensor, ids: Tensor, otherwise: Tensor) -> Tensor:
    inside = tf.clip_by_value(ids, 0, tf.size(table, ids.dtype) - 1)
    return tf.where(inside == ids, tf.gather(table, inside), otherwise)


def refuse(values: Tensor, are_wrong: Tensor, message: str) -> None:
    """Makes the function that is being traced fail with InvalidArgument if any value is wrong."""
    first = tf.gather(values, tf.where(are_wrong)[:1, 0])
    shown = tf.strings.substr(first, 0, 80) if first.dtype == tf.string else first
    tf.raw_ops.Assert(condition=tf.size(first) == 0, data=[message, shown])
