"""The base classes and the helpers for image problems."""

from collections.abc import Iterable, Iterator, Sequence
from types import MappingProxyType
from typing import Any

import numpy as np

from t2t.data_generators.engine import shard_writing
from t2t.data_generators.image_transforms import (
    cifar_image_augmentation,
    image_augmentation,
    make_multiscale,
    make_multiscale_dilated,
    random_shift,
    resize_by_area,
    standardize,
)
from t2t.data_generators.modality_type import ModalityType
from t2t.data_generators.problem import Problem, SpaceID
from t2t.data_generators.tensors import AsStored
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.metrics.names import Metrics
from t2t.tensors import Features, Tensor
from t2t.text.class_label_encoder import ClassLabelEncoder
from t2t.text.image_encoder import ImageEncoder

__all__ = [
    "Image2ClassProblem",
    "Image2ImageProblem",
    "ImageProblem",
    "cifar_image_augmentation",
    "encode_images_as_png",
    "image_augmentation",
    "image_generator",
    "make_multiscale",
    "make_multiscale_dilated",
    "random_shift",
    "resize_by_area",
    "standardize",
]

ENCODED, FORMAT, LABEL = "image/encoded", "image/format", "image/class/label"
Record = dict[str, list[Any]]
_SIDES = ("inputs", "targets")


class ImageProblem(Problem):
    """Records hold a PNG or a JPEG, which becomes `inputs`. `_rev` makes it the targets."""

    vocab_size = 256
    # The height and width of every stored image, where the class knows them.
    stored_size: tuple[int, int] | None = None
    # The values that became 0 and 255, if the images had more than 8 bits.
    pixel_range: tuple[float, float] | None = None
    # The names under which t2t-inspect shows the stored features.
    stored_names = MappingProxyType({ENCODED: "inputs", LABEL: "targets"})

    @property
    def num_channels(self) -> int:
        return 3

    def feature_encoders(self, data_dir: str) -> dict[str, Any]:
        height, width = self.stored_size or (None, None)
        encoder = ImageEncoder(0, height, width, self.num_channels, self.pixel_range)
        return super().feature_encoders(data_dir) | {"inputs": encoder}

    def example_reading_spec(self) -> tuple[dict[str, Any], dict[str, Any]]:
        import tensorflow as tf

        fields = dict.fromkeys([ENCODED, FORMAT], tf.io.FixedLenFeature((), tf.string))
        return fields, {"inputs": ImageDecoder(self.stored_size, self.num_channels)}

    def preprocess_example(self, example: Features, mode: str, hparams: HParams) -> Features:
        if not self._was_reversed:
            example["inputs"] = standardize(example["inputs"], hparams)
        return example

    def eval_metrics(self) -> list[str]:
        if self._was_reversed:
            return [Metrics.ACC, Metrics.NEG_LOG_PERPLEXITY]
        return super().eval_metrics()

    def get_hparams(self, model_hparams: HParams | None = None) -> HParams:
        """Tensor2Tensor's problems from image to image gave both sides the modality IDENTITY."""
        hparams = super().get_hparams(model_hparams)
        if hparams.modality == dict.fromkeys(_SIDES, ModalityType.IDENTITY):
            hparams.modality = dict.fromkeys(_SIDES, ModalityType.IMAGE)
        return hparams


class Image2ImageProblem(ImageProblem):
    """Its `preprocess_example` makes `inputs` and `targets`, both of integers from 0 to 255."""

    def feature_encoders(self, data_dir: str) -> dict[str, Any]:
        return dict.fromkeys(_SIDES, super().feature_encoders(data_dir)["inputs"])

    def hparams(self, defaults: HParams, unused_model_hparams: HParams) -> None:
        defaults.modality = dict.fromkeys(_SIDES, ModalityType.IMAGE)
        defaults.vocab_size = dict.fromkeys(_SIDES, 256)
        defaults.input_space_id = defaults.target_space_id = SpaceID.IMAGE

    def eval_metrics(self) -> list[str]:
        return [Metrics.ACC, Metrics.NEG_LOG_PERPLEXITY]


class Image2ClassProblem(ImageProblem):
    """Define `num_classes`, `is_small`, `train_shards`, and a `generator` of records."""

    dev_shards = 1

    @property
    def is_small(self) -> bool:
        """Tensor2Tensor tripled the loss of small images, and its learning rates assume that."""
        raise self._missing_hook("is_small")

    @property
    def num_classes(self) -> int:
        raise self._missing_hook("num_classes")

    @property
    def train_shards(self) -> int:
        raise self._missing_hook("train_shards")

    @property
    def class_labels(self) -> list[str]:
        return [f"ID_{index}" for index in range(self.num_classes)]

    def generator(self, data_dir: str, tmp_dir: str, is_training: bool) -> Iterable[Record]:
        """Yields the records of a split, such as those of `image_generator`."""
        raise self._missing_hook("generator")

    def generate_data(self, data_dir: str, tmp_dir: str, task_id: int | None = -1) -> None:
        shard_writing.generate_dataset_and_shuffle(
            self.generator(data_dir, tmp_dir, True),
            self.training_filepaths(data_dir, self.train_shards, shuffled=False),
            self.generator(data_dir, tmp_dir, False),
            self.dev_filepaths(data_dir, self.dev_shards, shuffled=False),
        )

    def feature_encoders(self, data_dir: str) -> dict[str, Any]:
        labels = ClassLabelEncoder(self.class_labels)
        return super().feature_encoders(data_dir) | {"targets": labels}

    def example_reading_spec(self) -> tuple[dict[str, Any], dict[str, Any]]:
        import tensorflow as tf

        fields, decoders = super().example_reading_spec()
        fields[LABEL], decoders["targets"] = tf.io.FixedLenFeature([1], tf.int64), AsStored(LABEL)
        return fields, decoders

    def hparams(self, defaults: HParams, unused_model_hparams: HParams) -> None:
        defaults.modality = {"inputs": ModalityType.IMAGE, "targets": ModalityType.CLASS_LABEL}
        defaults.vocab_size = {"inputs": 256, "targets": self.num_classes}
        defaults.input_space_id, defaults.target_space_id = SpaceID.IMAGE, SpaceID.IMAGE_LABEL
        if self.is_small and not self._was_reversed:
            defaults.loss_multiplier = 3.0


def encode_images_as_png(images: Iterable[np.ndarray]) -> Iterator[bytes]:
    from t2t.io.images import to_png

    return map(to_png, images)


def image_generator(
    images: Sequence[np.ndarray] | np.ndarray, labels: Sequence[int] | np.ndarray
) -> Iterator[Record]:
    """Yields a record for each array of [height, width, channels], with its label."""
    if len(images) != len(labels) or not len(images):
        raise UserError(f"There are {len(images):,} images and {len(labels):,} labels.")
    return map(image_record, images, labels)


def image_record(pixels: np.ndarray, label: int) -> Record:
    (png,) = encode_images_as_png([pixels])
    height, width = np.shape(pixels)[:2]
    sizes = {"image/height": [height], "image/width": [width]}
    return {ENCODED: [png], FORMAT: ["png"], LABEL: [int(label)], **sizes}


class ImageDecoder:
    def __init__(self, size: tuple[int, int] | None, channels: int) -> None:
        self._shape = (*(size or (None, None)), channels)

    def tensors_to_item(self, parsed: Features) -> Tensor:
        import tensorflow as tf

        # This one operation reads JPEGs too. The general one adds a switch to each example.
        return tf.ensure_shape(tf.io.decode_png(parsed[ENCODED], self._shape[2]), self._shape)
