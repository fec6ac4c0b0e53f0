"""An export reads a file as the decoder does."""

import functools
import io
import struct
import zlib

import numpy as np
import pytest
import tensorflow as tf
from PIL import ExifTags, Image

from t2t.exporting import graph_images
from t2t.io import images
from tests.tasks.images.runs import image as smooth_image

COLOUR, GREY = (12, 16, 3), (9, 9, 1)


@functools.cache
def reader(shape):
    read = functools.partial(graph_images.read, shape=shape)
    return tf.function(read, [tf.TensorSpec([], tf.string)], autograph=False)


def saved(pixels, format, mode=None, **options):
    buffer, image = io.BytesIO(), Image.fromarray(pixels)
    (image.convert(mode) if mode else image).save(buffer, format, **options)
    return buffer.getvalue()


def largest_difference(content, shape=COLOUR):
    found = reader(shape)(tf.constant(content)).numpy().astype(int)
    return np.abs(found - images.read(content, shape[:2], shape[2])).max()


@pytest.mark.parametrize("format", ["PNG", "JPEG"])
def test_an_image_of_the_stored_size_is_read_exactly(format):
    noise = np.random.default_rng(0).integers(256, size=COLOUR, dtype="uint8")
    assert largest_difference(saved(noise, format)) == 0


@pytest.mark.parametrize(
    ("format", "mode", "size"),
    [
        ("PNG", "RGB", (5, 4)),
        ("PNG", "P", (40, 90)),
        ("PNG", "L", (50, 31)),
        ("JPEG", "RGB", (301, 403)),
        ("JPEG", "L", (70, 66)),
        ("JPEG", "CMYK", (30, 20)),
    ],
)
def test_others_differ_by_rounding(format, mode, size):
    content = saved(smooth_image(0, *size), format, mode)
    assert max(largest_difference(content, shape) for shape in (COLOUR, GREY)) <= 2


def test_alpha_and_16_bits():
    colours = smooth_image(0, 12, 16)
    assert (
        largest_difference(saved(np.dstack([colours, smooth_image(1, 12, 16)[..., 0]]), "PNG")) <= 1
    )
    assert largest_difference(saved(colours, "PNG", "P", transparency=110)) == 0
    assert largest_difference(saved(colours[..., 0].astype("uint16") * 257, "PNG")) == 0


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


@pytest.mark.parametrize("has_key", [False, True])
@pytest.mark.parametrize("has_palette", [False, True])
@pytest.mark.parametrize("depth", [1, 2, 4])
def test_pngs_of_under_8_bits(depth, has_palette, has_key):
    random = np.random.default_rng(0)
    header = struct.pack(">2I5B", 16, 12, depth, 3 * has_palette, 0, 0, 0)
    rows = b"".join(b"\0" + random.bytes(2 * depth) for _ in range(12))
    chunks = [
        chunk(b"IHDR", header),
        chunk(b"PLTE", random.bytes(3 * 2**depth)) * has_palette,
        chunk(b"tRNS", b"\0\1") * has_key,
        chunk(b"IDAT", zlib.compress(rows)),
        chunk(b"IEND", b""),
    ]
    assert largest_difference(b"\x89PNG\r\n\x1a\n" + b"".join(chunks)) == 0


def test_an_orientation_in_xmp_counts_too():
    xmp = b'<x:xmpmeta><rdf:Description tiff:Orientation="6"/></x:xmpmeta>'
    assert largest_difference(saved(smooth_image(0, 30, 40), "JPEG", xmp=xmp)) <= 2


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
@pytest.mark.parametrize("endian", "<>")
@pytest.mark.parametrize("orientation", range(10))
def test_a_photograph_is_turned_upright(orientation, endian, format):
    exif = Image.Exif()
    exif.endian = endian
    exif.update({ExifTags.Base.Make: "camera", ExifTags.Base.Orientation: orientation})
    assert largest_difference(saved(smooth_image(0, 30, 40), format, exif=exif)) <= 2


def test_bad_files_are_refused_before_they_are_decoded():
    png, jpeg = (saved(smooth_image(0), format) for format in ("PNG", "JPEG"))
    frame = jpeg.index(b"\xff\xc0") + 5
    for content, fault in [
        (b"", "neither a PNG nor a JPEG"),
        (saved(smooth_image(0), "GIF"), "neither a PNG nor a JPEG"),
        (png[:16] + struct.pack(">2I", 70_000, 70_000) + png[24:], "more than 50,000,000 pixels"),
        (jpeg[:frame] + struct.pack(">2H", 9000, 9000) + jpeg[frame + 4 :], "more than 50,000,000"),
        (png[:10], "PNG"),
        (png[:100], "PNG"),
        (jpeg[:100], "JPEG"),
    ]:
        with pytest.raises(tf.errors.InvalidArgumentError, match=fault):
            reader(COLOUR)(tf.constant(content))
