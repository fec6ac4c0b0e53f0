"""ImageNet: the classification task of ILSVRC 2012, and its downsampled versions."""

import os
from collections.abc import Iterable, Sequence
from typing import Any

from t2t import registry
from t2t.data_generators import image_sources, image_transforms
from t2t.data_generators.datasets import imagenet_sources
from t2t.data_generators.datasets.imagenet_sources import Ilsvrc2012
from t2t.data_generators.image_utils import Image2ClassProblem, Image2ImageProblem, Record
from t2t.data_generators.problem import DatasetSplit
from t2t.hparams import HParams
from t2t.io import files
from t2t.tensors import Features, Tensor
from t2t.text.image_encoder import ImageEncoder

MEAN_RGB = [0.485, 0.456, 0.406]
STDDEV_RGB = [0.229, 0.224, 0.225]

_CLASSES_FILE = "vocab.image_imagenet.json"
_SIDE = 299
_MARGIN = 32  # Evaluation scales an image to this much more than its crop.


def imagenet_preprocess_example(
    example: Features, mode: str, resize_size: Sequence[int] | None = None, normalize: bool = True
) -> Features:
    """Crops `inputs` to a square of floats: in training at random, and else in the middle."""
    import tensorflow as tf

    side = resize_size[0] if resize_size else _SIDE
    image = tf.cast(example["inputs"], tf.float32)
    if mode == DatasetSplit.TRAIN:
        image = tf.image.random_flip_left_right(_random_crop(image, side))
    else:
        image = _central_crop(image, side + _MARGIN, side)
    image = tf.ensure_shape(image, [side, side, 3])
    example["inputs"] = (image / 255 - MEAN_RGB) / STDDEV_RGB if normalize else image
    return example


@registry.register_problem
class ImageImagenet(Image2ClassProblem):
    """Crops of 299 pixels. With `_rev`, each form scales the whole image to its size."""

    is_small = False
    num_classes = 1000
    train_shards = 1024
    dev_shards = 128
    rescale_size: Sequence[int] = (_SIDE, _SIDE)
    normalize_image = True

    _names: Sequence[str] = ()

    @property
    def class_labels(self) -> list[str]:
        labels = super().class_labels
        for label, name in enumerate(self._names, 1):
            labels[label % self.num_classes] = name
        return labels

    def dataset_filename(self) -> str:
        return "image_imagenet"

    def source_files(self, tmp_dir: str) -> list[str] | None:
        return image_sources.fixed_files(Ilsvrc2012.sources(tmp_dir))

    def generate_data(self, data_dir: str, tmp_dir: str, task_id: int | None = -1) -> None:
        self._source = Ilsvrc2012(tmp_dir)
        files.write_json(os.path.join(data_dir, _CLASSES_FILE), self._source.names)
        super().generate_data(data_dir, tmp_dir, task_id)

    def generator(self, data_dir: str, tmp_dir: str, is_training: bool) -> Iterable[Record]:
        return self._source.records(is_training)

    def feature_encoders(self, data_dir: str) -> dict[str, Any]:
        """Stored images have any size. Decoding reads a file at the size that is then cropped."""
        if data_dir and files.exists(path := os.path.join(data_dir, _CLASSES_FILE)):
            self._names = files.read_json(path)
        side = self._crop_side + _MARGIN
        return super().feature_encoders(data_dir) | {"inputs": ImageEncoder(0, side, side)}

    def decode_example(self, serialized_example: Any) -> Features:
        """Stored labels count from 1, so the last takes the place of the 0 that none has."""
        example = super().decode_example(serialized_example)
        return example | {"targets": example["targets"] % self.num_classes}

    def preprocess_example(self, example: Features, mode: str, hparams: HParams) -> Features:
        import tensorflow as tf

        side, crop = self.rescale_size[0], self._crop_side
        if self._was_reversed:
            return example | {"inputs": image_transforms.resize_by_area(example["inputs"], side)}
        image = imagenet_preprocess_example(example, mode, [crop], self.normalize_image)["inputs"]
        if crop != side and hparams and hparams.get("integer_standardization"):
            # Tensor2Tensor cut the normalised values to the integers from -2 to 2.
            image = tf.cast(tf.compat.v1.image.resize(image, [side, side]), tf.int64)
        elif crop != side:
            image = tf.image.resize(image, [side, side], "area")
        return example | {"inputs": image}

    @property
    def _crop_side(self) -> int:
        return _SIDE if self.is_small else self.rescale_size[0]


