"""Where the frames to predict from come from: a split of the data, or users' files."""

import itertools
import logging
from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from t2t.data_generators.own_files import clip_folders
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.io import videos
from t2t.pipeline.examples import Split
from t2t.tasks.images import kinds
from t2t.tasks.video import graphs
from t2t.tasks.video.predictor import Arrays, VideoPredictor

logger = logging.getLogger(__name__)


def windows(predictor: VideoPredictor, split_name: str, options: HParams) -> tf.data.Dataset:
    """Returns examples with as many targets as are to be predicted."""
    run, count = predictor.experiment, graphs.frame_count(predictor.model, options)
    hparams = run.hparams.replace(video_num_target_frames=count)
    return Split(run.problem, run.task, hparams, run.data_dir or "", split_name).examples("eval")


def beginnings(
    predictor: VideoPredictor, source: str, options: HParams, skipped: list[str]
) -> Iterator[tuple[str, Arrays]]:
    """Yields each clip's name with its first frames. It may have too few `targets`, or none.

    A clip that is too short for the context is named in `skipped`.
    """
    model = predictor.model
    if model.has_actions or model.has_rewards:
        raise UserError(
            "This model reads actions or rewards, which a video file lacks. Leave "
            "--decode_from_file out to predict the dev set, or call predict in Python."
        )
    seen, count = model.context_length, graphs.frame_count(model, options)
    height, width, channels = model.frame_shape
    pixel_range = kinds.pixel_range(predictor.experiment)
    for path in clip_folders.find(source):
        for clip in videos.stream_clips(path, (height, width), channels, pixel_range):
            frames = np.array(list(itertools.islice(clip, seen + count)))
            if len(frames) < seen:
                skipped.append(f"A clip of {path} has fewer than {seen} frames.")
                logger.warning("%s It is skipped.", skipped[-1])
            else:
                yield path, {"inputs": frames[:seen], "targets": frames[seen:]}
