"""What is done to frames, float32 from 0 to 255, before the network reads them."""

import math

from keras import ops

from t2t.layers.noise import Noise
from t2t.tensors import Tensor

_TYPICAL_DEVIATION = 32.0


def normalized(frame: Tensor, standardize: bool) -> Tensor:
    """Centres each channel of [batch, height, width, channels].

    Then it gives each a variance of 1, or else scales all frames alike.
    """
    centred = frame - ops.mean(frame, axis=(1, 2), keepdims=True)
    if not standardize:
        return centred / _TYPICAL_DEVIATION
    variance = ops.mean(ops.square(centred), axis=(1, 2), keepdims=True)
    return centred * ops.rsqrt(ops.maximum(variance, 1 / (frame.shape[1] * frame.shape[2])))


def with_pixel_noise(clips: Tensor, rate: float, noise: Noise) -> Tensor:
    """Paints that share of the pixels in the clip's median colour, which is its background."""
    *places, channels = clips.shape[1:]
    pixels = ops.swapaxes(ops.reshape(clips, (-1, math.prod(places), channels)), 1, 2)
    median = ops.sort(pixels, axis=-1)[..., math.prod(places) // 2]
    return ops.where(noise.uniform((*places, 1)) < rate, median[:, None, None, None], clips)
