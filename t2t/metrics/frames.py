"""The similarity of predicted and true frames. `ssim` imports TensorFlow when it is called.

Both take [..., height, width, channels], from 0 to 255, and give a number for each frame.
"""

import numpy as np

from t2t.metrics.names import Metrics

# The error of rounding to whole values. It keeps the mean finite if some frames are exact.
_MIN_SQUARED_ERROR = 1 / 12
_SSIM_WINDOW = 11


def psnr(predicted: np.ndarray, true: np.ndarray) -> np.ndarray:
    """The peak signal-to-noise ratio in decibels, at most 58.9."""
    error = np.square(np.subtract(predicted, true, dtype="float32")).mean(axis=(-3, -2, -1))
    return 10 * np.log10(255**2 / np.maximum(error, _MIN_SQUARED_ERROR))


def ssim(predicted: np.ndarray, true: np.ndarray) -> np.ndarray:
    """The structural similarity of Wang et al. (2004). The window shrinks to fit a tiny frame."""
    import tensorflow as tf

    pair = [np.asarray(one, "float32") for one in np.broadcast_arrays(predicted, true)]
    window = min(_SSIM_WINDOW, *pair[0].shape[-3:-1])
    return tf.image.ssim(*map(tf.constant, pair), 255, filter_size=window).numpy()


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
