"""Image files as arrays of bytes, [height, width, channels], and back."""

import contextlib
import io
import struct
import warnings
import zlib
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps, PngImagePlugin

from t2t.errors import UserError, import_extra
from t2t.io import files, pixel_ranges
from t2t.io.pixel_ranges import PixelRange

# A small file can claim any size. This is above the 108 megapixels of phones.
MAX_PIXELS = 120_000_000
# Pillow reads other formats too, but starts programs for some of them.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "AVIF")
# HEIC, which Pillow cannot read, is listed so that such files are reported when they are skipped.
EXTENSIONS = (
    ".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jpeg", ".jpg", ".png", ".tif", ".tiff",
    ".webp",
)  # fmt: skip
HIDDEN_PREFIXES = (".", "__MACOSX", "@eaDir", "$RECYCLE.BIN")
_GREY_MODES = ("1", "L", "LA", "La", "I", "I;16", "I;16B", "I;16L", "F")
_MODES = {1: "L", 3: "RGB"}
_SIDEWAYS = (5, 6, 7, 8)  # EXIF orientations that exchange height and width.
_PNG = b"\x89PNG\r\n\x1a\n"
_PNG_DEPTH_OFFSET = 24
_PNG_COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}  # By the number of channels.
_TIFFS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_GREY_OR_RGB = (0, 1, 2)  # TIFF's photometric interpretations.

# Ends a PNG that is followed by its image's values as float32, which no PNG can hold.
FLOATS_MARK = b"t2t-float32"

Shape = tuple[int, int, int]
Source = files.PathLike | bytes


class BadImageError(UserError):
    """A file is no image, is damaged, or is too large."""


def is_named_as_image(path: str) -> bool:
    return path.lower().endswith(EXTENSIONS)


def images_at(source: str) -> list[str]:
    """Returns the image itself, or those in and below a folder, sorted."""
    if not files.is_dir(source):
        return [source]
    if found := list(filter(is_named_as_image, visible_files(source))):
        return found
    raise UserError(f"{source} holds no images, such as files that end in .png or .jpg.")


def visible_files(folder: str) -> list[str]:
    """Returns the files in and below a folder, except those that operating systems leave there."""

    def is_visible(path: str) -> bool:
        return not any(part.startswith(HIDDEN_PREFIXES) for part in path[len(folder) :].split("/"))

    return list(filter(is_visible, files.walk(folder)))


def shape_of(source: Source) -> Shape:
    """Reads only the header. The shape is that of the upright image, with 1 or 3 channels."""
    with _reporting_damage(source) as file:
        if (page := _deep_tiff_page(file, source)) is not None:
            size = page.imagelength, page.imagewidth
            height, width = size[::-1] if _tiff_orientation(page) in _SIDEWAYS else size
            return height, width, 1 if page.samplesperpixel < 3 else 3
        image = _open(file, source)
        width, height = image.size[::-1] if _is_sideways(image) else image.size
        return height, width, 1 if image.mode in _GREY_MODES else 3


def read(
    source: Source,
    size: tuple[int, int] | None = None,
    channels: int = 3,
    pixel_range: PixelRange | None = None,
) -> np.ndarray:
    """Returns the image upright, on white, and scaled and cropped in the middle to `size`.

    `pixel_range` applies if it has more than 8 bits.
    """
    with _reporting_damage(source) as file:
        if (values := _deep_values(file, source)) is not None:
            return fitted(from_values(values, pixel_range, _name(source)), size, channels)
        image = _open(file, source)
        if size:  # A JPEG decodes faster at a fraction of its size.
            image.draft(None, (2 * max(size),) * 2)
        return fitted(ImageOps.exif_transpose(image), size, channels)


def deep_values(source: Source) -> np.ndarray | None:
    """Returns the upright [height, width, channels] of an image of more than 8 bits, else None."""
    with _reporting_damage(source) as file:
        return _deep_values(file, source)


def extent(source: Source) -> pixel_ranges.Extent | None:
    """Returns None for an image of at most 8 bits, of which it reads only the header."""
    values = deep_values(source)
    return None if values is None else pixel_ranges.extent(values)


