"""Finds the images in a user's folder, and their classes."""

import logging
import os
import unicodedata
from collections.abc import Callable, Sequence
from typing import NamedTuple

from t2t.data_generators.engine import session
from t2t.errors import MissingExtraError, UserError
from t2t.io import files, pixel_ranges
from t2t.io.images import EXTENSIONS
from t2t.io.progress import track

logger = logging.getLogger(__name__)

_DEV_FOLDERS = ("dev", "val", "valid", "validation", "test")
_LEFT_BY_SYSTEMS = (".", "__MACOSX", "@eaDir", "$RECYCLE.BIN")


class Image(NamedTuple):
    path: str
    label: str


def split_folders(source: str, dev_source: str | None) -> tuple[str, str | None]:
    """Looks into a source that holds just `train`, and such as `val` or `test`."""
    for folder in filter(None, (source, dev_source)):
        if not files.is_dir(folder):
            raise UserError(f"{folder} is not a folder. Give one with a folder for each class.")
    inner = {_label(path).lower(): path for path in _entries(source) if files.is_dir(path)}
    if "train" not in inner or inner.keys() - {"train", *_DEV_FOLDERS}:
        return source, dev_source
    dev_source = dev_source or next((inner[name] for name in _DEV_FOLDERS if name in inner), None)
    evaluating = f" and evaluating on {dev_source}" if dev_source else ""
    logger.info("Training on %s%s.", inner["train"], evaluating)
    return inner["train"], dev_source


def is_test_folder(given: str | None, dev_source: str | None) -> bool:
    """Whether `split_folders` took `test` for want of a dev folder."""
    return not given and dev_source is not None and _label(dev_source).lower() == "test"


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


def find(source: str, lone_label: str = "picture") -> list[Image]:
    """Each folder in `source` is a class. Without any, all images get `lone_label`."""
    entries = _entries(source)
    folders = [path for path in entries if files.is_dir(path)]
    loose = [Image(path, lone_label) for path in sorted({*entries} - {*folders})]
    labeled = [Image(path, _label(folder)) for folder in folders for path in below(folder)]
    found, strays = (
        [one for one in some if one.path.lower().endswith(EXTENSIONS)] for some in (labeled, loose)
    )
    others = len(labeled) + len(loose) - len(found) - len(strays)
    session.report_skipped(source, "files that are no images", others)
    if not found and not strays:
        raise UserError(f"{source} holds no images, such as files that end in .png or .jpg.")
    if found and strays:
        logger.warning("Images in no class's folder are skipped, such as %s.", strays[0].path)
        session.report_skipped(source, "in no class's folder", len(strays))
    return found or strays


def _entries(folder: str) -> list[str]:
    paths = files.list_dir(folder)
    return [path for path in paths if not os.path.basename(path).startswith(_LEFT_BY_SYSTEMS)]


def below(folder: str) -> list[str]:
    def is_shown(path: str) -> bool:
        return not any(part.startswith(_LEFT_BY_SYSTEMS) for part in path[len(folder) :].split("/"))

    return list(filter(is_shown, files.walk(folder)))


def _label(folder: str) -> str:
    """macOS stores accents apart from their letters, and a name on Linux need not be UTF-8."""
    name = os.fsencode(os.path.basename(folder)).decode(errors="backslashreplace")
    return " ".join(unicodedata.normalize("NFC", name).split())
