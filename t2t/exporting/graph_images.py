"""Reads a PNG or a JPEG inside a graph, as `io.images.read` does outside one."""

import functools

import tensorflow as tf

from t2t.io.images import FLOATS_MARK
from t2t.io.pixel_ranges import NO_DATA, PixelRange
from t2t.tensors import Tensor

MAX_PIXELS = 50_000_000  # A server reads several at once. Phones save up to 48 million.

_PNG, _JPEG = b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff"
_JPEG_EXIF, _PNG_EXIF, _XMP_ORIENTATION = b"Exif\0\0", b"eXIf", b"tiff:Orientation"
_EXIF_REACH = 2**17  # How far into a JPEG its EXIF block is looked for.
_PNG_ALPHA, _PNG_COLOUR = 4, 2  # Bits of the colour type.
_ORIENTATION_TAG = 0x0112
_LUMA = [0.299, 0.587, 0.114]


def read(
    content: Tensor, shape: tuple[int, int, int], pixel_range: PixelRange | None = None
) -> Tensor:
    """Returns uint8 of `shape`: upright, on white, and scaled and cropped in the middle."""
    is_png, is_jpeg = (tf.strings.substr(content, 0, len(mark)) == mark for mark in (_PNG, _JPEG))
    content = _only_if(is_png | is_jpeg, content, "The image is neither a PNG nor a JPEG.")
    image = tf.cond(
        is_png, lambda: _png(content, pixel_range), lambda: _jpeg(content, 2 * max(shape[:2]))
    )
    fitted = _fitted(image, *shape[:2])
    if shape[2] == 1:
        fitted = tf.reduce_sum(fitted * _LUMA, axis=2, keepdims=True)
    return tf.ensure_shape(tf.saturate_cast(tf.round(fitted), tf.uint8), shape)


