"""Looks at a video's clips before they are cut into windows."""

import itertools
import logging
from collections.abc import Iterator, Sequence

import numpy as np

from t2t.data_generators.video_utils import VideoProblem
from t2t.data_generators.windows import FRAME_NUMBER, UNNUMBERED, Position, Spacing, ages_of
from t2t.errors import UserError
from t2t.io import example, tfrecord
from t2t.pipeline.examples import Split

logger = logging.getLogger(__name__)

_SAMPLE = 10_000  # Frames.


def survey_clips(split: Split, mode: str) -> None:
    """Reports the clips that are too short for a window, and refuses data that has no others."""
    if not isinstance(split.problem, VideoProblem):
        return
    windows = split.problem.windows(mode, split.hparams)
    lengths: list[int] = []
    frames, found, is_numbered, is_whole = 0, 0, True, True
    for numbers, ages in _blocks(split.paths):
        if found and frames >= _SAMPLE:
            lengths, is_whole = lengths[:-1], False  # The last may go on.
            break
        for age in ages.tolist():
            if age:
                lengths[-1] += 1
            else:
                lengths.append(1)
        frames, found = frames + len(numbers), found + len(windows.ends(numbers, ages))
        is_numbered &= UNNUMBERED not in numbers

    need = (
        f"video_num_input_frames + video_num_target_frames = {windows.inputs} + "
        f"{windows.length - windows.inputs}"
    )
    data = f"{split.name} data in {split.data_dir}"
    if not frames:
        raise UserError(f"The {data} is empty.")
    if not found and windows.spacing is Spacing.FIRST and max(lengths) >= windows.length:
        raise UserError(
            f"No clip of the {data} starts with frame_number 0 and has {need} frames. Is "
            "only_keep_videos_from_0th_frame meant to be True?"
        )
    if not found:
        raise UserError(
            f"The longest clip of the {data} has {max(lengths):,} frames, but an example needs "
            f"{need}. Lower those with --hparams."
        )
    if not is_numbered:
        logger.warning("The %s has no frame_number, so each shard counts as one clip.", data)
    if short := sum(length < windows.length for length in lengths):
        among = f"{len(lengths):,}" if is_whole else f"the first {len(lengths):,}"
        logger.warning(
            "Skipping %s of %s %s clips: shorter than %s.", f"{short:,}", among, split.name, need
        )


def _blocks(paths: Sequence[str]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields the numbers and the ages of some frames at a time."""
    for path in paths:
        stored, before = map(_number, tfrecord.read_records(path)), Position()
        while (numbers := np.array(list(itertools.islice(stored, 1000)))).size:
            ages = ages_of(numbers, before)
            before = Position(numbers[-1], ages[-1])
            yield numbers, ages


def _number(record: bytes) -> int:
    return (example.parse(record).get(FRAME_NUMBER) or [UNNUMBERED])[0]
