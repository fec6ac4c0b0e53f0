"""The features of speech: log mel filterbanks and their deltas, as Tensor2Tensor computes them."""

import functools

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from t2t.errors import UserError
from t2t.hparams import HParams

_NOISE_FLOOR, _VARIANCE_EPSILON = 1e-3, 1e-9
_DELTA = np.array([2, 1, 0, -1, -2])
# [9 frames, 3]: the frame itself, its delta and its delta-delta.
_DELTA_FILTERS = np.stack([np.pad([1], 4), np.pad(_DELTA, 2), np.convolve(_DELTA, _DELTA)], axis=1)
_MASKS_PER_AXIS = 2
_SILENCE_DECIBELS = -70, -15  # The noise of a room, relative to the speech.


def frame_shape(hparams: HParams) -> tuple[int, int]:
    return hparams.audio_num_mel_bins, 3 if hparams.audio_add_delta_deltas else 1


def check(hparams: HParams) -> None:
    nyquist = hparams.audio_sample_rate / 2
    if not hparams.audio_lower_edge_hertz < hparams.audio_upper_edge_hertz <= nyquist:
        raise UserError(
            "audio_upper_edge_hertz must be above audio_lower_edge_hertz, and at most half of "
            f"audio_sample_rate, {nyquist:g}."
        )


def model_inputs(waveform: np.ndarray, hparams: HParams, seed: int | None = None) -> np.ndarray:
    """Returns [frames, bins, channels], normalised over time and followed by frames of zeros.

    Only training gives a `seed`. Without one nothing is augmented, and the dither is fixed.
    """
    random = np.random.default_rng(seed or 0)
    if seed is not None and hparams.audio_added_silence and random.random() < 0.5:
        max_samples = int(hparams.audio_added_silence * hparams.audio_sample_rate)
        waveform = _amid_silence(waveform, max_samples, random)
    waveform = waveform + hparams.audio_dither * random.standard_normal(len(waveform), "float32")
    features = log_mel(waveform, hparams)
    features = with_deltas(features) if hparams.audio_add_delta_deltas else features[..., None]
    features = (features - features.mean(0)) / np.sqrt(features.var(0) + _VARIANCE_EPSILON)
    if seed is not None:
        _mask(features, hparams.audio_time_mask, random)
        _mask(features.swapaxes(0, 1), hparams.audio_frequency_mask, random)
    return np.pad(features.astype("float32"), [(0, hparams.num_zeropad_frames), (0, 0), (0, 0)])


def log_mel(waveform: np.ndarray, hparams: HParams) -> np.ndarray:
    """Returns [frames, bins]. A frame starts at every step, and the last ones run into zeros."""
    rate = hparams.audio_sample_rate
    length = int(hparams.audio_frame_length * rate / 1000)
    step = int(hparams.audio_frame_step * rate / 1000)
    if hparams.audio_preemphasis > 0:
        waveform = waveform[1:] - hparams.audio_preemphasis * waveform[:-1]
    frames = sliding_window_view(np.pad(waveform, (0, length)), length)
    frames = frames[: max(len(waveform), 1) : step]
    # TensorFlow's Hann window is periodic only if its length is even.
    window = np.hanning(length + 1 - length % 2)[:length].astype("float32")
    fft_length = 1 << (length - 1).bit_length()
    magnitudes = np.abs(np.fft.rfft(frames * window, fft_length))
    edges = hparams.audio_lower_edge_hertz, hparams.audio_upper_edge_hertz
    weights = _mel_weights(fft_length, rate, hparams.audio_num_mel_bins, *edges)
    return np.log(np.maximum(magnitudes @ weights, _NOISE_FLOOR), dtype="float64")


def with_deltas(features: np.ndarray) -> np.ndarray:
    """[frames, bins] to [frames, bins, 3]."""
    windows = sliding_window_view(np.pad(features, [(4, 4), (0, 0)]), 9, axis=0)
    return np.tensordot(windows, _DELTA_FILTERS / np.linalg.norm(_DELTA_FILTERS, axis=0), 1)


@functools.cache
def _mel_weights(fft_length: int, rate: int, bins: int, lower: float, upper: float) -> np.ndarray:
    """[frequencies, bins]: triangles that are evenly spaced on HTK's mel scale."""
    mels = np.log1p(np.fft.rfftfreq(fft_length, 1 / rate) / 700)
    peaks, spacing = np.linspace(
        np.log1p(lower / 700), np.log1p(upper / 700), bins + 2, retstep=True
    )
    return np.maximum(1 - np.abs(mels[:, None] - peaks[1:-1]) / spacing, 0).astype("float32")


def _amid_silence(
    waveform: np.ndarray, max_samples: int, random: np.random.Generator
) -> np.ndarray:
    """Pauses shift the normalisation, so a model that knew only trimmed speech would mishear."""
    before, after = random.integers(max_samples + 1, size=2)
    level = waveform.std() * 10 ** (random.uniform(*_SILENCE_DECIBELS) / 20)
    padded = np.pad(waveform, (before, after))
    return padded + level * random.standard_normal(len(padded), "float32")


def _mask(features: np.ndarray, max_share: float, random: np.random.Generator) -> None:
    """SpecAugment (Park et al., 2019): zeroes stretches of the first axis."""
    for width in random.integers(int(max_share * len(features)) + 1, size=_MASKS_PER_AXIS):
        start = random.integers(len(features) - width + 1)
        features[start : start + width] = 0
