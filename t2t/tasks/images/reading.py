"""Reads an image in any of the forms that the Python interface takes."""

import os

import numpy as np

from t2t.errors import UserError
from t2t.io import files, images
from t2t.io.pixel_ranges import PixelRange

# A path, the bytes of a file, or values from 0 to 255 as [height, width] or with channels.
Image = str | os.PathLike[str] | bytes | np.ndarray


def read_image(
    image: Image, shape: tuple[int, ...], pixel_range: PixelRange | None = None
) -> np.ndarray:
    """Returns it as datagen would have stored it in that shape.

    With a `pixel_range`, an array of any type but uint8 is on the scale of the data.
    """
    height, width, channels = shape
    if not isinstance(image, str | os.PathLike | bytes):
        array = np.asarray(image)
        has_shape = array.size and array.ndim in (2, 3) and array.shape[2:] <= (4,)
        if has_shape and pixel_range and array.dtype.kind in "iuf" and array.dtype != np.uint8:
            array = np.asarray(images.from_values(np.atleast_3d(array), pixel_range, "The array"))
        if not (has_shape and array.dtype.kind in "iu" and 0 <= array.min() <= array.max() <= 255):
            raise UserError(
                "An image's array must hold integers from 0 to 255, as [height, width, "
                f"channels]. This one is {array.dtype}, {list(array.shape)}."
            )
        image = images.to_png(array)
    source = image if isinstance(image, bytes) else files.user_path(image)
    return images.read(source, (height, width), channels, pixel_range)
