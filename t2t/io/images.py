"""Picture files as arrays of bytes, [height, width, channels], and back."""

import contextlib
import io
import warnings
from collections.abc import Iterator

import numpy as np
from PIL import ExifTags, Image, ImageOps

from t2t.errors import UserError
from t2t.io import files

# A small file can claim any size. This is above the 108 megapixels of phones.
MAX_PIXELS = 120_000_000
# Pillow has others, of which some start programs.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP")
# Those that Pillow lacks are listed too, so that they are named when they are skipped.
EXTENSIONS = tuple(".avif .bmp .gif .heic .heif .jfif .jpeg .jpg .png .tif .tiff .webp".split())
_GREY_MODES = ("1", "L", "LA", "La", "I", "I;16", "I;16B", "I;16L", "F")
_MODES = {1: "L", 3: "RGB"}
_SIDEWAYS = (5, 6, 7, 8)  # EXIF orientations that exchange height and width.

Shape = tuple[int, int, int]
Source = files.PathLike | bytes


class BadImageError(UserError):
    """A file is no picture, is damaged, or is too large."""


def shape_of(source: Source) -> Shape:
    """Reads only the header. The shape is that of the upright picture, with 1 or 3 channels."""
    with opened(source) as image:
        width, height = image.size[::-1] if _is_sideways(image) else image.size
        return height, width, 1 if image.mode in _GREY_MODES else 3


def read(source: Source, size: tuple[int, int] | None = None, channels: int = 3) -> np.ndarray:
    """Returns the picture upright, on white, and scaled and cropped in the middle to `size`."""
    with opened(source) as image:
        if size:  # A JPEG decodes faster at a fraction of its size.
            image.draft(None, (2 * max(size),) * 2)
        return fitted(ImageOps.exif_transpose(image), size, channels)


def fitted(image: Image.Image, size: tuple[int, int] | None, channels: int) -> np.ndarray:
    """Returns the pixels on white, and scaled and cropped in the middle to `size`."""
    if channels not in _MODES:
        raise UserError(f"Picture files are read with 1 or 3 channels, not {channels}.")
    image = _opaque(image).convert(_MODES[channels])
    if size and image.size != size[::-1]:
        image = ImageOps.fit(image, size[::-1], Image.Resampling.LANCZOS)
    return np.asarray(image).reshape(image.height, image.width, channels)


def from_pixels(pixels: np.ndarray) -> Image.Image:
    """Takes values from 0 to 255, in one to four channels."""
    pixels = np.asarray(pixels).astype(np.uint8, copy=False)
    return Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)


def to_png(pixels: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    from_pixels(pixels).save(buffer, "PNG")
    return buffer.getvalue()


def write_png(path: files.PathLike, pixels: np.ndarray) -> None:
    with files.atomic_write(path) as file:
        file.write(to_png(pixels))


@contextlib.contextmanager
def opened(source: Source) -> Iterator[Image.Image]:
    """Whatever fails within the block is reported as a fault of the file."""
    name = "The picture" if isinstance(source, bytes) else str(source)
    too_large = f"{name} has more than {MAX_PIXELS:,} pixels."
    file = io.BytesIO(source) if isinstance(source, bytes) else files.open_binary(source)
    try:
        # Pillow warns of sizes that are allowed here, and of metadata that it skips.
        with file, warnings.catch_warnings(action="ignore"):
            image = Image.open(file, formats=_FORMATS)
            if image.width * image.height > MAX_PIXELS:
                raise BadImageError(too_large)
            yield image
    except UserError:
        raise
    except Image.DecompressionBombError as error:
        raise BadImageError(too_large) from error
    except Image.UnidentifiedImageError as error:
        raise BadImageError(f"{name} is not a PNG, JPEG, BMP, GIF, TIFF or WebP file.") from error
    except Exception as error:  # Each of Pillow's decoders fails in its own way.
        raise BadImageError(f"{name} is damaged: {error}.") from error


def _is_sideways(image: Image.Image) -> bool:
    # Pillow has already turned a TIFF's size.
    return image.format != "TIFF" and image.getexif().get(ExifTags.Base.Orientation) in _SIDEWAYS


def _opaque(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # Pillow would clip 16 bits, not scale them.
        return Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    if not image.has_transparency_data:
        return image
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
