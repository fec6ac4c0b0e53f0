"""Many images as one."""

import math

import numpy as np

_GAP = 2


def contact_sheet(images: np.ndarray, columns: int = 0) -> np.ndarray:
    """Lays [count, height, width, channels] out in rows, on white. By default it is near square."""
    count, height, width, channels = images.shape
    columns = min(columns, count) or math.ceil(math.sqrt(count))
    rows = math.ceil(count / columns)
    margins = [(0, rows * columns - count), (_GAP, 0), (_GAP, 0), (0, 0)]
    cells = np.pad(images.astype(np.uint8), margins, constant_values=255)
    grid = cells.reshape(rows, columns, height + _GAP, width + _GAP, channels).swapaxes(1, 2)
    sheet = grid.reshape(rows * (height + _GAP), columns * (width + _GAP), channels)
    return np.pad(sheet, [(0, _GAP), (0, _GAP), (0, 0)], constant_values=255)
