"""Chooses the pieces that pretraining hides."""

import math
from typing import NamedTuple

import tensorflow as tf

from t2t.layers.dropout import mix_bits
from t2t.tensors import Tensor
from t2t.text.wordpiece_encoder import FIRST_PIECE_ID, MASK_ID

_ODD = 0x9E3779B1


class Draws:
    """Numbers from 0 to below 1, each a hash of a row's key, a column and the draw's number."""

    def __init__(self, keys: Tensor) -> None:
        self._keys = keys  # uint32 [batch]

    @classmethod
    def of_content(cls, ids: Tensor) -> "Draws":
        """A text gets the same numbers at each evaluation, in any batch and under any padding."""
        terms = tf.cast(ids, tf.uint32) * mix_bits(_columns(tf.shape(ids)[1]) + 1)
        return cls(tf.bitcast(tf.reduce_sum(tf.bitcast(terms, tf.int32), axis=1), tf.uint32))

    def next(self, width: Tensor) -> Tensor:
        """Returns float32 [batch, width]."""
        self._keys = mix_bits(self._keys + 1)
        bits = mix_bits(mix_bits(self._keys[:, None] + _columns(width) * _ODD))
        return tf.cast(tf.bitwise.right_shift(bits, 8), tf.float32) / 2**24


class Choice(NamedTuple):
    """A row has as many slots as the longest row might need. All three are [batch, slots]."""

    places: Tensor
    is_used: Tensor
    originals: Tensor

    def put(self, ids: Tensor, values: Tensor) -> Tensor:
        """Returns `ids` with each used slot's value in its place."""
        hits = tf.one_hot(tf.where(self.is_used, self.places, -1), tf.shape(ids)[1], dtype=tf.int32)
        return ids + tf.reduce_sum(hits * (values - self.originals)[..., None], axis=1)


def choose(ids: Tensor, rate: float, draws: Draws) -> Choice:
    """Takes that share of each row's ordinary pieces, rounded, and at least one."""
    width, is_ordinary = tf.shape(ids)[1], ids >= FIRST_PIECE_ID
    slots = tf.cast(tf.math.ceil(tf.cast(width, tf.float32) * rate), tf.int32)
    ranks, places = tf.math.top_k(tf.where(is_ordinary, draws.next(width), -1.0), slots)
    pieces = tf.reduce_sum(tf.cast(is_ordinary, tf.float32), axis=1, keepdims=True)
    wanted = tf.maximum(tf.cast(pieces * rate + 0.5, tf.int32), 1)
    is_used = (tf.range(slots) < wanted) & (ranks >= 0)
    return Choice(places, is_used, tf.gather(ids, places, batch_dims=1))


def disguises(choice: Choice, masked: float, swapped: float, size: int, draws: Draws) -> Tensor:
    """For each slot: [MASK], a random piece or else the original, in the shares given."""
    slots = tf.shape(choice.places)[1]
    fate, piece = draws.next(slots), draws.next(slots)
    random = tf.minimum(
        FIRST_PIECE_ID + tf.cast(piece * (size - FIRST_PIECE_ID), tf.int32), size - 1
    )
    others = tf.where(fate < masked + swapped, random, choice.originals)
    return tf.where(fate < masked, MASK_ID, others)


def sample(logits: Tensor, draws: Draws) -> Tensor:
    """Draws an ordinary piece for each slot of `logits`, [batch, slots, vocabulary]."""
    size = logits.shape[-1]
    logits = tf.where(tf.range(size) < FIRST_PIECE_ID, -math.inf, tf.stop_gradient(logits))
    passed = tf.cumsum(tf.nn.softmax(logits), axis=-1) <= draws.next(tf.shape(logits)[1])[..., None]
    return tf.minimum(tf.reduce_sum(tf.cast(passed, tf.int32), axis=-1), size - 1)


def _columns(width: Tensor) -> Tensor:
    return tf.bitcast(tf.range(width), tf.uint32)
