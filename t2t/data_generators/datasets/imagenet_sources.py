"""ImageNet's files, as image-net.org and Kaggle offer them and as people unpack them."""

import io
import re
import zipfile
from collections.abc import Iterator

import numpy as np

from t2t.data_generators import image_sources
from t2t.data_generators.engine import session
from t2t.data_generators.image_sources import Member
from t2t.data_generators.image_utils import LABEL, Record, image_record
from t2t.errors import UserError, import_extra

_KAGGLE = "imagenet-object-localization-challenge.zip"
_SOLUTION, _MAPPING = "LOC_val_solution.csv", "LOC_synset_mapping.txt"
_DEVKIT = ("ILSVRC2012_devkit_t12.tar.gz", "ILSVRC2012_devkit_t12")
_LOGIN = "ImageNet needs a login, so t2t cannot download it."

_CLASS_ARCHIVE = re.compile(r"(n\d{8})\.tar")
# A training image has its class's WordNet id in its name, and any image may have it as its folder.
_CLASS_OF_IMAGE = re.compile(r".*/(n\d{8})(?:_\d+|/[^/]+)\.(?:jpe?g|png)", re.IGNORECASE)
_VAL_IMAGE = re.compile(r"(ILSVRC2012_val_\d{8})\.jpe?g", re.IGNORECASE)
_VAL_ANSWER = re.compile(r"(ILSVRC2012_val_\d{8})\W+(n\d{8})")


class Ilsvrc2012:
    """The classification task. Labels count from 1, in the order of the WordNet ids."""

    def __init__(self, tmp_dir: str) -> None:
        """Reads the names of all files, so that what is missing shows before hours of writing."""
        train, val, *self._lists = self.sources(tmp_dir)
        if not (train and val):
            raise UserError(
                f"{_LOGIN} Put ILSVRC2012_img_train.tar, ILSVRC2012_img_val.tar and {_DEVKIT[0]} "
                f"from https://image-net.org into --tmp_dir, {tmp_dir}. Kaggle's {_KAGGLE} works "
                "too, and so do folders train and val with a folder for each class."
            )
        self._train, self._val = train, val
        self._unpacked, packed = set[str](), set[str]()
        for member in image_sources.members(train):
            self._unpacked.update(filter(None, [_class_of(member)]))
            packed.update(_CLASS_ARCHIVE.findall(member.name))
        classes = sorted(self._unpacked | packed)
        if not 0 < len(classes) <= 1000:
            raise UserError(f"{train} has {len(classes):,} classes such as n01440764, not 1,000.")
        self._labels = {wnid: label for label, wnid in enumerate(classes, 1)}

        loose = [
            found[1]
            for member in image_sources.members(val)
            if (found := _VAL_IMAGE.fullmatch(member.name)) and not _class_of(member)
        ]
        self._answers, words = self._read_lists(needs_answers=bool(loose))
        if unknown := [name for name in loose if name not in self._answers]:
            raise UserError(
                f"The class of {unknown[0]} in {val} is not known. Put {_DEVKIT[0]} from "
                f"https://image-net.org, or Kaggle's {_SOLUTION}, into {tmp_dir}."
            )
        self.names = [f"{wnid} {words.get(wnid, '').split(',')[0]}".strip() for wnid in classes]

    @staticmethod
    def sources(tmp_dir: str) -> list[str | None]:
        """The training images, the validation images, Kaggle's two lists, and the devkit."""
        splits = [
            (
                f"ILSVRC2012_img_{one}.tar",
                f"ILSVRC2012_img_{one}",
                f"ILSVRC/Data/CLS-LOC/{one}",
                one,
            )
            for one in ("train", "val")
        ]
        choices = [(*names, _KAGGLE) for names in (*splits, [_SOLUTION], [_MAPPING])]
        return [image_sources.find(tmp_dir, names) for names in (*choices, _DEVKIT)]

    def records(self, is_training: bool) -> Iterator[Record]:
        source, found = (
            (self._train, self._of_train()) if is_training else (self._val, self._of_val())
        )
        labelled = ((member, {LABEL: [self._labels[wnid]]}) for member, wnid in found)
        return image_sources.image_records(
            labelled, f"{source} ({'train' if is_training else 'val'})"
        )

    def _of_train(self) -> Iterator[tuple[Member, str]]:
        for member in image_sources.members(self._train):
            found = _CLASS_ARCHIVE.fullmatch(member.name)
            if wnid := _class_of(member):
                yield member, wnid
            elif found and found[1] not in self._unpacked:
                yield from ((one, found[1]) for one in image_sources.nested_members(member))

    def _of_val(self) -> Iterator[tuple[Member, str]]:
        def labelled() -> Iterator[tuple[Member, str]]:
            for member in image_sources.members(self._val):
                found = _VAL_IMAGE.fullmatch(member.name)
                wnid = _class_of(member) if found or self._val != self._train else None
                if wnid := wnid or (found and self._answers[found[1]]):
                    yield member, wnid

        reason = "of a class without training images"
        return session.without_skipped(
            labelled(), lambda one: one[1] in self._labels, self._val, reason
        )

    def _read_lists(self, needs_answers: bool) -> tuple[dict[str, str], dict[str, str]]:
        """Returns the class of each validation image, and the words for each class."""
        solution, mapping, devkit = self._lists
        rows = map(_VAL_ANSWER.search, _lines(solution, _SOLUTION))
        answers = {row[1]: row[2] for row in rows if row}
        words = {line[:9]: line[9:].strip() for line in _lines(mapping, _MAPPING)}
        return (
            _read_devkit(devkit) if devkit and needs_answers and not answers else (answers, words)
        )


