"""Reads a PNG or a JPEG inside a graph, as `io.images.read` does outside one."""

import functools

import tensorflow as tf

from t2t.tensors import Tensor

MAX_PIXELS = 50_000_000  # A server reads several at once. Phones save up to 48 million.

_PNG, _JPEG = b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff"
_EXIF = b"Exif\0\0"
_EXIF_REACH = 2**17  # How far into a JPEG its EXIF block is looked for.
_ORIENTATION_TAG = 0x0112
_LUMA = [0.299, 0.587, 0.114]


def read(content: Tensor, shape: tuple[int, int, int]) -> Tensor:
    """Returns uint8 of `shape`: upright, on white, and scaled and cropped in the middle."""
    is_png, is_jpeg = (tf.strings.substr(content, 0, len(mark)) == mark for mark in (_PNG, _JPEG))
    content = _only_if(is_png | is_jpeg, content, "The picture is neither a PNG nor a JPEG.")
    image = tf.cond(is_png, lambda: _png(content), lambda: _jpeg(content, 2 * max(shape[:2])))
    fitted = _fitted(image, *shape[:2])
    if shape[2] == 1:
        fitted = tf.reduce_sum(fitted * _LUMA, axis=2, keepdims=True)
    return tf.ensure_shape(tf.saturate_cast(tf.round(fitted), tf.uint8), shape)


def _png(content: Tensor) -> Tensor:
    header = tf.strings.substr(content + bytes(24), 16, 8)
    size = tf.io.decode_raw(header, tf.int32, little_endian=False)
    image = tf.io.decode_png(_within_limit(content, size), 4)

    def on_white() -> Tensor:
        ink = tf.cast(255 - image[..., :3], tf.uint16) * tf.cast(image[..., 3:], tf.uint16)
        return 255 - tf.cast((ink + 127) // 255, tf.uint8)

    return tf.cond(tf.reduce_min(image[..., 3]) < 255, on_white, lambda: image[..., :3])


def _jpeg(content: Tensor, least_side: int) -> Tensor:
    """A large one decodes faster at a half, a quarter or an eighth of its size."""
    size = tf.io.extract_jpeg_shape(content)[:2]
    content = _within_limit(content, size)
    decode = functools.partial(tf.io.decode_jpeg, content, 3, dct_method="INTEGER_ACCURATE")
    halvings = tf.math.count_nonzero(tf.reduce_min(size) // least_side >= [2, 4, 8], dtype="int32")
    image = tf.switch_case(halvings, [functools.partial(decode, ratio=2**n) for n in range(4)])

    orientation = _orientation(content)
    image = tf.cond(orientation > 4, lambda: tf.transpose(image, [1, 0, 2]), lambda: image)
    flips = tf.stack([_among(orientation, [3, 4, 7, 8]), _among(orientation, [2, 3, 6, 7])])
    return tf.reverse(image, tf.where(flips)[:, 0])


def _orientation(content: Tensor) -> Tensor:
    """Returns EXIF's number from 1 to 8, or 0 where there is none."""
    start = tf.strings.substr(content, 0, _EXIF_REACH)
    before = tf.strings.split(start, _EXIF, maxsplit=1)[0]
    block = tf.strings.substr(start + _EXIF, tf.strings.length(before) + len(_EXIF), 2**16)
    values = tf.cast(tf.io.decode_raw(block, tf.uint8, fixed_length=2**16 + 1), tf.int32)
    is_little_endian = values[0] == ord("I")

    def short(places: Tensor) -> Tensor:
        first, second = (tf.gather(values, tf.minimum(places + n, 2**16)) for n in (0, 1))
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
    return _only_if(is_small, content, f"The picture has more than {MAX_PIXELS:,} pixels.")


def _only_if(holds: Tensor, value: Tensor, fault: str) -> Tensor:
    """Nothing that uses the result starts before the check."""
    with tf.control_dependencies([tf.raw_ops.Assert(condition=holds, data=[fault])]):
        return tf.identity(value)


def _among(value: Tensor, choices: list[int]) -> Tensor:
    return tf.reduce_any(value == tf.constant(choices))
