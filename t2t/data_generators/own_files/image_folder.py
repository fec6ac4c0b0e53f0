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
from t2t.data_generators.engine import manifest, session
from t2t.data_generators.engine.session import format_counts
from t2t.data_generators.image_utils import ENCODED, LABEL, Image2ClassProblem, Record, image_record
from t2t.data_generators.own_files import media_folders
from t2t.data_generators.own_files.media_folders import (
    HELD_OUT_ONE_IN,
    MAX_SIDE,
    MediaFolderProblem,
)
from t2t.data_generators.problem import DatasetSplit
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.io import example, files, images, tfrecord
from t2t.io.pixel_ranges import PixelRange
from t2t.io.progress import track
from t2t.tensors import Features

logger = logging.getLogger(__name__)

_STORED_SIDE = 128  # The largest that an hparams set of the Image Transformer generates.
_MAX_HELD_OUT = 2000
_IMAGES_PER_SHARD = 2000
_NO_CLASS = "(in no folder)"


class _ImageFile(NamedTuple):
    path: str
    label: str


class _Stored(NamedTuple):
    label: str
    digest: bytes


class _Converted(NamedTuple):
    """A file of records without their labels."""

    path: str
    stored: list[_Stored]
    left_out: set[bytes]


@registry.register_problem
class ImageFolder(MediaFolderProblem, Image2ClassProblem):
    """Datagen brings all images to one size. The hparam `img_len` scales them from there."""

    default_model = "resnet"
    default_hparams_set = "resnet_pictures"
    datagen_options = ("source", "dev_source", "image_size")
    is_small = False

    _usage = "--source=FOLDER"
    _labels: Sequence[str] = ()
    _train_count = 0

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
        self._labels = self._load_description(data_dir, "labels")["labels"]
        self.stored_size = self._shape[:2]
        return super().feature_encoders(data_dir)

    def preprocess_example(self, example: Features, mode: str, hparams: HParams) -> Features:
        """A classifier gets values from -1 to 1, since brightness may be what tells a class."""
        import tensorflow as tf

        image, side = example["inputs"], hparams.get("img_len")
        if self._was_reversed:
            image = image_transforms.center_square(image, side) if side else image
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
        if (self.image_size or 0) > MAX_SIDE:
            raise UserError(f"--image_size must be at most {MAX_SIDE}.")
        source, dev_source = media_folders.split_folders(self.source, self.dev_source)
        image_files = _find_images(source)
        lone_label = (
            image_files[0].label if len({one.label for one in image_files}) == 1 else _NO_CLASS
        )
        in_dev = _find_images(dev_source, lone_label) if dev_source else []
        self._shape = _median_shape(image_files, self.image_size)
        paths = [one.path for one in (*image_files, *in_dev)]
        self.pixel_range = media_folders.measure_range(paths, lambda path: [images.extent(path)])
        convert = functools.partial(_convert, shape=self._shape, pixel_range=self.pixel_range)
        with files.scratch(data_dir) as scratch:
            train = convert(image_files, source, os.path.join(scratch, "train"))
            counts = collections.Counter(one.label for one in train.stored)
            self._labels, self._train_count = sorted(counts, key=_order), counts.total()
            if dev_source:
                dev = convert(
                    self._of_known_classes(in_dev, dev_source), dev_source, f"{train.path}-dev"
                )
                self._splits = _without_copies(train, dev, source)
            else:
                held_out = _choose_held_out(train.stored)
                self._splits = {
                    True: train._replace(left_out=held_out),
                    False: train._replace(left_out={one.digest for one in train.stored} - held_out),
                }
            self._save_description(data_dir, dev_source, labels=self._labels)
            super().generate_data(data_dir, tmp_dir, task_id)
        logger.info("Images are stored as %d by %d pixels in %d channels.", *self._shape)
        logger.info("%s classes: %s.", f"{len(counts):,}", format_counts(counts))

    def generator(self, data_dir: str, tmp_dir: str, is_training: bool) -> Iterator[Record]:
        split = self._splits[is_training]
        ids = {label: id_ for id_, label in enumerate(self._labels)}
        for record, one in zip(tfrecord.read_records(split.path), split.stored, strict=True):
            if one.digest not in split.left_out:
                yield example.parse(record) | {LABEL: [ids[one.label]]}

    def _of_known_classes(self, image_files: list[_ImageFile], dev_source: str) -> list[_ImageFile]:
        known = set(self._labels)
        stray = collections.Counter(one.label for one in image_files if one.label not in known)
        fault = f"{dev_source} has classes that the training images lack: {format_counts(stray)}."
        if stray.total() == len(image_files):
            raise UserError(f"{fault} It has no others. Give another --dev_source.")
        if stray:
            logger.info("%s They count as wrong in the accuracy.", fault)
        session.report_skipped(dev_source, manifest.UNKNOWN_CLASS, stray.total())
        return [one for one in image_files if one.label in known]


