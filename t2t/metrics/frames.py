"""The similarity of predicted and true frames.

Both take [..., height, width, channels], from 0 to 255, and give a number for each frame.
"""

import numpy as np

from t2t.metrics.names import Metrics

# The error of rounding to whole values. It keeps the mean finite if some frames are exact.
_MIN_SQUARED_ERROR = 1 / 12
_SSIM_WINDOW, _SSIM_STDDEV = 11, 1.5
_SSIM_C1, _SSIM_C2 = (0.01 * 255) ** 2, (0.03 * 255) ** 2


def psnr(predicted: np.ndarray, true: np.ndarray) -> np.ndarray:
    """The peak signal-to-noise ratio in decibels, at most 58.9."""
    error = np.square(np.subtract(predicted, true, dtype="float32")).mean(axis=(-3, -2, -1))
    return 10 * np.log10(255**2 / np.maximum(error, _MIN_SQUARED_ERROR))


def ssim(predicted: np.ndarray, true: np.ndarray) -> np.ndarray:
    """The structural similarity of Wang et al. (2004). The window shrinks to fit a tiny frame."""
    sides = np.shape(true)[-3:-1]
    down, across = (_gaussian_windows(side, min(_SSIM_WINDOW, *sides)) for side in sides)

    def of_frame(first: np.ndarray, second: np.ndarray) -> float:
        x, y = (np.moveaxis(one, -1, 0).astype(float, order="C") for one in (first, second))
        mean_x, mean_y, products, squares = down @ np.stack([x, y, x * y, x**2 + y**2]) @ across.T
        joint, apart = mean_x * mean_y, mean_x**2 + mean_y**2
        luminance = (2 * joint + _SSIM_C1) / (apart + _SSIM_C1)
        structure = (2 * (products - joint) + _SSIM_C2) / (squares - apart + _SSIM_C2)
        return np.mean(luminance * structure)

    return np.vectorize(of_frame, "f", signature="(h,w,c),(h,w,c)->()")(predicted, true)


def _gaussian_windows(side: int, size: int) -> np.ndarray:
    """Returns [windows, side]: the weights of the pixels in each window that fits the side."""
    offsets = np.arange(side) - np.arange(side - size + 1)[:, None] - (size - 1) / 2
    weights = np.exp(-((offsets / _SSIM_STDDEV) ** 2) / 2) * (np.abs(offsets) < size / 2)
    return weights / weights.sum(axis=1, keepdims=True)


FRAME_METRICS = {Metrics.PSNR: psnr, Metrics.SSIM: ssim}


def scores_with_baseline(
    context: np.ndarray, predicted: np.ndarray, true: np.ndarray
) -> dict[str, np.ndarray]:
    """Takes [clips, frames, ...]. `NAME_last_frame` is NAME for repeating the last frame seen."""
    guesses = {"": predicted, "_last_frame": context[:, -1:]}
    return {
        name + suffix: metric(guess, true)
        for name, metric in FRAME_METRICS.items()
        for suffix, guess in guesses.items()
    }
