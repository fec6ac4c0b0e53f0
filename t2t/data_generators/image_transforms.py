"""What `preprocess_example` does to an image, [height, width, channels], in TensorFlow."""

from collections.abc import Sequence

from t2t.hparams import HParams
from t2t.tensors import Features, Tensor


def standardize(image: Tensor, hparams: HParams) -> Tensor:
    """Gives the image a mean of 0 and a variance of 1.

    TensorFlow 1.15 cast the result back to the image's type, which turned all below the mean
    black. Models that learned from that need `integer_standardization`.
    """
    import tensorflow as tf

    if not (hparams and hparams.get("integer_standardization")):
        return tf.image.per_image_standardization(image)
    scaled = tf.image.per_image_standardization(tf.image.convert_image_dtype(image, tf.float32))
    return tf.image.convert_image_dtype(scaled, image.dtype, saturate=True)


def resize_by_area(img: Tensor, size: int) -> Tensor:
    """Returns a square of int64. Each pixel is the mean of those it covers, rounded down."""
    import tensorflow as tf

    return tf.cast(tf.image.resize(img, [size, size], "area"), tf.int64)


def super_resolution(image: Tensor, low: int, high: int) -> Features:
    """Returns an example from a square of `low` pixels to one of `high`."""
    return {"inputs": resize_by_area(image, low), "targets": resize_by_area(image, high)}


def center_square(image: Tensor, size: int) -> Tensor:
    """Crops the image to a square, and scales that to `size`. The type stays."""
    import tensorflow as tf

    height, width = image.shape[:2]
    side = min(height, width)
    top, left = (height - side) // 2, (width - side) // 2
    square = image[top : top + side, left : left + side]
    if side == size:
        return square
    scaled = tf.image.resize(square, [size, size], "area" if size < side else "bilinear")
    return tf.cast(tf.round(scaled), image.dtype)


def make_multiscale(
    image: Tensor, resolutions: Sequence[int], resize_method: str = "bicubic", num_channels: int = 3
) -> list[Tensor]:
    """Returns a square of int64 for each resolution, scaled as TensorFlow 1 did."""
    import tensorflow as tf

    scaled = (tf.compat.v1.image.resize(image, [size, size], resize_method) for size in resolutions)
    return [tf.ensure_shape(tf.cast(one, tf.int64), [None, None, num_channels]) for one in scaled]


def make_multiscale_dilated(
    image: Tensor, resolutions: Sequence[int], num_channels: int = 3
) -> list[Tensor]:
    """Like `make_multiscale`, but keeps every nth pixel."""
    import tensorflow as tf

    steps = ((image.shape[0] or tf.shape(image)[0]) // size for size in resolutions)
    return [
        tf.ensure_shape(tf.cast(image[::step, ::step], tf.int64), [None, None, num_channels])
        for step in steps
    ]


def shifted(image: Tensor, rows: int, columns: int) -> Tensor:
    """Moves the image at random by up to this many pixels each way. Zeros fill the gap."""
    import tensorflow as tf

    down, right = (tf.random.uniform([], -limit, limit + 1, tf.int32) for limit in (rows, columns))
    return _translated(image, down, right)


def random_shift(image: Tensor, wsr: float = 0.1, hsr: float = 0.1) -> Tensor:
    """Moves the image at random by up to these shares of its width and height."""
    import tensorflow as tf

    limits = tf.cast(tf.shape(image)[:2], tf.float32) * [hsr, wsr]
    down, right = tf.unstack(tf.cast(tf.round(tf.random.uniform([2], -limits, limits)), tf.int32))
    return _translated(image, down, right)


def cifar_image_augmentation(images: Tensor) -> Tensor:
    """A shift of up to four pixels, and a mirror image half of the time."""
    import tensorflow as tf

    return tf.image.random_flip_left_right(shifted(images, 4, 4))


def image_augmentation(
    images: Tensor, do_colors: bool = False, crop_size: Sequence[int] | None = None
) -> Tensor:
    """A random crop, by default of 299 pixels, a random mirror image, and optionally colours."""
    import tensorflow as tf

    cropped = tf.image.random_crop(images, [*(crop_size or (299, 299)), 3])
    image = tf.image.random_flip_left_right(cropped)
    if not do_colors:
        return image
    image = tf.image.random_saturation(tf.image.random_brightness(image, 32 / 255), 0.5, 1.5)
    return tf.image.random_contrast(tf.image.random_hue(image, 0.2), 0.5, 1.5)


def _translated(image: Tensor, down: Tensor, right: Tensor) -> Tensor:
    import tensorflow as tf

    offsets = tf.stack([down, right, 0])
    before, after = tf.maximum(offsets, 0), tf.maximum(-offsets, 0)
    padded = tf.pad(image, tf.stack([before, after], axis=1))
    return tf.ensure_shape(tf.slice(padded, after, tf.shape(image)), image.shape)
