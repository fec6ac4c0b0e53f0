"""Dropout whose mask is a hash of each element's index."""

import math
from collections.abc import Sequence

import keras
import numpy as np
from keras import ops

from t2t.layers.layer import Layer
from t2t.tensors import Tensor


class Dropout(Layer):
    """Zeroes elements with probability `rate`, with the mask broadcast over `shared_axes`.

    A general random generator costs a fifth of a training step. XLA fuses this hash into the
    neighbouring arithmetic, and recomputes it in the backward pass instead of storing a mask.
    """

    def __init__(
        self,
        rate: float,
        shared_axes: Sequence[int] = (),
        *,
        rescale: bool = True,
        name: str = "dropout",
    ) -> None:
        super().__init__(name=name)
        self.rate = rate
        self.shared_axes = tuple(shared_axes)
        self.rescale = rescale
        self.seeds = keras.random.SeedGenerator(name="seeds") if rate else None

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        if self.seeds is None or not training:
            return x
        shared = {axis % len(x.shape) for axis in self.shared_axes}
        shape = [1 if axis in shared else size for axis, size in enumerate(ops.shape(x))]
        keep = random_bits(shape, self.seeds.next()) >= np.uint32(self.rate * 2**32)
        return ops.where(keep, x / (1 - self.rate) if self.rescale else x, ops.zeros_like(x))


def random_bits(shape: Sequence[Tensor], seed: Tensor) -> Tensor:
    """Returns uint32 values. `seed` is two integers."""
    stream, draw = ops.unstack(ops.cast(seed, "uint32"))
    key = mix_bits(mix_bits(stream) + draw)
    index = ops.cast(ops.arange(math.prod(shape), dtype="int32"), "uint32")
    # With an offset alone, two draws could be shifted copies of each other.
    stride = ops.bitwise_or(mix_bits(key + 1), np.uint32(1))
    return ops.reshape(mix_bits(index * stride + key), shape)


def mix_bits(bits: Tensor) -> Tensor:
    """MurmurHash3's finaliser without its last shift, which only changes the low bits."""
    for shift, multiplier in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        bits = ops.bitwise_xor(bits, ops.right_shift(bits, shift)) * np.uint32(multiplier)
    return bits
