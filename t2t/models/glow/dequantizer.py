"""Converts between integer pixels and the real values on which a flow has a density."""

import math

import keras
from keras import ops

from t2t.layers.dropout import mix_bits
from t2t.layers.layer import Layer
from t2t.layers.noise import Noise
from t2t.tensors import Tensor


class Dequantizer(Layer):
    """Keeps the upper `bits` of a value, which choose one of the bins between -0.5 and 0.5.

    `scale` multiplies the distance between bins, but not their width.
    """

    def __init__(self, bits: int, scale: float = 1.0) -> None:
        super().__init__(name="dequantizer")
        self.bits = bits
        self.width, self.spacing = 2.0**-bits, scale * 2.0**-bits
        self.values_per_bin = 2 ** (8 - bits)
        self.seeds = keras.random.SeedGenerator(name="seeds")

    def dequantize(self, pixels: Tensor, training: bool) -> Tensor:
        """Adds uniform noise within each bin. In evaluation, an example's hash seeds its noise."""
        if training:
            return self.at(pixels, keras.random.uniform(ops.shape(pixels), seed=self.seeds))
        return self.at(pixels, Noise(_hashes(pixels)).uniform(pixels.shape[1:]))

    def at(self, pixels: Tensor, offset: Tensor = 0.5) -> Tensor:
        """`offset` runs from 0 to 1 across a bin."""
        bins = ops.floor(ops.cast(pixels, "float32") / self.values_per_bin)
        return bins * self.spacing - 0.5 + offset * self.width

    def pixels(self, x: Tensor) -> Tensor:
        """Returns the lowest value of the nearest bin, as float32. NaN becomes white."""
        bins = ops.round((ops.where(ops.isnan(x), 1.0, x) + 0.5 - self.width / 2) / self.spacing)
        return ops.clip(bins, 0, 2**self.bits - 1) * self.values_per_bin

    def bits_per_dim(self, log_density: Tensor, dimensions: int) -> Tensor:
        """Its mean over the noise is an upper bound for discrete pixels (Theis et al., 2016)."""
        return self.bits - log_density / (dimensions * math.log(2))


def _hashes(pixels: Tensor) -> Tensor:
    size = math.prod(pixels.shape[1:])
    factors = ops.cast(mix_bits(ops.cast(ops.arange(1, size + 1), "uint32")), "int32")
    return ops.sum(ops.reshape(ops.cast(pixels, "int32"), (-1, size)) * factors, axis=1)