def from_values(values: np.ndarray, pixel_range: PixelRange | None, name: str) -> Image.Image:
    """Scales what `deep_values` returns to 8 bits. `name` stands for the image in errors."""
    expected = pixel_range or pixel_ranges.default(values)
    if not pixel_ranges.fits(values, expected):
        raise BadImageError(
            f"{name} has most of its values far outside the range of the training data, "
            f"{expected[0]:g} to {expected[1]:g}. Save it on that scale, or with 8 bits."
        )
    return from_pixels(pixel_ranges.to_bytes(values, pixel_range))


def fitted(image: Image.Image, size: tuple[int, int] | None, channels: int) -> np.ndarray:
    """Returns the pixels on white, and scaled and cropped in the middle to `size`."""
    if channels not in _MODES:
        raise UserError(f"Image files are read with 1 or 3 channels, not {channels}.")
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


def to_deep_png(values: np.ndarray) -> bytes:
    """Encodes `deep_values` without loss, for an export, which knows the range to scale from."""
    if values.dtype == np.uint16:  # Pillow writes no 16-bit colours.
        height, width, channels = values.shape
        header = struct.pack(">IIBB3x", width, height, 16, _PNG_COLOUR_TYPES[channels])
        rows = b"".join(b"\0" + row.tobytes() for row in values.astype(">u2"))  # 0 is no filter.
        (buffer := io.BytesIO()).write(_PNG)
        for name, content in [(b"IHDR", header), (b"IDAT", zlib.compress(rows)), (b"IEND", b"")]:
            PngImagePlugin.putchunk(buffer, name, content)
        return buffer.getvalue()
    floats = pixel_ranges.colours(values).astype("<f4").tobytes()
    return to_png(pixel_ranges.to_bytes(values, None)) + floats + FLOATS_MARK


def write_png(path: files.PathLike, pixels: np.ndarray) -> None:
    with files.atomic_write(path) as file:
        file.write(to_png(pixels))


@contextlib.contextmanager
def opened(source: Source) -> Iterator[Image.Image]:
    """Yields the image. An exception within the block is reported as damage to the file."""
    with _reporting_damage(source) as file:
        yield _open(file, source)


@contextlib.contextmanager
def _reporting_damage(source: Source) -> Iterator[IO[bytes]]:
    name = _name(source)
    file = io.BytesIO(source) if isinstance(source, bytes) else files.open_binary(source)
    try:
        # Pillow warns of sizes that are allowed here, and of metadata that it skips.
        with file, warnings.catch_warnings(action="ignore"):
            yield file if file.seekable() else io.BytesIO(file.read())
    except UserError:
        raise
    except Image.DecompressionBombError as error:
        raise _too_large(source) from error
    except Image.UnidentifiedImageError as error:
        raise BadImageError(
            f"{name} is not a PNG, JPEG, BMP, GIF, TIFF, WebP or AVIF file."
        ) from error
    except Exception as error:  # Each decoder fails in its own way.
        raise BadImageError(f"{name} is damaged: {error}.") from error


def _name(source: Source) -> str:
    return "The image" if isinstance(source, bytes) else str(source)


def _too_large(source: Source) -> BadImageError:
    return BadImageError(f"{_name(source)} has more than {MAX_PIXELS:,} pixels.")


def _open(file: IO[bytes], source: Source) -> ImageFile.ImageFile:
    file.seek(0)
    image = Image.open(file, formats=_FORMATS)
    if image.width * image.height > MAX_PIXELS:
        raise _too_large(source)
    if (image.format, image.mode) == ("PNG", "L") and "transparency" in image.info:
        # Pillow scales greys of 2 and 4 bits to bytes, but not the one that is transparent.
        file.seek(_PNG_DEPTH_OFFSET)
        if image.info["transparency"] <= (top := 2 ** file.read(1)[0] - 1):
            image.info["transparency"] *= 255 // top
    return image


