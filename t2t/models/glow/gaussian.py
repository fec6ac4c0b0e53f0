"""The distribution of a level's latents."""

import math
from typing import NamedTuple

from keras import ops

from t2t.models.glow.networks import EdgeConvolution
from t2t.tensors import Tensor


class Gaussian(NamedTuple):
    """Independent elements, [..., height, width, channels]."""

    mean: Tensor
    log_scale: Tensor

    def standardized(self, latents: Tensor) -> Tensor:
        return (latents - self.mean) * ops.exp(-self.log_scale)

    def at(self, standardized: Tensor) -> Tensor:
        return self.mean + standardized * ops.exp(self.log_scale)

    def log_density(self, latents: Tensor) -> Tensor:
        """Returns one number for each image."""
        each = -0.5 * ops.square(self.standardized(latents)) - self.log_scale
        constant = 0.5 * math.log(2 * math.pi) * math.prod(latents.shape[-3:])
        return ops.sum(each, axis=(-3, -2, -1)) - constant


class GaussianHead(EdgeConvolution):
    """Starts out giving the standard normal for any input."""

    def __init__(self, widths: tuple[int, int], size: int = 3) -> None:
        super().__init__((widths[0], 2 * widths[1]), size, is_output=True, name="gaussian")

    def call(self, x: Tensor) -> Gaussian:
        return Gaussian(*ops.split(super().call(x), 2, axis=-1))

    def of_nothing(self, height: int, width: int) -> Gaussian:
        return Gaussian(*ops.split(super().of_nothing(height, width), 2, axis=-1))
