import io
import struct
import zlib

import imagecodecs
import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from t2t.io import images

# Four blocks of colour, so that any turn or mirror image differs.
UPRIGHT = np.kron(
    np.array([[[250, 0, 0], [0, 250, 0]], [[0, 0, 250], [250, 250, 0]]]), np.ones((16, 24, 1))
).astype("uint8")


def saved(image, kind="PNG", **options):
    buffer = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(
        buffer, kind, **options
    )
    return buffer.getvalue()


def claiming(side):
    """A small PNG whose header gives it this size."""
    png = saved(np.zeros((1, 1), "uint8"))
    header = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
    return png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]


def assert_alike(found, expected):
    assert found.shape == expected.shape and found.dtype == np.uint8
    assert np.abs(found.astype(int) - expected).mean() < 8


@pytest.mark.parametrize(
    ("kind", "mode"),
    [
        ("PNG", "RGBA"),
        ("PNG", "P"),
        ("JPEG", "RGB"),
        ("JPEG", "CMYK"),
        ("BMP", "RGB"),
        ("GIF", "P"),
        ("TIFF", "RGB"),
        ("WEBP", "RGB"),
        ("AVIF", "RGB"),
    ],
)
def test_formats_and_modes_give_the_same_image(kind, mode):
    assert_alike(images.read(saved(Image.fromarray(UPRIGHT).convert(mode), kind)), UPRIGHT)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "AVIF"])
@pytest.mark.parametrize(("orientation", "turns"), [(1, 0), (3, 2), (6, 1), (8, 3)])
def test_an_image_is_turned_upright(kind, orientation, turns):
    exif = Image.Exif()
    exif[0x0112] = orientation
    content = saved(np.rot90(UPRIGHT, turns), kind, exif=exif)
    assert images.shape_of(content) == UPRIGHT.shape
    assert_alike(images.read(content), UPRIGHT)


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_16_bits_are_turned_as_8_are(kind, orientation):
    exif, grey = Image.Exif(), np.arange(12, dtype="uint8").reshape(3, 4)
    exif[0x0112] = orientation
    expected = images.read(saved(grey, "PNG", exif=exif), channels=1)
    content = saved(grey.astype("uint16") * 257, kind, exif=exif)
    assert images.shape_of(content) == expected.shape
    np.testing.assert_array_equal(images.read(content, channels=1), expected)


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_16_bit_pngs_are_read_and_written_without_the_tiff_extra(channels, monkeypatch):
    values = np.random.default_rng(0).integers(0, 65536, (5, 7, channels), "uint16")
    content = bytes(imagecodecs.png_encode(values.squeeze()))
    monkeypatch.setattr(images, "import_extra", None)
    np.testing.assert_array_equal(images.deep_values(content), values, strict=True)
    written = imagecodecs.png_decode(images.to_deep_png(values))
    np.testing.assert_array_equal(written, values.squeeze())


@pytest.mark.parametrize("channels", [1, 3])
def test_the_transparent_colour_of_a_16_bit_png_becomes_alpha(channels):
    values = np.array([300, 301], "uint16").reshape(1, 2, 1).repeat(channels, 2)
    content, chunk = images.to_deep_png(values), io.BytesIO()
    PngImagePlugin.putchunk(chunk, b"tRNS", (300).to_bytes(2) * channels)
    found = images.deep_values(content[:33] + chunk.getvalue() + content[33:])
    np.testing.assert_array_equal(found, np.dstack([values, [[0, 65535]]]))
    assert found.dtype == np.uint16


def test_floats_without_a_range_go_to_1_or_to_255():
    for values in ([0, 0.2, 1, np.nan], [0, 51, 255, -3e38]):
        content = saved(np.array([values], "float32"), "TIFF")
        assert images.read(content, channels=1).ravel().tolist() == [0, 51, 255, 0]
    with pytest.raises(images.BadImageError, match="far outside"):
        images.read(saved(np.full((2, 2), 4000, "float32"), "TIFF"))


def test_grey_of_8_or_16_bits_is_one_image():
    grey = np.arange(256, dtype="uint8").reshape(16, 16)
    for content in (saved(grey), saved(grey.astype("uint16") * 257)):
        assert images.shape_of(content) == (16, 16, 1)
        np.testing.assert_array_equal(images.read(content), np.dstack([grey] * 3))


def test_what_is_transparent_becomes_white():
    rgba = np.array([[[0, 0, 0, 0], [0, 0, 0, 255], [0, 0, 0, 128]]], "uint8")
    for mode in ("RGBA", "LA"):
        content = saved(Image.fromarray(rgba).convert(mode))
        assert images.read(content, channels=1).ravel().tolist() == [255, 0, 127]


def test_another_size_is_scaled_and_cropped_in_the_middle():
    framed = np.pad(UPRIGHT.repeat(4, 0).repeat(4, 1), [(0, 0), (50, 50), (0, 0)])
    for kind in ("PNG", "JPEG"):
        assert_alike(images.read(saved(framed, kind), (32, 48)), UPRIGHT)


@pytest.mark.parametrize(
    ("content", "fault"),
    [
        (b"", "is not a PNG"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "is not a PNG"),
        (saved(UPRIGHT, "JPEG")[:-60], "is damaged"),
        (saved(UPRIGHT)[:-60], "is damaged"),
        (claiming(11_000), "more than 120,000,000 pixels"),
        (claiming(100_000), "more than 120,000,000 pixels"),
    ],
)
def test_a_bad_file_is_named(content, fault, tmp_path):
    (tmp_path / "bad.png").write_bytes(content)
    with pytest.raises(images.BadImageError, match=f"bad.png .*{fault}"):
        images.read(tmp_path / "bad.png")


@pytest.mark.parametrize("channels", [1, 3])
def test_a_written_png_reads_back(channels, tmp_path):
    images.write_png(tmp_path / "a.png", UPRIGHT[..., :channels].astype("int32"))
    np.testing.assert_array_equal(
        images.read(tmp_path / "a.png", channels=channels), UPRIGHT[..., :channels]
    )