def downsampled_sources(tmp_dir: str, side: int, is_training: bool) -> list[str]:
    """The PNGs of van den Oord et al. (2016), or else the arrays of Chrabaszcz et al. (2017)."""

    def find(*names: str) -> str | None:
        return image_sources.find(
            tmp_dir, [name + end for name in names for end in (".tar", ".zip", "")]
        )

    pngs = [[f"{split}_{side}x{side}"] for split in ("train", "valid")]
    parts = ["train_part1", "train_part2"] if side == 64 else ["train"]
    arrays = [[f"Imagenet{side}_{part}_npz" for part in split] for split in (parts, ["val"])]
    for train, dev in (pngs, arrays):  # Their pixels differ, so both splits come from one.
        if all(map(find, train + dev)):
            return list(filter(None, map(find, train if is_training else dev)))
    return []


def downsampled_records(tmp_dir: str, side: int, is_training: bool) -> Iterator[Record]:
    """Every label is 0, since the PNGs have none."""
    if not (sources := downsampled_sources(tmp_dir, side, is_training)):
        train = "train_part1_npz.zip, Imagenet64_train_part2" if side == 64 else "train"
        raise UserError(
            f"{_LOGIN} Put Imagenet{side}_{train}_npz.zip and Imagenet{side}_val_npz.zip from "
            f"https://image-net.org into --tmp_dir, {tmp_dir}. The files without npz in their "
            f"names are pickles, which t2t never reads. train_{side}x{side}.tar and "
            f"valid_{side}x{side}.tar work too."
        )
    for source in sources:
        members = image_sources.members(source)
        if source.endswith(("_npz", "_npz.zip", "_npz.tar")):
            for member in (one for one in members if one.name.endswith(".npz")):
                yield from (image_record(pixels, 0) for pixels in _read_arrays(member, side))
        else:
            found = ((one, {LABEL: [0]}) for one in members if one.name.endswith(".png"))
            yield from image_sources.image_records(found, source, (side, side))


def _read_arrays(member: Member, side: int) -> np.ndarray:
    """A row of `data` is a red, a green and a blue plane."""
    fault = f"{member.path} does not hold images of {side} by {side} pixels. Download it again."
    try:
        rows = np.load(io.BytesIO(member.read()), allow_pickle=False)["data"]
    except (ValueError, LookupError, EOFError, zipfile.BadZipFile) as error:
        raise UserError(fault) from error
    if rows.dtype != np.uint8 or rows.shape[1:] != (3 * side * side,):
        raise UserError(fault)
    return rows.reshape(-1, 3, side, side).transpose(0, 2, 3, 1)


def _class_of(image: Member) -> str | None:
    found = _CLASS_OF_IMAGE.fullmatch(image.path)
    return found[1] if found else None


def _lines(source: str | None, name: str) -> list[str]:
    member = image_sources.read_member([source], name)
    return member.read().decode("utf-8-sig", "replace").splitlines() if member else []


def _read_devkit(devkit: str) -> tuple[dict[str, str], dict[str, str]]:
    """Its answers number the classes in an order of their own, which `meta.mat` gives."""
    loadmat = import_extra("scipy.io", "imagenet").loadmat
    meta = image_sources.read_member([devkit], "meta.mat")
    numbers = " ".join(_lines(devkit, "ILSVRC2012_validation_ground_truth.txt")).split()
    try:
        synsets = loadmat(io.BytesIO(meta.read() if meta else b""), squeeze_me=True)["synsets"]
        wnids = {int(one["ILSVRC2012_ID"]): str(one["WNID"]) for one in synsets}
        answers = {f"ILSVRC2012_val_{n:08d}": wnids[int(one)] for n, one in enumerate(numbers, 1)}
        return answers, {str(one["WNID"]): str(one["words"]) for one in synsets}
    except Exception as error:  # SciPy's reader fails in many ways.
        raise UserError(f"{devkit} is not ILSVRC 2012's devkit. Download it again.") from error