def _deep_values(file: IO[bytes], source: Source) -> np.ndarray | None:
    """Pillow alone would keep only the high byte of 16-bit colours, and reads few float TIFFs."""
    if (page := _deep_tiff_page(file, source)) is not None:
        # From [samples, depth, height, width, samples], in which one axis of samples has length 1.
        values = np.concatenate(list(page.asarray(squeeze=False)[:, 0]), axis=2)
        has_alpha = any(page.extrasamples)  # 0 stands for a band without a meaning.
        values = values if has_alpha else pixel_ranges.colours(values)
        return _upright(values, _tiff_orientation(page))
    image = _open(file, source)
    if image.mode.startswith(("I", "F")) and not image.has_transparency_data:
        values = np.asarray(ImageOps.exif_transpose(image))[..., None]
        return values.astype(values.dtype.newbyteorder("="), copy=False)
    file.seek(_PNG_DEPTH_OFFSET)
    if image.format != "PNG" or file.read(1) != b"\x10":
        return None
    return _upright(_png_values(file, source), image.getexif().get(ExifTags.Base.Orientation))


def _png_values(file: IO[bytes], source: Source) -> np.ndarray:
    """Returns all 16 bits of a PNG. Pillow gives the low bytes if told that they come first."""

    def decoded(raw_mode: str) -> np.ndarray:
        image = _open(file, source)
        image.tile = [image.tile[0]._replace(args=raw_mode)]
        return np.atleast_3d(np.asarray(image)).astype(np.uint16)

    image = _open(file, source)
    raw_mode = str(image.tile[0].args)
    if raw_mode == "I;16B":
        values = decoded(raw_mode)
    elif raw_mode == "LA;16B":  # Its four bytes are read as four channels.
        channels = decoded("RGBA")
        values = channels[..., ::2] << 8 | channels[..., 1::2]
    else:
        values = decoded(raw_mode) << 8 | decoded(raw_mode.replace("16B", "16L"))
    if (transparent := image.info.get("transparency")) is None:
        return values
    return np.dstack([values, (values != transparent).any(axis=2) * np.uint16(65535)])


def _deep_tiff_page(file: IO[bytes], source: Source) -> Any:
    """Returns None unless the file is a TIFF of more than 8 bits that Pillow would misread."""
    file.seek(0)
    if file.read(4) not in _TIFFS:
        return None
    with contextlib.suppress(Image.UnidentifiedImageError):
        tags: Any = _open(file, source).tag_v2  # type: ignore[attr-defined]
        bits = max(tags.get(ExifTags.Base.BitsPerSample, [1]))
        is_uint32 = (bits, max(tags.get(ExifTags.Base.SampleFormat, [1]))) == (32, 1)
        if bits <= 8 or (tags.get(ExifTags.Base.SamplesPerPixel, 1) == 1 and not is_uint32):
            return None
    file.seek(0)
    page = import_extra("tifffile", "tiff").TiffFile(file, name="image.tif").pages.first
    if page.dtype is None or page.dtype.itemsize == 1 or page.photometric not in _GREY_OR_RGB:
        return None
    if page.imagedepth * page.imagelength * page.imagewidth > MAX_PIXELS:
        raise _too_large(source)
    bands = page.samplesperpixel - any(page.extrasamples)
    if page.dtype.kind not in "iuf" or not (bands in (1, 3) or (bands, page.photometric) == (4, 2)):
        raise BadImageError(
            f"{_name(source)} has {bands} bands of {page.dtype}. Give grey or RGB images."
        )
    return page


def _tiff_orientation(page: Any) -> int:
    return int(page.tags.valueof("Orientation", 1))


def _upright(values: np.ndarray, orientation: int | None) -> np.ndarray:
    if orientation in _SIDEWAYS:
        values = values.swapaxes(0, 1)
    rows, columns = (-1 if orientation in some else 1 for some in ((3, 4, 7, 8), (2, 3, 6, 7)))
    return values[::rows, ::columns]


def _is_sideways(image: Image.Image) -> bool:
    # Pillow has already turned a TIFF's size.
    return image.format != "TIFF" and image.getexif().get(ExifTags.Base.Orientation) in _SIDEWAYS


def _opaque(image: Image.Image) -> Image.Image:
    if not image.has_transparency_data:
        return image
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
