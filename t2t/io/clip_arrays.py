"""Clips in NumPy's `.npy` and `.npz` files. Pickled objects are never loaded."""

import math
import zipfile
from collections.abc import Iterator
from typing import IO

import numpy as np

from t2t.errors import UserError
from t2t.io import files, pixel_ranges
from t2t.io.images import BadImageError, from_values
from t2t.io.pixel_ranges import Extent, PixelRange

EXTENSIONS = (".npy", ".npz")
SIGNATURES = (b"\x93NUMPY", b"PK\x03\x04")
MAX_BYTES = 1 << 32  # An array is held in memory whole.
_NAMES = ("videos", "video", "clips", "frames")
_CHANNELS = (1, 3, 4)


def read(path: str, pixel_range: PixelRange | None = None) -> Iterator[np.ndarray]:
    """Yields arrays of [frames, height, width, channels], from 0 to 255."""
    clips = _load(path)
    if pixel_range and _uses_range(clips, pixel_range):
        for clip in clips:
            frames = [np.asarray(from_values(frame, pixel_range, path)) for frame in clip]
            yield np.reshape(frames, clip.shape)
        return
    scale = _scale(path, clips)
    for clip in clips:
        yield clip if clip.dtype == np.uint8 else np.rint(clip * np.float32(scale))


def extent(path: str) -> Extent | None:
    """Returns None for an array whose values go from 0 to 255, since it needs no other scale."""
    clips = _load(path)
    if 0 <= clips.min() <= clips.max() <= 255:
        return None
    return pixel_ranges.extent(clips.reshape(1, -1, clips.shape[-1]))


def first_shape(path: str) -> tuple[int, int, int]:
    height, width, channels = _load(path).shape[2:]
    return height, width, min(channels, 3)


def _load(path: str) -> np.ndarray:
    try:
        with files.open_binary(path) as file:
            array = _read_npz(path, file) if file.read(2) == b"PK" else _read_npy(path, file)
    except UserError:
        raise
    except Exception as error:  # NumPy, zipfile and zlib each fail in their own ways.
        raise BadImageError(f"{path} is damaged, or is no NumPy file: {error}.") from error
    return _as_clips(path, array)


def _read_npz(path: str, file: IO[bytes]) -> np.ndarray:
    with zipfile.ZipFile(file) as archive:
        names = [name[:-4] for name in archive.namelist() if name.endswith(".npy")]
        chosen = [name for name in _NAMES if name in names][:1] or names
        if len(chosen) != 1:
            raise BadImageError(
                f"{path} must hold one array, or one named 'videos'. It has {names!s:.200}."
            )
        with archive.open(f"{chosen[0]}.npy") as member:
            return _read_npy(path, member)


def _read_npy(path: str, file: IO[bytes]) -> np.ndarray:
    file.seek(0)
    npy = np.lib.format
    is_short = npy.read_magic(file) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if is_short else npy.read_array_header_2_0)(file)
    if dtype.kind not in "biuf":
        raise BadImageError(f"{path} holds {dtype} values, not numbers. Pickles are not loaded.")
    if math.prod(shape) * dtype.itemsize > MAX_BYTES:
        raise BadImageError(f"{path} holds more than {MAX_BYTES:,} bytes. Cut it into parts.")
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


def _as_clips(path: str, array: np.ndarray) -> np.ndarray:
    """The channels may come last, before the height, or not at all."""
    clips = array
    if array.ndim >= 3 and array.shape[-1] not in _CHANNELS:
        come_first = array.ndim > 3 and array.shape[-3] in (1, 3)
        clips = np.moveaxis(array, -3, -1) if come_first else array[..., None]
    if clips.ndim not in (4, 5) or not clips.size:
        raise BadImageError(
            f"{path} has the shape {list(array.shape)}, not [clips, frames, height, width, "
            "channels] or [frames, height, width, channels]."
        )
    return clips if clips.ndim == 5 else clips[None]


def _uses_range(clips: np.ndarray, pixel_range: PixelRange) -> bool:
    """Bytes keep their own scale, and so do floats from 0 to 1 among data of many more bits."""
    if clips.dtype.kind == "f":
        return not (pixel_range[1] > 255 and 0 <= clips.min() <= clips.max() <= 1)
    return clips.dtype not in (np.uint8, np.bool_)


def _scale(path: str, array: np.ndarray) -> int:
    lowest, highest = array.min(), array.max()
    if not 0 <= lowest <= highest <= 255:
        raise BadImageError(
            f"{path} has values from {lowest} to {highest}. Pixels go from 0 to 255, or as floats "
            "from 0 to 1."
        )
    return 255 if array.dtype.kind in "bf" and highest <= 1 else 1
