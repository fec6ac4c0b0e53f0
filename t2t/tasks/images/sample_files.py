"""What t2t-decoder does with a generator of images: it writes PNGs and a contact sheet."""

import logging
import os
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.inference import records
from t2t.io import files, images
from t2t.tasks.images import finding
from t2t.tasks.images.contact_sheet import contact_sheet
from t2t.tasks.images.generator import ImageGenerator, check_count
from t2t.tasks.text import decode_splits

logger = logging.getLogger(__name__)

_USUAL_COUNT = 20
_MOST_ON_A_SHEET = 400
_MOST_COLUMNS = 20


class _Wish(NamedTuple):
    label: int
    stored: np.ndarray | None = None  # The image to complete.
    path: str = ""


def draw_freely(model: ImageGenerator, options: HParams) -> None:
    """The classes take turns, so that each has a column of the sheet."""
    labels = model.in_turn(_count(options, _USUAL_COUNT))
    has_columns = 1 < len(model.classes) <= _MOST_COLUMNS
    _write(model, labels, None, [], len(model.classes) * has_columns, options)


def complete_split(model: ImageGenerator, split: str, options: HParams) -> None:
    options = options.replace(num_samples=_count(options, _USUAL_COUNT))
    examples = list(decode_splits.stored_examples(model, split, options))
    labels = np.array([one["inputs"][0] if model.classes else 0 for one in examples])
    given = np.array([one["targets"] for one in examples], np.uint8).reshape(-1, *model.shape)
    _write(model, labels, given, [], 0, options)


def draw_from_file(model: ImageGenerator, options: HParams) -> None:
    """Completes an image or a folder's, or reads lines of labels or else of paths."""
    source = options.decode_from_file
    if finding.holds_images(source):
        lines = finding.images_at(source)
    else:
        lines = records.read_records(records.shard_of(source, options), options.delimiter)
    wishes, faults = _wishes(model, [line.strip() for line in lines if line.strip()], source)
    stored = [one.stored for one in wishes if one.stored is not None]
    if 0 < len(stored) < len(wishes):
        raise UserError(f"{source} has both labels to draw and images to complete. Give one kind.")

    count = _count(options, 1, len(wishes))
    labels = np.repeat([one.label for one in wishes], count)
    given = np.repeat(model.as_targets(stored), count, axis=0) if stored else None
    paths = [one.path for one in wishes for _ in range(count) if stored]
    _write(model, labels, given, paths, count if 1 < count <= _MOST_COLUMNS else 0, options)
    finding.refuse_skipped(faults)


def _wishes(
    model: ImageGenerator, lines: Sequence[str], source: str
) -> tuple[list[_Wish], list[str]]:
    """Names and skips the lines that cannot be met."""
    wishes, faults = [], []
    for line in lines:
        try:
            wishes.append(_wish(model, line))
        except UserError as error:
            faults.append(str(error))
    if not wishes:
        raise UserError(f"{source} has nothing to draw. {faults[0] if faults else 'It is empty.'}")
    for fault in faults:
        logger.warning("%s It is skipped.", fault)
    return wishes, faults


def _wish(model: ImageGenerator, line: str) -> _Wish:
    path, _, label = line.partition("\t")
    if line in model.classes or not (finding.is_named_as_image(path) or label):
        return _Wish(model.label_ids([line])[0])
    stored = model.read(path)
    if not model.classes:
        return _Wish(0, stored, path)
    folder = os.path.basename(os.path.dirname(files.absolute(path)))
    if not label and folder not in model.classes and len(model.classes) > 1:
        raise UserError(
            f"{path} needs a class: put it into a folder of that name, such as "
            f"{model.classes[0]!r}, or list it with a tab and the class."
        )
    label = label.strip() or (folder if folder in model.classes else model.classes[0])
    return _Wish(model.label_id(label), stored, path)


def _count(options: HParams, usual: int, times: int = 1) -> int:
    count = options.num_samples if options.num_samples >= 0 else usual
    check_count(count * times)
    return count


def _write(
    model: ImageGenerator,
    labels: np.ndarray,
    given: np.ndarray | None,
    sources: Sequence[str],
    columns: int,
    options: HParams,
) -> None:
    """Prints the path of each image, with its class and its source if it has them."""
    if not len(labels):
        raise UserError("There is nothing to draw. Is num_samples 0?")
    sheet, stem = _places(records.shard_of(options.decode_to_file or "samples", options))
    names = [model.classes[label] if model.classes else "" for label in labels]
    paths = [f"{stem}{n:05d}{_slug(name)}.png" for n, name in enumerate(names)]
    if {*map(files.canonical, sources)} & {*map(files.canonical, [sheet, *paths])}:
        raise UserError("The outputs would replace the inputs. Give another --decode_to_file.")
    files.make_dirs(os.path.dirname(sheet) or ".")

    pictures = model.draw(labels, given, options)
    for path, pixels in zip(paths, pictures, strict=True):
        images.write_png(path, pixels)
    images.write_png(sheet, contact_sheet(pictures[:_MOST_ON_A_SHEET], columns))
    rows = zip(paths, names, sources or [""] * len(paths), strict=True)
    records.write_records(None, [records.flat("\t".join(filter(None, row))) for row in rows])
    logger.info("Wrote %s images and the contact sheet %s", f"{len(paths):,}", sheet)


def _places(target: str) -> tuple[str, str]:
    """Returns the sheet's path, and what those of the images start with."""
    if target.lower().endswith(".png"):
        return target, target[: -len(".png")] + "-"
    if target == "-" or files.is_file(target):
        raise UserError(f"{target} cannot take images. Name a folder, or a sheet such as x.png.")
    return os.path.join(target, "sheet.png"), os.path.join(target, "")


def _slug(label: str) -> str:
    return "-" + re.sub(r"\W+", "_", label)[:40] if label else ""
