"""What `image_folder` and `video_folder` share: their splits, pixel range and description."""

import logging
import os
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any

from t2t.data_generators.problem import Problem
from t2t.errors import MissingExtraError, UserError
from t2t.io import files, images, pixel_ranges
from t2t.io.progress import track

logger = logging.getLogger(__name__)

MAX_SIDE = 4096
HELD_OUT_ONE_IN = 10
_TRAIN_FOLDERS, _TEST_FOLDERS = ("train", "training"), ("test", "testing")
_DEV_FOLDERS = ("dev", "val", "valid", "validation", "eval", *_TEST_FOLDERS)


class MediaFolderProblem(Problem):
    """The data folder describes the stored images, so that training needs no flags of datagen."""

    source: str | None = None
    dev_source: str | None = None
    image_size: int | None = None
    pixel_range: pixel_ranges.PixelRange | None = None

    _usage: str  # The flag that datagen needs.
    _shape: images.Shape = (64, 64, 3)

    @property
    def num_channels(self) -> int:
        return self._shape[2]

    def _description_path(self, data_dir: str) -> str:
        return os.path.join(data_dir, f"vocab.{self.dataset_filename()}.json")

    def _save_description(self, data_dir: str, dev_source: str | None, **fields: Any) -> None:
        """`dev_source` is the folder that was read, which `split_folders` may have chosen."""
        description = {"shape": self._shape, **fields}
        if self.pixel_range:
            description["pixel_range"] = self.pixel_range
        if not self.dev_source and dev_source and folder_label(dev_source).lower() in _TEST_FOLDERS:
            description["dev_is_test_set"] = True
        files.write_json(self._description_path(data_dir), description)

    def _load_description(self, data_dir: str, *lists: str) -> dict[str, Any]:
        """Sets the attributes that both problems have. `lists` are further keys that must exist."""
        if not data_dir or not files.exists(path := self._description_path(data_dir)):
            raise UserError(
                f"{data_dir or '--data_dir'} holds no data of {self.name}. Generate it with: "
                f"t2t-datagen --problem={self.name} --data_dir=DIR {self._usage}"
            )
        match description := files.read_json(path):
            case {"shape": [int(height), int(width), int(channels)]} if all(
                isinstance(description.get(key), list) for key in lists
            ):
                self._shape = height, width, channels
            case _:
                raise UserError(f"{path} is damaged. Run t2t-datagen again.")
        self.pixel_range = description.get("pixel_range")
        self.dev_is_test_set = description.get("dev_is_test_set", False)
        return description


def split_folders(source: str, dev_source: str | None) -> tuple[str, str | None]:
    """Returns the train and dev folders. `source` may hold them, as `train` and `val` or such."""
    for folder in filter(None, (source, dev_source)):
        if not files.is_dir(folder):
            raise UserError(f"{folder} is not a folder. Give one with a folder for each class.")
    inner = {
        folder_label(path).lower(): path for path in visible_entries(source) if files.is_dir(path)
    }
    train, dev = (
        next((inner[name] for name in names if name in inner), None)
        for names in (_TRAIN_FOLDERS, _DEV_FOLDERS)
    )
    others = [path for name, path in inner.items() if path != train and name not in _DEV_FOLDERS]
    # Beside "bus" and "car", "train" is a class.
    if not train or (others and not (dev and any(map(files.is_dir, visible_entries(train))))):
        return source, dev_source
    dev_source = dev_source or dev
    evaluating = f" and evaluating on {dev_source}" if dev_source else ""
    logger.info("Training on %s%s.", train, evaluating)
    if others:
        logger.warning("Leaving out %s, which belongs to no split.", ", ".join(others))
    return train, dev_source


def measure_range(
    paths: Sequence[str], extents_of: Callable[[str], list[pixel_ranges.Extent | None]]
) -> pixel_ranges.PixelRange | None:
    """Returns one range for all the images that have more than 8 bits, if any has."""
    extents = []
    for path in track(paths, "Finding the range", len(paths), "files"):
        try:
            extents += extents_of(path)
        except MissingExtraError:
            raise
        except UserError:
            continue  # Converting reports it.
    if chosen := pixel_ranges.choose(extents):
        logger.info("In images of more than 8 bits, %g to %g is stored as 0 to 255.", *chosen)
    return chosen


def visible_entries(folder: str) -> list[str]:
    paths = files.list_dir(folder)
    return [path for path in paths if not os.path.basename(path).startswith(images.HIDDEN_PREFIXES)]


def folder_label(folder: str) -> str:
    """macOS stores accents apart from their letters, and a name on Linux need not be UTF-8."""
    name = os.fsencode(os.path.basename(folder)).decode(errors="backslashreplace")
    return " ".join(unicodedata.normalize("NFC", name).split())
