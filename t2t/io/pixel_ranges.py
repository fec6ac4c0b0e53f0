"""Scales images of more than 8 bits to bytes, with one scale for a whole data set."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from t2t.errors import UserError

# The values that become 0 and 255.
PixelRange = tuple[float, float]

NO_DATA = 1e30  # Rasters mark missing values with NaN, or with the largest float of either sign.

_FLOAT_RANGES = ((0, 1), (-1, 1))
_INTEGER_RANGES = tuple((0, 2**bits - 1) for bits in range(8, 33))


class Extent(NamedTuple):
    """The minimum and the maximum of one image."""

    low: float
    high: float
    is_float: bool


def colours(values: np.ndarray) -> np.ndarray:
    """Leaves out the alpha of [height, width, 1 to 4 channels]."""
    return values[..., : 1 if values.shape[2] < 3 else 3]


def extent(values: np.ndarray) -> Extent:
    """Returns the range of the visible pixels. If there are none, `low` is above `high`."""
    shown = colours(values)
    if values.shape[2] in (2, 4):
        shown = shown[values[..., -1] > 0]
    if is_float := values.dtype.kind == "f":
        shown = shown[np.abs(shown) < np.float32(NO_DATA)]
    low, high = (shown.min(), shown.max()) if shown.size else (np.inf, -np.inf)
    return Extent(float(low), float(high), is_float)


def choose(found: Iterable[Extent | None]) -> PixelRange | None:
    """Takes a usual range, such as 12 bits, if the values fill half of it, and else their own.

    None stands for an image of 8 bits. Beside those, the usual range keeps the brightness alike.
    """
    distinct = set(found)
    if not (extents := [one for one in distinct if one and one.low <= one.high]):
        return None
    low, high = min(one.low for one in extents), max(one.high for one in extents)
    of_floats = [one.high for one in extents if one.is_float]
    if 0 < max(of_floats, default=0) <= 1 < high:
        raise UserError(
            f"Some images hold floats of at most 1, and others hold integers of up to {high:g}. "
            "No one scale suits both. Save them all in the same way."
        )
    usual = _FLOAT_RANGES * bool(of_floats) + _INTEGER_RANGES
    for minimum, maximum in usual:
        if minimum <= low and high <= maximum:
            if None in distinct or low == high or 2 * (high - low) >= maximum - minimum:
                return float(minimum), float(maximum)
            break
    return low, high if high > low else low + 1


def default(values: np.ndarray) -> PixelRange:
    """Returns the range for a model whose data had none: 16 bits, or what the values fit."""
    if values.dtype == np.uint16:
        return 0, 65535
    _, high, is_float = extent(values)
    if is_float:
        return (0, 1) if high <= 1 else (0, 255)
    return (0, 255) if high <= 255 else (0, 65535)


def fits(values: np.ndarray, pixel_range: PixelRange) -> bool:
    """False if most values lie further outside the range than it is wide."""
    low, high = pixel_range
    shown = colours(values).astype(np.float32)
    is_far = (shown < 2 * low - high) | (shown > 2 * high - low)
    return bool(np.mean(is_far & (np.abs(shown) < NO_DATA)) <= 0.5)


def to_bytes(values: np.ndarray, pixel_range: PixelRange | None) -> np.ndarray:
    """Values outside the range are clipped, and missing ones become 0. Alpha keeps its meaning."""
    is_float = values.dtype.kind == "f"
    low, high = pixel_range or default(values)
    scaled = colours(values).astype(np.float64)
    scaled[~(np.abs(scaled) < NO_DATA)] = low
    scaled -= low
    if pixel_range or high == 1:
        scaled *= 255 / (high - low)
        np.rint(scaled, out=scaled)
    else:  # Models whose data has no range were trained on values that were rounded down.
        scaled *= 256 / (high + 1)
    result = scaled.clip(0, 255, out=scaled).astype(np.uint8)
    if values.shape[2] not in (2, 4):
        return result
    alpha = np.nan_to_num(values[..., -1:] / (1 if is_float else np.iinfo(values.dtype).max))
    return np.dstack([result, np.rint(255 * alpha.clip(0, 1)).astype(np.uint8)])
