"""Plots BLEU over training in TensorBoard, from a folder of translations named `NAME-STEP`."""

import logging
import os
import re
import time
from collections.abc import Callable, Iterator, Mapping

from t2t.errors import UserError
from t2t.io import files
from t2t.io.summaries import SummaryWriter

logger = logging.getLogger(__name__)

_POLL_SECONDS = 2.0
_LAST_STEP_FILE = "last_evaluated_step.txt"
_TOKENIZERS_FILE = "tokenizers.json"


def write_curve(
    translations_dir: str,
    event_dir: str,
    score_file: Callable[[str], Mapping[str, float]],
    min_steps: int | None = None,
    wait_minutes: float = 0,
    report_zero: bool | None = None,
) -> None:
    """Records the scores, by tag, that `score_file` gives each translation from `min_steps` on.

    Without `min_steps` it resumes after the last step that it recorded in `event_dir`. It ends when
    no new file has come for `wait_minutes`. `report_zero`, the default when starting at step 0,
    adds a score of 0 there, at the time of the folder's oldest file.
    """
    last_step_file = os.path.join(event_dir, _LAST_STEP_FILE)
    if min_steps is None:
        min_steps = _read_step(last_step_file) + 1 if files.exists(last_step_file) else 0
    if report_zero is None:
        report_zero = min_steps == 0
    scored = 0
    with SummaryWriter(event_dir, is_result=True) as writer:
        for step, path in _watch(translations_dir, min_steps, wait_minutes):
            scores = score_file(path)
            if report_zero and not scored:
                start = min(map(files.modified_time, files.list_dir(translations_dir, "[!.]*")))
                writer.scalars(dict.fromkeys(scores, 0.0), 0, start)
            for tag, value in scores.items():
                logger.info("%s: %s = %6.2f", path, tag, value)
            writer.scalars(scores, step, files.modified_time(path))
            files.write_text(last_step_file, f"{step}\n")
            scored += 1
    if not scored:
        logger.warning(
            "%s has no file named NAME-STEP from step %d on.", translations_dir, min_steps
        )


def keep_tokenizer(event_dir: str, tag_suffix: str, tokenizer: str, unnamed: str) -> None:
    """Stores a curve's tokenizer, and refuses to add scores of another one to it."""
    path = os.path.join(event_dir, _TOKENIZERS_FILE)
    has_scores = files.exists(os.path.join(event_dir, _LAST_STEP_FILE))
    stored: dict[str, str] = {}
    if has_scores:
        stored = files.read_json(path) if files.exists(path) else {"": unnamed}
    if (earlier := stored.setdefault(tag_suffix, tokenizer)) != tokenizer:
        raise UserError(
            f"The scores in {event_dir} used the tokenizer {earlier}, and cannot be compared with "
            f"those of {tokenizer}. Give another --event_dir, or --tokenize={earlier}."
        )
    logger.info("Tokenizer: %s", tokenizer)
    files.make_dirs(event_dir)
    files.write_json(path, stored)


def _watch(folder: str, min_steps: int, wait_minutes: float) -> Iterator[tuple[int, str]]:
    deadline = time.monotonic() + 60 * wait_minutes
    while True:
        if found := _step_files(folder, min_steps):
            yield from found
            min_steps = found[-1][0] + 1
            deadline = time.monotonic() + 60 * wait_minutes
            if wait_minutes:
                logger.info("Waiting up to %g minutes for another translation.", wait_minutes)
        elif (left := deadline - time.monotonic()) > 0:
            time.sleep(min(left, _POLL_SECONDS))
        elif files.is_dir(folder):
            return
        else:
            raise UserError(f"There is no folder {folder}.")


def _step_files(folder: str, min_steps: int) -> list[tuple[int, str]]:
    by_step: dict[int, str] = {}
    for path in files.list_dir(folder, "[!.]*"):
        match = re.search(r"-([0-9]+)\Z", path)
        if not match or files.is_dir(path) or (step := int(match[1])) < min_steps:
            continue
        if by_step.setdefault(step, path) != path:
            raise UserError(f"{by_step[step]} and {path} are of one step. Keep series apart.")
    return sorted(by_step.items())


def _read_step(path: str) -> int:
    try:
        return int(files.read_bytes(path))
    except ValueError:
        raise UserError(f"{path} should hold a step. Remove it, or give --min_steps.") from None