def _find_images(source: str, lone_label: str = "picture") -> list[_ImageFile]:
    """Each folder in `source` is a class. Without any, all images get `lone_label`.

    Its default is stored with the data and printed by trained models, so it must not change.
    """
    entries = media_folders.visible_entries(source)
    folders = [path for path in entries if files.is_dir(path)]
    loose = [_ImageFile(path, lone_label) for path in sorted({*entries} - {*folders})]
    labeled = [
        _ImageFile(path, media_folders.folder_label(folder))
        for folder in folders
        for path in images.visible_files(folder)
    ]
    found, strays = (
        [one for one in some if images.is_named_as_image(one.path)] for some in (labeled, loose)
    )
    others = len(labeled) + len(loose) - len(found) - len(strays)
    session.report_skipped(source, "files that are no images", others)
    if not found and not strays:
        raise UserError(f"{source} holds no images, such as files that end in .png or .jpg.")
    if found and strays:
        logger.warning("Images in no class's folder are skipped, such as %s.", strays[0].path)
        session.report_skipped(source, "in no class's folder", len(strays))
    return found or strays


def _median_shape(image_files: Sequence[_ImageFile], side: int | None) -> images.Shape:
    """The median height and width, within bounds. One image in colour makes three channels."""
    shapes = []
    for image_file in track(image_files, "Measuring", len(image_files), "images"):
        with contextlib.suppress(UserError):  # `_convert` reports it.
            shapes.append(images.shape_of(image_file.path))
    heights, widths, channels = zip(*shapes or [(1, 1, 1)], strict=True)
    if side:
        return side, side, max(channels)
    median = statistics.median_low(heights), statistics.median_low(widths)
    scale = min(1, _STORED_SIDE / min(median), 4 * _STORED_SIDE / max(median))
    height, width = (max(round(scale * length), 1) for length in median)
    return height, width, max(channels)


def _convert(
    image_files: Sequence[_ImageFile],
    source: str,
    path: str,
    shape: images.Shape,
    pixel_range: PixelRange | None,
) -> _Converted:
    """Writes the images to one file of records, and reports and skips the broken ones."""
    stored, faults = [], []

    def records() -> Iterator[bytes]:
        results = _in_threads(functools.partial(_record, shape, pixel_range), image_files)
        results = track(results, "Converting", len(image_files), "images")
        for result, image_file in zip(results, image_files, strict=True):
            if isinstance(result, UserError):
                faults.append(result)
                logger.warning("%s It is skipped.", result)
            else:
                stored.append(
                    _Stored(image_file.label, hashlib.sha256(result[ENCODED][0]).digest())
                )
                yield example.serialize(result)

    tfrecord.write_records(records(), path)
    if not stored:
        raise UserError(f"No image in {source} can be read. {faults[0]}")
    session.report_skipped(source, "that cannot be read", len(faults))
    return _Converted(path, stored, set())


def _record(
    shape: images.Shape, pixel_range: PixelRange | None, image_file: _ImageFile
) -> Record | UserError:
    try:
        return image_record(images.read(image_file.path, shape[:2], shape[2], pixel_range), 0)
    except UserError as error:
        return error


def _in_threads(
    convert: Callable[[_ImageFile], Any], image_files: Sequence[_ImageFile]
) -> Iterator[Any]:
    """Each thread may hold an image of half a gigabyte, so there are few of them."""
    # The threads change the process's filters of warnings, in no order.
    with (
        warnings.catch_warnings(action="ignore"),
        concurrent.futures.ThreadPoolExecutor(min(runtime.cores(), 8)) as pool,
    ):
        for start in range(0, len(image_files), 256):
            yield from pool.map(convert, image_files[start : start + 256])


def _without_copies(train: _Converted, dev: _Converted, source: str) -> dict[bool, _Converted]:
    """An image of both splits stays in the dev set, unless its class has no other to learn from."""
    in_dev = {one.digest for one in dev.stored}
    learned = {one.label for one in train.stored if one.digest not in in_dev}
    needed = {one.digest for one in train.stored if one.label not in learned}
    if in_dev <= needed:
        raise UserError(
            f"The dev images are all that {source} has of their classes. Give a --dev_source with "
            "other images, or none."
        )
    train, dev = train._replace(left_out=in_dev - needed), dev._replace(left_out=needed)
    count = sum(one.digest in split.left_out for split in (train, dev) for one in split.stored)
    session.report_skipped(source, "copies of images that the other split has", count)
    return {True: train, False: dev}


def _choose_held_out(stored: Sequence[_Stored]) -> set[bytes]:
    """Takes the lowest hashes of each class, so that all copies of an image fall on one side."""
    by_label = collections.defaultdict(set)
    for one in stored:
        by_label[one.label].add(one.digest)
    share = min(1 / HELD_OUT_ONE_IN, _MAX_HELD_OUT / len(stored))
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
