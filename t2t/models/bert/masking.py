"""Selects and corrupts the pieces that masked language modelling predicts."""

import math
from typing import NamedTuple

import tensorflow as tf

from t2t.layers.dropout import mix_bits
from t2t.tensors import Tensor
from t2t.text.wordpiece_encoder import FIRST_PIECE_ID, MASK_ID

_GOLDEN_RATIO = 0x9E3779B1


class HashedUniform:
    """Uniform numbers in [0, 1), each a hash of its row's key, its column and a counter."""

    def __init__(self, keys: Tensor) -> None:
        self._keys = keys  # uint32 [batch]

    @classmethod
    def from_ids(cls, ids: Tensor) -> "HashedUniform":
        """A text gets the same numbers at each evaluation, in any batch and under any padding."""
        terms = tf.cast(ids, tf.uint32) * mix_bits(_columns(tf.shape(ids)[1]) + 1)
        return cls(tf.bitcast(tf.reduce_sum(tf.bitcast(terms, tf.int32), axis=1), tf.uint32))

    def next(self, width: Tensor) -> Tensor:
        """Returns float32 [batch, width]."""
        self._keys = mix_bits(self._keys + 1)
        bits = mix_bits(mix_bits(self._keys[:, None] + _columns(width) * _GOLDEN_RATIO))
        return tf.cast(tf.bitwise.right_shift(bits, 8), tf.float32) / 2**24


class MaskedPositions(NamedTuple):
    """Each field is [batch, slots]. A short row leaves some of its slots unused."""

    positions: Tensor
    is_used: Tensor
    original_ids: Tensor

    def put(self, ids: Tensor, values: Tensor) -> Tensor:
        """Returns `ids` with the value of each used slot written at its position."""
        hits = tf.one_hot(
            tf.where(self.is_used, self.positions, -1), tf.shape(ids)[1], dtype=tf.int32
        )
        return ids + tf.reduce_sum(hits * (values - self.original_ids)[..., None], axis=1)


def select_positions(ids: Tensor, rate: float, uniform: HashedUniform) -> MaskedPositions:
    """Selects the share `rate` of each row's non-special pieces, rounded, and at least one."""
    width, is_ordinary = tf.shape(ids)[1], ids >= FIRST_PIECE_ID
    slots = tf.cast(tf.math.ceil(tf.cast(width, tf.float32) * rate), tf.int32)
    ranks, positions = tf.math.top_k(tf.where(is_ordinary, uniform.next(width), -1.0), slots)
    pieces = tf.reduce_sum(tf.cast(is_ordinary, tf.float32), axis=1, keepdims=True)
    wanted = tf.maximum(tf.cast(pieces * rate + 0.5, tf.int32), 1)
    is_used = (tf.range(slots) < wanted) & (ranks >= 0)
    return MaskedPositions(positions, is_used, tf.gather(ids, positions, batch_dims=1))


def corrupt(
    masked: MaskedPositions, mask_rate: float, random_rate: float, size: int, uniform: HashedUniform
) -> Tensor:
    """Returns for each slot [MASK] or a random piece, at the given rates, or else the original."""
    slots = tf.shape(masked.positions)[1]
    kind, piece = uniform.next(slots), uniform.next(slots)
    random = tf.minimum(
        FIRST_PIECE_ID + tf.cast(piece * (size - FIRST_PIECE_ID), tf.int32), size - 1
    )
    others = tf.where(kind < mask_rate + random_rate, random, masked.original_ids)
    return tf.where(kind < mask_rate, MASK_ID, others)


def sample(logits: Tensor, uniform: HashedUniform) -> Tensor:
    """Samples a non-special piece for each slot of `logits`, [batch, slots, vocabulary]."""
    size = logits.shape[-1]
    logits = tf.where(tf.range(size) < FIRST_PIECE_ID, -math.inf, tf.stop_gradient(logits))
    draws = uniform.next(tf.shape(logits)[1])
    passed = tf.cumsum(tf.nn.softmax(logits), axis=-1) <= draws[..., None]
    return tf.minimum(tf.reduce_sum(tf.cast(passed, tf.int32), axis=-1), size - 1)


def _columns(width: Tensor) -> Tensor:
    return tf.bitcast(tf.range(width), tf.uint32)
