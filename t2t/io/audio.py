"""Reads recordings as one channel of floats, at any sample rate."""

import contextlib
import io
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from t2t.errors import UserError, import_extra
from t2t.io import files, images

MAX_SECONDS = 60  # Attention costs the square of a recording's length.
# The second row cannot be read. They are listed so that such a file is reported, not overlooked.
_EXTENSIONS = (
    ".aif", ".aiff", ".au", ".caf", ".flac", ".mp3", ".oga", ".ogg", ".opus", ".sph", ".wav",
    ".aac", ".amr", ".m4a", ".webm", ".wma",
)  # fmt: skip

# A path, the bytes of a file, or samples as [time] or [time, channels] with their rate.
Recording = str | os.PathLike[str] | bytes | tuple[np.ndarray, int]


def is_named_as_audio(path: str) -> bool:
    return path.lower().endswith(_EXTENSIONS)


def recordings_at(source: str) -> list[str]:
    """Returns the recording itself, or those in and below a folder, sorted."""
    if not files.is_dir(source):
        return [source]
    if found := list(filter(is_named_as_audio, images.visible_files(source))):
        return found
    raise UserError(f"{source} holds no recordings, such as files that end in .wav or .flac.")


def sample_rate_of(path: str) -> int:
    with _opened(path, path) as sound:
        return sound.samplerate


def read(recording: Recording, sample_rate: int) -> np.ndarray:
    """Returns the mean of the channels as float32, with 1 as the full scale."""
    if isinstance(recording, str | os.PathLike | bytes):
        source = recording if isinstance(recording, bytes) else files.user_path(recording)
        name = "The recording" if isinstance(source, bytes) else source
        with _opened(source, name) as sound:
            rate = sound.samplerate
            samples = sound.read(MAX_SECONDS * rate + 1, "float32", always_2d=True)
    else:
        name, (samples, rate) = "The array", _checked_array(recording)
    if len(samples) > MAX_SECONDS * rate:
        raise UserError(f"{name} is longer than {MAX_SECONDS} seconds. Cut it into utterances.")
    if not np.isfinite(samples).all():
        raise UserError(f"{name} has samples that are not finite numbers.")
    waveform = resample(samples.mean(axis=1), rate, sample_rate)
    if len(waveform) < 2:
        raise UserError(f"{name} is empty.")
    return waveform


def resample(waveform: np.ndarray, rate: int, new_rate: int) -> np.ndarray:
    if rate == new_rate:
        return waveform
    return import_extra("soxr", "speech").resample(waveform, rate, new_rate)


@contextlib.contextmanager
def _opened(source: str | bytes, name: str) -> Iterator[Any]:
    soundfile = import_extra("soundfile", "speech")
    with io.BytesIO(source) if isinstance(source, bytes) else files.open_binary(source) as file:
        try:
            with soundfile.SoundFile(file) as sound:
                yield sound
        except (soundfile.LibsndfileError, TypeError) as error:  # A TypeError is for FILE.raw.
            raise UserError(
                f"{name} is damaged, or is not audio in a format such as WAV, FLAC, MP3 or Ogg."
            ) from error


def _checked_array(recording: object) -> tuple[np.ndarray, int]:
    match recording:
        case (np.ndarray(ndim=1 | 2) as samples, int() | np.integer() as rate) if rate > 0:
            samples = samples[:, None] if samples.ndim == 1 else samples
            if samples.dtype.kind in "fi" and 0 < samples.shape[1] <= len(samples):
                scale = np.iinfo(samples.dtype).max + 1 if samples.dtype.kind == "i" else 1
                return samples.astype("float32") / np.float32(scale), int(rate)
    raise UserError(
        "A recording is a path, a file's bytes, or a pair (samples, sample_rate) whose samples "
        "are an array of floats or signed integers, as [time] or [time, channels]."
    )
