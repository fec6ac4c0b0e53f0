"""Image files as pixel values."""

import math
import os
import tempfile
from collections.abc import Sequence
from typing import Any

import numpy as np

from t2t.errors import UserError
from t2t.text.text_encoder import TextEncoder


class ImageEncoder(TextEncoder):
    """Its "text" is the path of an image. `height` and `width` are those of the stored ones.

    `pixel_range` holds the values that become 0 and 255 in an image of more than 8 bits.
    """

    def __init__(
        self,
        num_reserved_ids: int = 0,
        height: int | None = None,
        width: int | None = None,
        channels: int = 3,
        pixel_range: Sequence[float] | None = None,
    ) -> None:
        if num_reserved_ids:
            raise UserError("An ImageEncoder reserves no ids.")
        super().__init__(num_reserved_ids=0)
        self.height, self.width, self.channels = height, width, channels
        self.pixel_range = (float(pixel_range[0]), float(pixel_range[1])) if pixel_range else None

    @property
    def vocab_size(self) -> int:
        return 256

    def encode(self, s: Any) -> Any:
        """Reads a path, or a file's bytes, as datagen would: uint8, [height, width, channels]."""
        from t2t.io import images

        size = (self.height, self.width) if self.height and self.width else None
        return images.read(s, size, self.channels, self.pixel_range)

    def decode(self, ids: Any, strip_extraneous: bool = False) -> str:
        """Writes a temporary PNG, and returns its path. Flat values of another size are square."""
        from t2t.io import images

        pixels = np.asarray(ids)
        if pixels.ndim != 3:
            side = math.isqrt(pixels.size // self.channels)
            shapes = [(self.height or 0, self.width or 0), (side, side)]
            size = next((s for s in shapes if math.prod(s) * self.channels == pixels.size), None)
            if size is None:
                raise UserError(f"{pixels.size} values fit no image of {self.channels} channels.")
            pixels = pixels.reshape(*size, self.channels)
        descriptor, path = tempfile.mkstemp("_decode.png")
        with os.fdopen(descriptor, "wb") as file:
            file.write(images.to_png(pixels))
        return path

    def decode_list(self, ids: Any) -> list[str]:
        return [self.decode(ids)]
