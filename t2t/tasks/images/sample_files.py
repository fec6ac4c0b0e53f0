"""What t2t-decoder does with a generator of images: it writes PNGs and a contact sheet."""

import logging
import math
import os
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from t2t.data_generators.own_files.media_folders import folder_label
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.inference import records
from t2t.io import files, images
from t2t.tasks.images.generator import ImageGenerator, ImageTranslator, check_count
from t2t.tasks.text import decoding

logger = logging.getLogger(__name__)

_DEFAULT_COUNT = 20
_MAX_IMAGES_PER_SHEET = 400
_MAX_COLUMNS = 20
_GAP = 2  # Pixels between the images of a sheet.


class _Prompt(NamedTuple):
    label: int
    stored: np.ndarray | None = None  # The image to complete or to translate.
    path: str = ""


def holds_images(source: str) -> bool:
    """Whether the path is an image or a folder, and not a list."""
    return images.is_named_as_image(source) or files.is_dir(source)


def sample_freely(model: ImageGenerator, options: HParams) -> None:
    """Cycles through the classes, so that each has a column of the sheet."""
    labels = model.cycled_labels(_count(options, _DEFAULT_COUNT))
    has_columns = 1 < len(model.classes) <= _MAX_COLUMNS
    _write(model, labels, None, [], len(model.classes) * has_columns, options)


def complete_split(model: ImageGenerator, split: str, options: HParams) -> None:
    options = options.replace(num_samples=_count(options, _DEFAULT_COUNT))
    examples = list(decoding.stored_examples(model, split, options))
    labels = np.array([one["inputs"][0] if model.classes else 0 for one in examples])
    given = np.array([one["targets"] for one in examples], np.uint8).reshape(-1, *model.shape)
    _write(model, labels, given, [], 0, options)


def translate_split(model: ImageTranslator, split: str, options: HParams) -> None:
    options = options.replace(num_samples=_count(options, _DEFAULT_COUNT))
    inputs = np.array([one["inputs"] for one in decoding.stored_examples(model, split, options)])
    _write(model, inputs, None, [], 0, options)


def sample_from_file(model: ImageGenerator, options: HParams) -> None:
    """Completes or translates an image or a folder of them, or reads a list of labels or paths."""
    source = options.decode_from_file
    if holds_images(source):
        lines = images.images_at(source)
    else:
        lines = records.read_records(records.shard_of(source, options), options.delimiter)
    prompts, errors = _parse_prompts(model, filter(None, map(str.strip, lines)), source)
    stored = [one.stored for one in prompts if one.stored is not None]
    if 0 < len(stored) < len(prompts):
        raise UserError(f"{source} has both labels to draw and images to complete. Give one kind.")

    count = _count(options, 1, len(prompts))
    if isinstance(model, ImageTranslator):
        labels, given = np.repeat(stored, count, axis=0), None
    else:
        labels = np.repeat([one.label for one in prompts], count)
        given = np.repeat(model.as_targets(stored), count, axis=0) if stored else None
    paths = [one.path for one in prompts for _ in range(count) if stored]
    _write(model, labels, given, paths, count if 1 < count <= _MAX_COLUMNS else 0, options)
    records.refuse_skipped(errors)


def _parse_prompts(
    model: ImageGenerator, lines: Iterable[str], source: str
) -> tuple[list[_Prompt], list[str]]:
    """Warns of the lines that name no known class or readable image, and skips them."""
    prompts, errors = [], []
    for line in lines:
        try:
            prompts.append(_parse_prompt(model, line))
        except UserError as error:
            errors.append(str(error))
    if not prompts:
        raise UserError(f"{source} has nothing to draw. {errors[0] if errors else 'It is empty.'}")
    for message in errors:
        logger.warning("%s It is skipped.", message)
    return prompts, errors


def _parse_prompt(model: ImageGenerator, line: str) -> _Prompt:
    path, _, label = line.partition("\t")
    is_path = images.is_named_as_image(path) or label or isinstance(model, ImageTranslator)
    if line in model.classes or not is_path:
        return _Prompt(model.label_ids([line])[0])
    stored = model.read(path)
    if not model.classes:
        return _Prompt(0, stored, path)
    folder = folder_label(os.path.dirname(files.absolute(path)))
    if not label and folder not in model.classes and len(model.classes) > 1:
        raise UserError(
            f"{path} needs a class: put it into a folder of that name, such as "
            f"{model.classes[0]!r}, or list it with a tab and the class."
        )
    label = label.strip() or (folder if folder in model.classes else model.classes[0])
    return _Prompt(model.label_id(label), stored, path)


def _count(options: HParams, default: int, times: int = 1) -> int:
    count = options.num_samples if options.num_samples >= 0 else default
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
    sheet, stem = _output_paths(records.shard_of(options.decode_to_file or "samples", options))
    names = [model.classes[label] if model.classes else "" for label in labels]
    paths = [f"{stem}{n:05d}{_slug(name)}.png" for n, name in enumerate(names)]
    records.refuse_overwriting([sheet, *paths], sources)
    files.make_dirs(os.path.dirname(sheet) or ".")

    samples = model.draw(labels, given, options)
    for path, pixels in zip(paths, samples, strict=True):
        images.write_png(path, pixels)
    images.write_png(sheet, contact_sheet(samples[:_MAX_IMAGES_PER_SHEET], columns))
    rows = zip(paths, names, sources or [""] * len(paths), strict=True)
    records.write_records(None, [records.flat("\t".join(filter(None, row))) for row in rows])
    logger.info("Wrote %s images and the contact sheet %s", f"{len(paths):,}", sheet)


def _output_paths(target: str) -> tuple[str, str]:
    """Returns the sheet's path, and what those of the images start with."""
    if target.lower().endswith(".png"):
        return target, target[: -len(".png")] + "-"
    if target == "-" or files.is_file(target):
        raise UserError(f"{target} cannot take images. Name a folder, or a sheet such as x.png.")
    return os.path.join(target, "sheet.png"), os.path.join(target, "")


def _slug(label: str) -> str:
    return "-" + re.sub(r"\W+", "_", label)[:40] if label else ""


def contact_sheet(images: np.ndarray, columns: int = 0) -> np.ndarray:
    """Lays [count, height, width, channels] out in rows, on white. By default it is near square."""
    count, height, width, channels = images.shape
    columns = min(columns, count) or math.ceil(math.sqrt(count))
    rows = math.ceil(count / columns)
    margins = [(0, rows * columns - count), (_GAP, 0), (_GAP, 0), (0, 0)]
    cells = np.pad(images.astype(np.uint8), margins, constant_values=255)
    grid = cells.reshape(rows, columns, height + _GAP, width + _GAP, channels).swapaxes(1, 2)
    sheet = grid.reshape(rows * (height + _GAP), columns * (width + _GAP), channels)
    return np.pad(sheet, [(0, _GAP), (0, _GAP), (0, 0)], constant_values=255)
