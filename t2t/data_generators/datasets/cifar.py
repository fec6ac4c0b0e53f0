"""CIFAR-10 and CIFAR-100, from their binary distribution. The Python one is a pickle."""

import dataclasses
import os
from collections.abc import Iterable, Iterator

import numpy as np

from t2t import registry
from t2t.data_generators import image_transforms, sources
from t2t.data_generators.image_utils import (
    Image2ClassProblem,
    Image2ImageProblem,
    Record,
    image_generator,
)
from t2t.data_generators.modality_type import ModalityType
from t2t.data_generators.problem import DatasetSplit, SpaceID
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.io import files
from t2t.metrics.names import Metrics
from t2t.tensors import Features

_SIDE = 32

# The names of the classes, in the order of their ids.
_CIFAR10_LABELS = "airplane automobile bird cat deer dog frog horse ship truck".split()

_CIFAR100_LABELS = """apple aquarium_fish baby bear beaver bed bee beetle bicycle bottle bowl boy
    bridge bus butterfly camel can castle caterpillar cattle chair chimpanzee clock cloud cockroach
    couch crab crocodile cup dinosaur dolphin elephant flatfish forest fox girl hamster house
    kangaroo keyboard lamp lawn_mower leopard lion lizard lobster man maple_tree motorcycle mountain
    mouse mushroom oak_tree orange orchid otter palm_tree pear pickup_truck pine_tree plain plate
    poppy porcupine possum rabbit raccoon ray road rocket rose sea seal shark shrew skunk skyscraper
    snail snake spider squirrel streetcar sunflower sweet_pepper table tank telephone television
    tiger tractor train trout tulip turtle wardrobe whale willow_tree wolf woman worm""".split()

_CIFAR20_LABELS = (
    "aquatic mammals, fish, flowers, food containers, fruit and vegetables, household electrical "
    "devices, household furniture, insects, large carnivores, large man-made outdoor things, large "
    "natural outdoor scenes, large omnivores and herbivores, medium-sized mammals, non-insect "
    "invertebrates, people, reptiles, small mammals, trees, vehicles 1, vehicles 2"
).split(", ")


@dataclasses.dataclass(frozen=True)
class _Version:
    """A row of its files is `label_bytes` labels, then a red, a green and a blue plane."""

    url: str
    folder: str
    train_files: tuple[str, ...]
    test_file: str
    label_bytes: int
    label_index: int
    labels: list[str]

    def members(self, tmp_dir: str, training: bool) -> list[str]:
        names = self.train_files if training else [self.test_file]
        return [sources.loose_or(tmp_dir, os.path.join(self.folder, name)) for name in names]

    def read(self, tmp_dir: str, training: bool) -> tuple[np.ndarray, np.ndarray]:
        paths = (
            sources.locate(tmp_dir, self.url, one)[0] for one in self.members(tmp_dir, training)
        )
        rows = np.concatenate([self._rows(path) for path in paths])
        planes = rows[:, self.label_bytes :].reshape(-1, 3, _SIDE, _SIDE)
        return planes.transpose(0, 2, 3, 1), rows[:, self.label_index]

    def _rows(self, path: str) -> np.ndarray:
        values, width = np.frombuffer(files.read_bytes(path), np.uint8), self.label_bytes + 3072
        labels = values[self.label_index :: width]
        if not len(values) or len(values) % width or labels.max() >= len(self.labels):
            raise UserError(f"{path} is damaged, or is not from {self.url}. Replace or delete it.")
        return values.reshape(-1, width)


_CIFAR100 = _Version(
    "https://www.cs.toronto.edu/~kriz/cifar-100-binary.tar.gz",
    "cifar-100-binary",
    ("train.bin",),
    "test.bin",
    label_bytes=2,
    label_index=1,
    labels=_CIFAR100_LABELS,
)
_VERSIONS = {
    "cifar10": _Version(
        "https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz",
        "cifar-10-batches-bin",
        tuple(f"data_batch_{number}.bin" for number in range(1, 6)),
        "test_batch.bin",
        label_bytes=1,
        label_index=0,
        labels=_CIFAR10_LABELS,
    ),
    "cifar100": _CIFAR100,
    "cifar20": dataclasses.replace(_CIFAR100, label_index=0, labels=_CIFAR20_LABELS),
}


def cifar_generator(
    cifar_version: str, tmp_dir: str, training: bool, how_many: int, start_from: int = 0
) -> Iterator[Record]:
    """The version is cifar10, cifar100, or cifar20, which has CIFAR-100's coarse labels."""
    images, labels = _VERSIONS[cifar_version].read(tmp_dir, training)
    part = slice(start_from, start_from + how_many)
    return image_generator(images[part], labels[part])


