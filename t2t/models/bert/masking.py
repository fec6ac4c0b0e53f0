"""Selects and corrupts the pieces that masked language modelling predicts."""

import math
from typing import NamedTuple

import numpy as np
from keras import ops

from t2t import backend
from t2t.layers.dropout import mix_bits
from t2t.tensors import Tensor
from t2t.text.wordpiece_encoder import FIRST_PIECE_ID, MASK_ID

_GOLDEN_RATIO = np.uint32(0x9E3779B1)


class HashedUniform:
    """Uniform numbers in [0, 1), each a hash of its row's key, its column and a counter."""

    def __init__(self, keys: Tensor) -> None:
        self._keys = keys  # uint32 [batch]

    @classmethod
    def from_ids(cls, ids: Tensor) -> "HashedUniform":
        """A text gets the same numbers at each evaluation, in any batch and under any padding."""
        terms = ops.cast(ids, "uint32") * mix_bits(_columns(ops.shape(ids)[1]) + 1)
        return cls(ops.cast(ops.sum(ops.cast(terms, "int32"), axis=1), "uint32"))

    def next(self, width: Tensor) -> Tensor:
        """Returns float32 [batch, width]."""
        self._keys = mix_bits(self._keys + 1)
        bits = mix_bits(mix_bits(self._keys[:, None] + _columns(width) * _GOLDEN_RATIO))
        return ops.cast(ops.right_shift(bits, 8), "float32") / 2**24


class MaskedPositions(NamedTuple):
    """Each field is [batch, slots]. A short row leaves some of its slots unused."""

    positions: Tensor
    is_used: Tensor
    original_ids: Tensor

    def put(self, ids: Tensor, values: Tensor) -> Tensor:
        """Returns `ids` with the value of each used slot written at its position."""
        changes = ops.where(self.is_used, values - self.original_ids, 0)
        hits = self.positions[..., None] == ops.arange(ops.shape(ids)[1])
        return ids + ops.sum(ops.where(hits, changes[..., None], 0), axis=1)


def select_positions(ids: Tensor, rate: float, uniform: HashedUniform) -> MaskedPositions:
    """Selects the share `rate` of each row's non-special pieces, rounded, and at least one."""
    width, is_ordinary = ops.shape(ids)[1], ids >= FIRST_PIECE_ID
    slots = (width * math.ceil(rate * 1000) + 999) // 1000  # A constant wherever the width is one.
    ranks, positions = ops.top_k(ops.where(is_ordinary, uniform.next(width), -1.0), slots)
    pieces = ops.sum(ops.cast(is_ordinary, "float32"), axis=1, keepdims=True)
    wanted = ops.maximum(ops.cast(pieces * rate + 0.5, "int32"), 1)
    is_used = (ops.arange(slots) < wanted) & (ranks >= 0)
    return MaskedPositions(positions, is_used, backend.gather_rows(ids, positions))


def corrupt(
    masked: MaskedPositions, mask_rate: float, random_rate: float, size: int, uniform: HashedUniform
) -> Tensor:
    """Returns for each slot [MASK] or a random piece, at the given rates, or else the original."""
    slots = ops.shape(masked.positions)[1]
    kind, piece = uniform.next(slots), uniform.next(slots)
    random = ops.minimum(
        FIRST_PIECE_ID + ops.cast(piece * (size - FIRST_PIECE_ID), "int32"), size - 1
    )
    others = ops.where(kind < mask_rate + random_rate, random, masked.original_ids)
    return ops.where(kind < mask_rate, MASK_ID, others)


def sample(logits: Tensor, uniform: HashedUniform) -> Tensor:
    """Samples a non-special piece for each slot of `logits`, [batch, slots, vocabulary]."""
    size = logits.shape[-1]
    logits = ops.where(ops.arange(size) < FIRST_PIECE_ID, -math.inf, ops.stop_gradient(logits))
    draws = uniform.next(ops.shape(logits)[1])
    passed = ops.cumsum(ops.softmax(logits), axis=-1) <= draws[..., None]
    return ops.minimum(ops.sum(ops.cast(passed, "int32"), axis=-1), size - 1)


def _columns(width: Tensor) -> Tensor:
    return ops.cast(ops.arange(width), "uint32")
