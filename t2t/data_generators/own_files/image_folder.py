"""`image_folder`: the user's own images, in a folder for each class."""

import collections
import concurrent.futures
import contextlib
import functools
import hashlib
import logging
import os
import statistics
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from t2t import registry, runtime
from t2t.data_generators import image_transforms
from t2t.data_generators.engine import session
from t2t.data_generators.image_utils import ENCODED, LABEL, Image2ClassProblem, Record, image_record
from t2t.data_generators.own_files import image_listing as image_folders
from t2t.data_generators.own_files.image_listing import Image
from t2t.data_generators.own_files.label_counts import listing
from t2t.data_generators.problem import DatasetSplit
from t2t.data_generators.tensors import Features
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.io import example, files, images, tfrecord
from t2t.io.pixel_ranges import PixelRange
from t2t.io.progress import track

logger = logging.getLogger(__name__)

_STORED_SIDE = 128  # The largest that a set of the Image Transformer generates.
_MOST_SIDE = 4096
_HELD_OUT_ONE_IN = 10
_MAX_HELD_OUT = 2000
_IMAGES_PER_SHARD = 2000
_NO_CLASS = "(in no folder)"


class _Stored(NamedTuple):
    label: str
    digest: bytes


@registry.register_problem
class ImageFolder(Image2ClassProblem):
    """Datagen brings all images to one size. The hparam `img_len` scales them from there."""

    default_model = "resnet"
    default_hparams_set = "resnet_pictures"
    datagen_options = ("source", "dev_source", "image_size")

    source: str | None = None
    dev_source: str | None = None
    image_size: int | None = None

    _channels = 3
    _labels: Sequence[str] = ()
    _train_count = 0

    @property
    def is_small(self) -> bool:
        return False

    @property
    def num_channels(self) -> int:
        return self._channels

    @property
    def num_classes(self) -> int:
        return len(self._labels)

    @property
    def class_labels(self) -> list[str]:
        return list(self._labels)

    @property
    def train_shards(self) -> int:
        return min(1 + self._train_count // _IMAGES_PER_SHARD, 1024)

    def feature_encoders(self, data_dir: str) -> dict[str, Any]:
        if not data_dir or not files.exists(path := self._description(data_dir)):
            raise UserError(
                f"{data_dir or '--data_dir'} holds no data of {self.name}. Generate it with: "
                f"t2t-datagen --problem={self.name} --data_dir=DIR --source=FOLDER"
            )
        match description := files.read_json(path):
            case {"shape": [int(height), int(width), int(channels)], "labels": list(labels)}:
                self.stored_size, self._channels, self._labels = (height, width), channels, labels
                self.pixel_range = description.get("pixel_range")
                self.dev_is_test_set = description.get("dev_is_test_set", False)
            case _:
                raise UserError(f"{path} is damaged. Run t2t-datagen again.")
        return super().feature_encoders(data_dir)

    def preprocess_example(self, example: Features, mode: str, hparams: HParams) -> Features:
        """A classifier gets values from -1 to 1, since brightness may be what tells a class."""
        import tensorflow as tf

        image, side = example["inputs"], hparams.get("img_len")
        if self._was_reversed:
            image = image_transforms.middle_square(image, side) if side else image
            return example | {"inputs": image}
        scale = side / min(image.shape[:2]) if side else 1
        if scale < 1:
            image = tf.image.resize(image, [round(scale * n) for n in image.shape[:2]], "area")
        image = tf.cast(image, tf.float32) / 127.5 - 1
        if mode == DatasetSplit.TRAIN:
            image = image_transforms.shifted(image, image.shape[0] // 12, image.shape[1] // 12)
        return example | {"inputs": image}

    def generate_data(self, data_dir: str, tmp_dir: str, task_id: int | None = -1) -> None:
        if not self.source:
            raise UserError(f"{self.name} needs --source, a folder with a folder for each class.")
        if (self.image_size or 0) > _MOST_SIDE:
            raise UserError(f"--image_size must be at most {_MOST_SIDE}.")
        source, dev_source = image_folders.split_folders(self.source, self.dev_source)
        pictures = image_folders.find(source)
        lone_label = pictures[0].label if len({one.label for one in pictures}) == 1 else _NO_CLASS
        of_dev = image_folders.find(dev_source, lone_label) if dev_source else []
        shape = _usual_shape(pictures, self.image_size)
        paths = [one.path for one in (*pictures, *of_dev)]
        pixel_range = image_folders.measure_range(paths, lambda path: [images.extent(path)])
        convert = functools.partial(_convert, shape=shape, pixel_range=pixel_range)
        with files.scratch(data_dir) as scratch:
            train = convert(pictures, source, os.path.join(scratch, "train"))
            counts = collections.Counter(one.label for one in train.stored)
            self._labels, self._train_count = sorted(counts, key=_order), counts.total()
            if dev_source:
                dev = convert(self._known(of_dev, dev_source), dev_source, f"{train.path}-dev")
                self._splits = _without_copies(train, dev, source)
            else:
                held_out = _choose_held_out(train.stored)
                self._splits = {
                    True: train._replace(left_out=held_out),
                    False: train._replace(left_out={one.digest for one in train.stored} - held_out),
                }
            description: dict[str, Any] = {"shape": shape, "labels": self._labels}
            if pixel_range:
                description["pixel_range"] = pixel_range
            if image_folders.is_test_folder(self.dev_source, dev_source):
                description["dev_is_test_set"] = True
            files.write_json(self._description(data_dir), description)
            super().generate_data(data_dir, tmp_dir, task_id)
        logger.info("Images are stored as %d by %d pixels in %d channels.", *shape)
        logger.info("%s classes: %s.", f"{len(counts):,}", listing(counts))

    def generator(self, data_dir: str, tmp_dir: str, is_training: bool) -> Iterator[Record]:
        split = self._splits[is_training]
        ids = {label: id_ for id_, label in enumerate(self._labels)}
        for record, one in zip(tfrecord.read_records(split.path), split.stored, strict=True):
            if one.digest not in split.left_out:
                yield example.parse(record) | {LABEL: [ids[one.label]]}

    def _description(self, data_dir: str) -> str:
        return os.path.join(data_dir, f"vocab.{self.dataset_filename()}.json")

    def _known(self, pictures: list[Image], dev_source: str) -> list[Image]:
        known = set(self._labels)
        stray = collections.Counter(one.label for one in pictures if one.label not in known)
        fault = f"{dev_source} has classes that the training images lack: {listing(stray)}."
        if stray.total() == len(pictures):
            raise UserError(f"{fault} It has no others. Give another --dev_source.")
        if stray:
            logger.info("%s They count as wrong in the accuracy.", fault)
        session.report_skipped(dev_source, "of a class that only the dev set has", stray.total())
        return [one for one in pictures if one.label in known]


class _Converted(NamedTuple):
    """A file of records without their labels."""

    path: str
    stored: list[_Stored]
    left_out: set[bytes]


def _usual_shape(pictures: Sequence[Image], side: int | None) -> images.Shape:
    """The median height and width, within bounds. One image in colour makes three channels."""
    shapes = []
    for picture in track(pictures, "Measuring", len(pictures), "images"):
        with contextlib.suppress(UserError):  # `_convert` reports it.
            shapes.append(images.shape_of(picture.path))
    heights, widths, channels = zip(*shapes or [(1, 1, 1)], strict=True)
    if side:
        return side, side, max(channels)
    usual = statistics.median_low(heights), statistics.median_low(widths)
    scale = min(1, _STORED_SIDE / min(usual), 4 * _STORED_SIDE / max(usual))
    height, width = (max(round(scale * length), 1) for length in usual)
    return height, width, max(channels)


def _convert(
    pictures: Sequence[Image],
    source: str,
    path: str,
    shape: images.Shape,
    pixel_range: PixelRange | None,
) -> _Converted:
    """Names and skips the broken ones."""
    stored, faults = [], []

    def records() -> Iterator[bytes]:
        results = _in_threads(functools.partial(_record, shape, pixel_range), pictures)
        results = track(results, "Converting", len(pictures), "images")
        for result, picture in zip(results, pictures, strict=True):
            if isinstance(result, UserError):
                faults.append(result)
                logger.warning("%s It is skipped.", result)
            else:
                stored.append(_Stored(picture.label, hashlib.sha256(result[ENCODED][0]).digest()))
                yield example.serialize(result)

    tfrecord.write_records(records(), path)
    if not stored:
        raise UserError(f"No image in {source} can be read. {faults[0]}")
    session.report_skipped(source, "that cannot be read", len(faults))
    return _Converted(path, stored, set())


def _record(
    shape: images.Shape, pixel_range: PixelRange | None, picture: Image
) -> Record | UserError:
    try:
        return image_record(images.read(picture.path, shape[:2], shape[2], pixel_range), 0)
    except UserError as error:
        return error


def _in_threads(convert: Callable[[Image], Any], pictures: Sequence[Image]) -> Iterator[Any]:
    """Each thread may hold an image of half a gigabyte, hence few."""
    # The threads change the process's filters of warnings, in no order.
    with (
        warnings.catch_warnings(action="ignore"),
        concurrent.futures.ThreadPoolExecutor(min(runtime.cores(), 8)) as pool,
    ):
        for start in range(0, len(pictures), 256):
            yield from pool.map(convert, pictures[start : start + 256])


def _without_copies(train: _Converted, dev: _Converted, source: str) -> dict[bool, _Converted]:
    """An image of both splits stays in the dev set, unless its class has no other to learn from."""
    of_dev = {one.digest for one in dev.stored}
    learned = {one.label for one in train.stored if one.digest not in of_dev}
    needed = {one.digest for one in train.stored if one.label not in learned}
    if of_dev <= needed:
        raise UserError(
            f"The dev images are all that {source} has of their classes. Give a --dev_source with "
            "other images, or none."
        )
    train, dev = train._replace(left_out=of_dev - needed), dev._replace(left_out=needed)
    count = sum(one.digest in split.left_out for split in (train, dev) for one in split.stored)
    session.report_skipped(source, "copies of images that the other split has", count)
    return {True: train, False: dev}


def _choose_held_out(stored: Sequence[_Stored]) -> set[bytes]:
    """Takes the lowest hashes of each class, so that all copies of an image fall on one side."""
    by_label = collections.defaultdict(set)
    for one in stored:
        by_label[one.label].add(one.digest)
    share = min(1 / _HELD_OUT_ONE_IN, _MAX_HELD_OUT / len(stored))
    # Each class keeps one to learn from, even if another class has a copy of it.
    kept = {max(digests) for digests in by_label.values()}
    held_out = {
        digest
        for digests in by_label.values()
        for digest in sorted(digests - kept)[: max(round(share * len(digests)), 1)]
    }
    if not held_out:
        raise UserError(
            "No class has two different images, so none can be held out. Give more, or "
            "--dev_source."
        )
    logger.info("No --dev_source: holding out %s images as the dev set.", f"{len(held_out):,}")
    return held_out


def _order(label: str) -> tuple[int, str]:
    """Numbers come first, by their value."""
    return (len(label) if label.isascii() and label.isdigit() else 1000), label