@registry.register_problem
class ImageCifar10Tune(Image2ClassProblem):
    """Augmented. Evaluates on the last 4% of the training set, and leaves the test set alone."""

    stored_size = (_SIDE, _SIDE)
    is_small = True
    train_shards = 10
    _version = "cifar10"

    @property
    def class_labels(self) -> list[str]:
        return list(_VERSIONS[self._version].labels)

    @property
    def num_classes(self) -> int:
        return len(_VERSIONS[self._version].labels)

    def source_files(self, tmp_dir: str) -> list[str]:
        version = _VERSIONS[self._version]
        members = version.members(tmp_dir, True) + version.members(tmp_dir, False)
        return sorted({sources.origins(tmp_dir, version.url, member)[0] for member in members})

    def generator(self, data_dir: str, tmp_dir: str, is_training: bool) -> Iterable[Record]:
        images, labels = _VERSIONS[self._version].read(tmp_dir, training=True)
        border = len(labels) * 24 // 25
        part = slice(border) if is_training else slice(border, None)
        return image_generator(images[part], labels[part])

    def preprocess_example(self, example: Features, mode: str, hparams: HParams) -> Features:
        if mode == DatasetSplit.TRAIN:
            example["inputs"] = image_transforms.cifar_image_augmentation(example["inputs"])
        return super().preprocess_example(example, mode, hparams)


@registry.register_problem
class ImageCifar10(ImageCifar10Tune):
    """Augmented. This and its subclasses evaluate on the test set."""

    dev_is_test_set = True

    def generator(self, data_dir: str, tmp_dir: str, is_training: bool) -> Iterable[Record]:
        return image_generator(*_VERSIONS[self._version].read(tmp_dir, is_training))


@registry.register_problem
class ImageCifar10Plain(ImageCifar10):
    """Not augmented."""

    def preprocess_example(self, example: Features, mode: str, hparams: HParams) -> Features:
        return Image2ClassProblem.preprocess_example(self, example, mode, hparams)


@registry.register_problem
class ImageCifar10PlainGen(ImageCifar10Plain):
    """The pixels as they are, on the data of the plain form."""

    def dataset_filename(self) -> str:
        return f"image_{self._version}_plain"

    def preprocess_example(self, example: Features, mode: str, hparams: HParams) -> Features:
        return example


@registry.register_problem
class ImageCifar10PlainGenDmol(ImageCifar10PlainGen):
    """For models whose likelihood is a mixture of logistics."""

    def eval_metrics(self) -> list[str]:
        return [Metrics.DMOL_PERPLEXITY]


@registry.register_problem
class ImageCifar10PlainGenFlat(ImageCifar10PlainGen):
    """With `_rev`, each image is 3,072 symbols for a language model. There is no label."""

    def preprocess_example(self, example: Features, mode: str, hparams: HParams) -> Features:
        import tensorflow as tf

        return {"inputs": tf.reshape(example["inputs"], [-1])}

    def hparams(self, defaults: HParams, model_hparams: HParams) -> None:
        if not (self._was_reversed or self._was_copy):
            raise UserError(f"{self.name} has no targets. Use --problem={self.name}_rev.")
        defaults.modality = {"inputs": ModalityType.SYMBOL_WEIGHTS_ALL}
        defaults.vocab_size = {"inputs": 256}
        defaults.input_space_id = SpaceID.GENERIC


@registry.register_problem
class ImageCifar10PlainRandomShift(ImageCifar10PlainGen):
    """The pixels as they are, moved in training by up to a tenth of the image."""

    def preprocess_example(self, example: Features, mode: str, hparams: HParams) -> Features:
        if mode == DatasetSplit.TRAIN:
            example["inputs"] = image_transforms.random_shift(example["inputs"], 0.1, 0.1)
        return example


@registry.register_problem
class ImageCifar10Plain8(ImageCifar10PlainGen):
    """Scaled to 8 by 8 pixels."""

    def preprocess_example(self, example: Features, mode: str, hparams: HParams) -> Features:
        example["inputs"] = image_transforms.resize_by_area(example["inputs"], 8)
        return Image2ClassProblem.preprocess_example(self, example, mode, hparams)


@registry.register_problem
class Img2imgCifar10(Image2ImageProblem, ImageCifar10PlainGen):
    """From 8 by 8 pixels to 32 by 32."""

    def preprocess_example(self, example: Features, mode: str, hparams: HParams) -> Features:
        return image_transforms.super_resolution(example["inputs"], 8, _SIDE)


@registry.register_problem
class Img2imgCifar100(Img2imgCifar10):
    _version = "cifar100"


@registry.register_problem
class ImageCifar100Tune(ImageCifar10Tune):
    _version = "cifar100"


@registry.register_problem
class ImageCifar100(ImageCifar10):
    _version = "cifar100"


@registry.register_problem
class ImageCifar100Plain(ImageCifar10Plain):
    _version = "cifar100"


@registry.register_problem
class ImageCifar100PlainGen(ImageCifar10PlainGen):
    _version = "cifar100"


@registry.register_problem
class ImageCifar100Plain8(ImageCifar10Plain8):
    _version = "cifar100"


@registry.register_problem
class ImageCifar20Tune(ImageCifar10Tune):
    _version = "cifar20"


@registry.register_problem
class ImageCifar20(ImageCifar10):
    _version = "cifar20"


@registry.register_problem
class ImageCifar20Plain(ImageCifar10Plain):
    _version = "cifar20"


@registry.register_problem
class ImageCifar20PlainGen(ImageCifar10PlainGen):
    _version = "cifar20"


@registry.register_problem
class ImageCifar20Plain8(ImageCifar10Plain8):
    _version = "cifar20"
