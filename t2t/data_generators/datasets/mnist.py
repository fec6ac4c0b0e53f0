"""MNIST's digits and Fashion-MNIST's clothes: grey images of 28 by 28 pixels, in IDX files."""

import math
import os
import struct
from collections.abc import Iterable, Iterator

import numpy as np

from t2t import registry
from t2t.data_generators import sources
from t2t.data_generators.image_utils import Image2ClassProblem, Record, image_generator
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.io import compression, files
from t2t.tensors import Features

MNIST_URL = "https://storage.googleapis.com/cvdf-datasets/mnist/"
FASHION_MNIST_URL = "https://github.com/zalandoresearch/fashion-mnist/raw/master/data/fashion/"
DEBIAN_FASHION_MNIST = "/usr/share/datasets/fashion-mnist"

_SIDE = 28
_MAX_IMAGES = 1_000_000
_FILES = {
    True: ("train-images-idx3-ubyte.gz", "train-labels-idx1-ubyte.gz"),
    False: ("t10k-images-idx3-ubyte.gz", "t10k-labels-idx1-ubyte.gz"),
}


@registry.register_problem
class ImageMnistTune(Image2ClassProblem):
    """Evaluates on the last twelfth of the training set, and leaves the test set alone."""

    stored_size = (_SIDE, _SIDE)
    num_channels = 1
    is_small = True
    num_classes = 10
    train_shards = 10
    _url = MNIST_URL

    @property
    def class_labels(self) -> list[str]:
        return [str(index) for index in range(self.num_classes)]

    def source_files(self, tmp_dir: str) -> list[str]:
        return [self._path(tmp_dir, name) for names in _FILES.values() for name in names]

    def generator(self, data_dir: str, tmp_dir: str, is_training: bool) -> Iterable[Record]:
        images, labels = self._read(tmp_dir, training=True)
        border = len(labels) * 11 // 12
        part = slice(border) if is_training else slice(border, None)
        return image_generator(images[part], labels[part])

    def _path(self, tmp_dir: str, name: str) -> str:
        """Where the file is, packed or not, or where it would be downloaded to."""
        path = os.path.join(tmp_dir, name)
        # Some programs unpack train-images-idx3-ubyte.gz to train-images.idx3-ubyte.
        unpacked = os.path.join(tmp_dir, name[:-3].replace("-idx", ".idx"))
        return next(filter(files.is_file, [path, path[:-3], unpacked]), path)

    def _read(self, tmp_dir: str, training: bool) -> tuple[np.ndarray, np.ndarray]:
        images_path, labels_path = (
            sources.maybe_download(*os.path.split(self._path(tmp_dir, name)), self._url + name)
            for name in _FILES[training]
        )
        images, labels = _read_idx(images_path, (_SIDE, _SIDE)), _read_idx(labels_path, ())
        if len(images) != len(labels) or labels.max(initial=0) >= self.num_classes:
            raise UserError(f"{labels_path} does not hold the labels of {images_path}.")
        return images[..., None], labels


@registry.register_problem
class ImageMnist(ImageMnistTune):
    """Evaluates on the test set."""

    dev_is_test_set = True

    def generator(self, data_dir: str, tmp_dir: str, is_training: bool) -> Iterable[Record]:
        return image_generator(*self._read(tmp_dir, is_training))


@registry.register_problem
class ImageFashionMnist(ImageMnist):
    """Evaluates on the test set. Its images are not standardised."""

    _url = FASHION_MNIST_URL

    def preprocess_example(self, example: Features, mode: str, hparams: HParams) -> Features:
        return example

    def _path(self, tmp_dir: str, name: str) -> str:
        """MNIST has the same names, so those without a prefix count only in a "fashion" folder."""
        own, bare = super()._path(tmp_dir, f"fashion-{name}"), super()._path(tmp_dir, name)
        is_own_folder = "fashion" in "".join(files.absolute(tmp_dir).lower().split("/")[-2:])
        candidates = [own, *[bare] * is_own_folder, os.path.join(DEBIAN_FASHION_MNIST, name)]
        return next(filter(files.is_file, candidates), own)


def mnist_generator(
    tmp_dir: str, training: bool, how_many: int, start_from: int = 0
) -> Iterator[Record]:
    return _slice_of(ImageMnist(), tmp_dir, training, slice(start_from, start_from + how_many))


def fashion_mnist_generator(
    tmp_dir: str, training: bool, how_many: int, start_from: int = 0
) -> Iterator[Record]:
    return _slice_of(
        ImageFashionMnist(), tmp_dir, training, slice(start_from, start_from + how_many)
    )


def _slice_of(problem: ImageMnist, tmp_dir: str, training: bool, part: slice) -> Iterator[Record]:
    images, labels = problem._read(tmp_dir, training)
    return image_generator(images[part], labels[part])


def _read_idx(path: str, item_shape: tuple[int, ...]) -> np.ndarray:
    """An IDX file of bytes is 0, 0, 8, its rank, each axis's big-endian size, and the values."""
    rank = 1 + len(item_shape)
    damaged = UserError(f"{path} is damaged, or is not this data set's file. Replace or delete it.")
    with files.open_binary(path) as stored, compression.unpacked(stored, path) as file:
        try:
            magic, count, *shape = struct.unpack(f">{rank + 1}I", file.read(4 * (rank + 1)))
            if magic != 0x800 + rank or tuple(shape) != item_shape or count > _MAX_IMAGES:
                raise damaged
            values = file.read(count * math.prod(shape) + 1)
            return np.frombuffer(values, np.uint8).reshape(count, *shape)
        except (struct.error, ValueError) as error:
            raise damaged from error