def _png(content: Tensor, pixel_range: PixelRange | None) -> Tensor:
    header = tf.strings.substr(content + bytes(26), 16, 10)
    size = tf.io.decode_raw(tf.strings.substr(header, 0, 8), tf.int32, little_endian=False)
    depth, colour_type = tf.unstack(tf.io.decode_raw(header, tf.uint8)[8:], 2)
    content = _within_limit(content, size)
    image = tf.io.decode_png(content, 4)
    colours, alpha = image[..., :3], image[..., 3:]
    if pixel_range:
        colours = _deep_colours(content, colours, depth, colour_type, pixel_range)

    def on_white() -> Tensor:
        ink = tf.cast(255 - colours, tf.uint16) * tf.cast(alpha, tf.uint16)
        return 255 - tf.cast((ink + 127) // 255, tf.uint8)

    # The alpha that TensorFlow adds to an opaque PNG of under 8 bits is nearly 0.
    has_key = _after(_before(content, b"IDAT"), b"tRNS", 1) != b""
    is_transparent = (has_key | (colour_type >= _PNG_ALPHA)) & (tf.reduce_min(alpha) < 255)
    image = tf.cond(is_transparent, on_white, lambda: colours)
    return _upright(image, content, _PNG_EXIF)


def _deep_colours(
    content: Tensor, colours: Tensor, depth: Tensor, colour_type: Tensor, pixel_range: PixelRange
) -> Tensor:
    """Scales 16 bits, or the floats of `images.to_deep_png`. Other PNGs keep their `colours`."""
    end = tf.strings.length(content) - len(FLOATS_MARK)
    has_floats = tf.strings.substr(content, end, len(FLOATS_MARK)) == FLOATS_MARK

    def of_floats() -> Tensor:
        channels = tf.where(tf.bitwise.bitwise_and(colour_type, _PNG_COLOUR) > 0, 3, 1)
        shape = tf.concat([tf.shape(colours)[:2], [channels]], 0)
        length = 4 * tf.reduce_prod(shape)
        values = tf.io.decode_raw(tf.strings.substr(content, end - length, length), tf.float32)
        return tf.broadcast_to(_scaled(tf.reshape(values, shape), pixel_range), tf.shape(colours))

    def of_16_bits() -> Tensor:
        return _scaled(tf.io.decode_png(content, 3, tf.uint16), pixel_range)

    found = tf.case([(has_floats, of_floats), (depth == 16, of_16_bits)], lambda: colours)
    return tf.ensure_shape(found, [None, None, 3])


def _scaled(values: Tensor, pixel_range: PixelRange) -> Tensor:
    """As `pixel_ranges.fits` and `to_bytes`."""
    low, high = pixel_range
    values = tf.cast(values, tf.float64)
    values = tf.where(tf.abs(values) < NO_DATA, values - low, tf.zeros([], tf.float64))
    values *= 255 / (high - low)
    far_share = tf.reduce_mean(tf.cast((values < -255) | (values > 510), tf.float32))
    message = (
        "The image has most of its values far outside the range of the training data, "
        f"{low:g} to {high:g}."
    )
    return _only_if(far_share <= 0.5, tf.saturate_cast(tf.round(values), tf.uint8), message)


def _jpeg(content: Tensor, min_side: int) -> Tensor:
    """A large one decodes faster at a half, a quarter or an eighth of its size."""
    size = tf.io.extract_jpeg_shape(content)[:2]
    content = _within_limit(content, size)
    decode = functools.partial(tf.io.decode_jpeg, content, 3, dct_method="INTEGER_ACCURATE")
    halvings = tf.math.count_nonzero(tf.reduce_min(size) // min_side >= [2, 4, 8], dtype="int32")
    image = tf.switch_case(halvings, [functools.partial(decode, ratio=2**n) for n in range(4)])
    return _upright(image, tf.strings.substr(content, 0, _EXIF_REACH), _JPEG_EXIF)


def _upright(image: Tensor, content: Tensor, exif_mark: bytes) -> Tensor:
    """Follows EXIF's orientation, or else XMP's."""
    # EXIF starts with its byte order, which keeps a mark from matching compressed pixels.
    big, little = (_after(content, exif_mark + order, 2**16) for order in (b"MM", b"II"))
    of_exif = _orientation(tf.where(big != b"", b"MM" + big, b"II" + little))
    digit = _after(content, _XMP_ORIENTATION + b'="', 1)
    digit = tf.where(digit != b"", digit, _after(content, _XMP_ORIENTATION + b">", 1))
    of_xmp = tf.argmax(digit == [b"%d" % n for n in range(9)], output_type=tf.int32)
    orientation = tf.where(of_exif > 0, of_exif, of_xmp)

    image = tf.cond(orientation > 4, lambda: tf.transpose(image, [1, 0, 2]), lambda: image)
    flips = tf.stack([_among(orientation, [3, 4, 7, 8]), _among(orientation, [2, 3, 6, 7])])
    return tf.reverse(image, tf.where(flips)[:, 0])


def _before(content: Tensor, mark: bytes) -> Tensor:
    return tf.strings.split(content, mark, maxsplit=1)[0]


def _after(content: Tensor, mark: bytes, length: int) -> Tensor:
    """Returns what follows the first `mark`, which is empty if there is none."""
    start = tf.strings.length(_before(content, mark)) + len(mark)
    return tf.strings.substr(content, tf.minimum(start, tf.strings.length(content)), length)


def _orientation(block: Tensor) -> Tensor:
    """Returns the number from 1 to 8 in an EXIF block, or 0 where there is none."""
    values = tf.cast(tf.io.decode_raw(block, tf.uint8, fixed_length=2**16 + 1), tf.int32)
    is_little_endian = values[0] == ord("I")

    def short(offsets: Tensor) -> Tensor:
        first, second = (tf.gather(values, tf.minimum(offsets + n, 2**16)) for n in (0, 1))
        return tf.where(is_little_endian, first + 256 * second, 256 * first + second)

    directory = short(tf.where(is_little_endian, 4, 6))  # The low half of a 32-bit offset.
    entries = directory + 2 + 12 * tf.range(short(directory))
    found = tf.where(short(entries) == _ORIENTATION_TAG, short(entries + 8), 0)
    return tf.reduce_max(tf.concat([[0], tf.where(found <= 8, found, 0)], 0))


def _fitted(image: Tensor, height: int, width: int) -> Tensor:
    have, want = tf.cast(tf.shape(image)[:2], tf.float32), tf.constant([height, width], "float32")
    scale = tf.reduce_max(want / have)
    return tf.raw_ops.ScaleAndTranslate(
        images=image[None],
        size=[height, width],
        scale=[scale, scale],
        translation=(want - scale * have) / 2,
        kernel_type="lanczos3",
    )[0]


def _within_limit(content: Tensor, size: Tensor) -> Tensor:
    is_small = tf.reduce_prod(tf.cast(tf.abs(size), tf.int64)) <= MAX_PIXELS
    return _only_if(is_small, content, f"The image has more than {MAX_PIXELS:,} pixels.")


def _only_if(holds: Tensor, value: Tensor, message: str) -> Tensor:
    """Nothing that uses the result starts before the check."""
    with tf.control_dependencies([tf.raw_ops.Assert(condition=holds, data=[message])]):
        return tf.identity(value)


def _among(value: Tensor, choices: list[int]) -> Tensor:
    return tf.reduce_any(value == tf.constant(choices))