@registry.register_problem
class ImageImagenet224(ImageImagenet):
    rescale_size = (224, 224)


@registry.register_problem
class ImageImagenet224NoNormalization(ImageImagenet224):
    normalize_image = False


@registry.register_problem
class ImageImagenet256(ImageImagenet):
    rescale_size = (256, 256)


@registry.register_problem
class ImageImagenet32(ImageImagenet):
    """The crop of 299 pixels, scaled down."""

    is_small = True
    rescale_size = (32, 32)


@registry.register_problem
class ImageImagenet64(ImageImagenet32):
    rescale_size = (64, 64)


@registry.register_problem
class Img2imgImagenet(Image2ImageProblem, ImageImagenet):
    """From 8 by 8 pixels to 32 by 32."""

    def preprocess_example(self, example: Features, mode: str, hparams: HParams) -> Features:
        return image_transforms.super_resolution(example["inputs"], 8, 32)


@registry.register_problem
class ImageImagenet32Gen(Image2ClassProblem):
    """For unconditional generation, with `_rev`. Every image has the label 0."""

    stored_size: tuple[int, int] = (32, 32)
    is_small = False
    num_classes = 1000
    train_shards = 1024
    dev_shards = 10

    def source_files(self, tmp_dir: str) -> list[str] | None:
        side, find = self.stored_size[0], imagenet_sources.downsampled_sources
        return image_sources.fixed_files(find(tmp_dir, side, True) + find(tmp_dir, side, False))

    def generator(self, data_dir: str, tmp_dir: str, is_training: bool) -> Iterable[Record]:
        return imagenet_sources.downsampled_records(tmp_dir, self.stored_size[0], is_training)

    def preprocess_example(self, example: Features, mode: str, hparams: HParams) -> Features:
        return example


@registry.register_problem
class ImageImagenet64Gen(ImageImagenet32Gen):
    stored_size = (64, 64)


def _central_crop(image: Tensor, shorter_side: int, side: int) -> Tensor:
    import tensorflow as tf

    size = tf.cast(tf.shape(image)[:2], tf.float32)
    scaled = tf.cast(size / tf.reduce_min(size) * shorter_side, tf.int32)
    top, left = tf.unstack((scaled - side + 1) // 2)
    return _bicubic(image, scaled)[top : top + side, left : left + side]


def _random_crop(image: Tensor, side: int) -> Tensor:
    """A random area and aspect ratio (Szegedy et al., 2015) or, if they do not fit, the middle."""
    import tensorflow as tf

    start, size, _ = tf.image.stateless_sample_distorted_bounding_box(
        tf.shape(image),
        [[[0.0, 0.0, 1.0, 1.0]]],
        tf.random.uniform([2], 0, 2**31 - 1, tf.int32),
        aspect_ratio_range=(3 / 4, 4 / 3),
        area_range=(0.08, 1.0),
        max_attempts=1,
    )
    crop = tf.slice(image, start, size)
    is_whole = tf.size(crop) == tf.size(image)
    return tf.cond(
        is_whole, lambda: _central_crop(image, side, side), lambda: _bicubic(crop, [side, side])
    )


def _bicubic(image: Tensor, size: Any) -> Tensor:
    """TensorFlow 1's, on which Tensor2Tensor's models were trained."""
    import tensorflow as tf

    return tf.raw_ops.ResizeBicubic(images=image[None], size=size)[0]
