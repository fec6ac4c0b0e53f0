"""CelebA (Liu et al., 2015): 202,599 aligned faces of 218 by 178 pixels."""

import logging
import re
from collections.abc import Iterator

from t2t import registry
from t2t.data_generators import image_sources, image_transforms
from t2t.data_generators.engine import shard_writing
from t2t.data_generators.image_sources import Member
from t2t.data_generators.image_utils import Image2ImageProblem, ImageProblem, Record
from t2t.data_generators.modality_type import ModalityType
from t2t.data_generators.problem import DatasetSplit, SpaceID
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.tensors import Features

logger = logging.getLogger(__name__)

_SIZE = (218, 178)
_KAGGLE = ("celeba-dataset.zip", "archive.zip")
_IMAGES = ("img_align_celeba.zip", "img_align_celeba", "Img/img_align_celeba.zip", *_KAGGLE)
_IMAGE = re.compile(r"\d{6}\.jpg")
# For each list: its number of values, its makers' name, and Tensor2Tensor's for the download.
_LISTS = {
    "attributes": (40, "list_attr_celeba", "celeba_attr"),
    "landmarks": (10, "list_landmarks_align_celeba", "celeba_landmarks_align"),
    "partition": (1, "list_eval_partition", "list_eval_partition"),
}
_SHARDS = {DatasetSplit.TRAIN: 100, DatasetSplit.EVAL: 10, DatasetSplit.TEST: 10}
_LAST_NUMBERS = (162_770, 182_637)  # Of the official training and dev images.

Table = dict[str, list[int]]


@registry.register_problem
class ImageCeleba(ImageProblem):
    """The data of all forms. With `_rev`, the whole images are targets without a label."""

    stored_size = _SIZE

    def dataset_filename(self) -> str:
        return "image_celeba"

    def source_files(self, tmp_dir: str) -> list[str] | None:
        lists = (image_sources.find(tmp_dir, _names(feature)) for feature in _LISTS)
        return image_sources.fixed_files([image_sources.find(tmp_dir, _IMAGES), *lists])

    def generate_data(self, data_dir: str, tmp_dir: str, task_id: int | None = -1) -> None:
        if not (source := image_sources.find(tmp_dir, _IMAGES)):
            raise UserError(
                "t2t cannot download CelebA, which its makers offer on Google Drive. Get "
                "img_align_celeba.zip, list_attr_celeba.txt and list_landmarks_align_celeba.txt "
                "from https://mmlab.ie.cuhk.edu.hk/projects/CelebA.html, or celeba-dataset.zip "
                f"from Kaggle, and put them into --tmp_dir, {tmp_dir}."
            )
        tables = {name: table for name in _LISTS if (table := _read_list(tmp_dir, source, name))}
        if absent := [name for name in ("attributes", "landmarks") if name not in tables]:
            logger.info("%s has no list of %s, which no model reads.", tmp_dir, " or ".join(absent))
        names = [one.name for one in image_sources.members(source) if _IMAGE.fullmatch(one.name)]
        parts = {_part(name, tables) for name in names} | {0}
        for part, (split, shards) in enumerate(_SHARDS.items()):
            if part in parts:
                paths = self.data_filepaths(split, data_dir, shards, shuffled=False)
                found = _faces(source, part, tables)
                records = image_sources.image_records(found, f"{source} ({split})", _SIZE)
                shard_writing.generate_files(records, paths)
                shard_writing.shuffle_dataset(paths)

    def hparams(self, defaults: HParams, model_hparams: HParams) -> None:
        if not (self._was_reversed or self._was_copy):
            raise UserError(
                f"{self.name} has no targets. Use --problem={self.name}_rev, image_celeba32 or "
                "img2img_celeba, which read the same data."
            )
        defaults.modality, defaults.vocab_size = {"inputs": ModalityType.IMAGE}, {"inputs": 256}
        defaults.input_space_id = SpaceID.IMAGE

    def preprocess_example(self, example: Features, mode: str, hparams: HParams) -> Features:
        return example


@registry.register_problem
class Img2imgCeleba(Image2ImageProblem, ImageCeleba):
    """From 8 by 8 pixels to 32 by 32, of the face without its margins."""

    _sides = (8, 32)

    def preprocess_example(self, example: Features, mode: str, hparams: HParams) -> Features:
        return image_transforms.super_resolution(example["inputs"][40:-40, 20:-20], *self._sides)


@registry.register_problem
class Img2imgCeleba64(Img2imgCeleba):
    _sides = (8, 64)


@registry.register_problem
class ImageCeleba32(Img2imgCeleba):
    """The inputs equal the targets, so it suits models that ignore their inputs."""

    _sides = (32, 32)


@registry.register_problem
class ImageCeleba64(ImageCeleba32):
    _sides = (64, 64)


def _faces(source: str, part: int, tables: dict[str, Table]) -> Iterator[tuple[Member, Record]]:
    for member in image_sources.members(source):
        if _IMAGE.fullmatch(member.name) and _part(member.name, tables) == part:
            features = (name for name in tables if name != "partition")
            yield member, {name: _row(member.name, tables, name) for name in features}


def _part(image: str, tables: dict[str, Table]) -> int:
    """0 is training, 1 dev and 2 test."""
    if "partition" in tables:
        return _row(image, tables, "partition")[0]
    return sum(int(image[:6]) > last for last in _LAST_NUMBERS)


def _row(image: str, tables: dict[str, Table], feature: str) -> list[int]:
    if image not in tables[feature]:
        raise UserError(f"The list {_LISTS[feature][1]} lacks {image}. Download it again.")
    return tables[feature][image]


def _names(feature: str) -> list[str]:
    _, name, old_name = _LISTS[feature]
    folders = ("", "Anno/", "Eval/")
    return [*(f"{at}{name}.{kind}" for at in folders for kind in ("txt", "csv")), old_name]


def _read_list(tmp_dir: str, source: str, feature: str) -> Table | None:
    """The makers' lists are separated by spaces, and Kaggle's by commas."""
    names = _names(feature)
    places = image_sources.find(tmp_dir, names), source if source.endswith(_KAGGLE) else None
    if not (member := image_sources.read_member(places, *names)):
        return None
    lines = member.read().decode("utf-8-sig", "replace").splitlines()
    rows = [words for line in lines if (words := re.findall(r'[^\s,;"]+', line))]
    rows, count = [row for row in rows if _IMAGE.fullmatch(row[0])], _LISTS[feature][0]
    values = re.compile("[012]" if feature == "partition" else r"-?[0-9]{1,9}")
    if not rows or any(
        len(row) != count + 1 or not all(map(values.fullmatch, row[1:])) for row in rows
    ):
        raise UserError(f"{member.path} is not CelebA's list of {feature}. Download it again.")
    return {row[0]: list(map(int, row[1:])) for row in rows}
