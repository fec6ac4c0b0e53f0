"""What t2t-decoder does with a model of video: it writes GIFs of the truth beside predictions."""

import itertools
import logging
import os
from collections.abc import Iterator, Sequence

import numpy as np

from t2t.errors import UserError
from t2t.exporting import exports
from t2t.hparams import HParams
from t2t.inference import records
from t2t.inference.engine import sample_seeds
from t2t.inference.output_format import OutputOptions
from t2t.io import files, videos
from t2t.io.progress import Progress
from t2t.io.summaries import SummaryWriter
from t2t.metrics import frames
from t2t.tasks.images import properties
from t2t.tasks.video.gifs import gif_paths, side_by_side
from t2t.tasks.video.predictor import Arrays, VideoPredictor, frame_count

logger = logging.getLogger(__name__)

_DEFAULT_WINDOWS = 10
_CLIPS_AT_ONCE = 16


def decode_file(
    predictor: VideoPredictor, options: HParams, output: OutputOptions, prefix_file: None = None
) -> None:
    _decode(predictor, "", options)


def decode_split(
    predictor: VideoPredictor, split: str | None, options: HParams, output: OutputOptions
) -> None:
    _decode(predictor, split or "eval", options.replace(decode_from_file=""))


def _decode(predictor: VideoPredictor, split: str, options: HParams) -> None:
    """Prints a line for each GIF: its path, its source, and any scores."""
    if options.decode_reference:
        raise UserError("--decode_reference scores text. A clip's own frames are the reference.")
    skipped: list[str] = []
    named = _examples(predictor, split, options, skipped)
    source = options.decode_from_file
    paths = gif_paths(len(named), options, [source, *videos.clips_at(source)] if source else [])
    count, draws = frame_count(predictor.model, options), options.num_decodes
    all_seeds = sample_seeds(options.seed, len(named) * draws).reshape(-1, draws)
    shown: list[bytes] = []
    scores: list[Arrays] = []
    with Progress("Predicting", len(named), "clips") as progress:
        for start in range(0, len(named), _CLIPS_AT_ONCE):
            part = slice(start, start + _CLIPS_AT_ONCE)
            made = _predict(predictor, [one for _, one in named[part]], count, all_seeds[part])
            for (name, example), path, samples in zip(named[part], paths[part], made, strict=True):
                gif = _gif(example, samples, options)
                with files.atomic_write(path) as file:
                    file.write(gif)
                shown += [gif] * (len(shown) < options.max_display_outputs)
                found = _scores(example, samples)
                scores += [found] * (len(example["targets"]) == count)
                figures = [f"{key}={values.mean():.4f}" for key, values in found.items()]
                records.write_records(None, [records.flat("\t".join([path, name, *figures]))])
            progress.advance(len(made))
    tag = options.summaries_log_dir + ("" if source else f"_{split}")
    _record(predictor, tag, shown, scores)
    records.refuse_skipped(skipped)


def _examples(
    predictor: VideoPredictor, split: str, options: HParams, skipped: list[str]
) -> list[tuple[str, Arrays]]:
    source, limit = options.decode_from_file, options.num_samples
    if source:
        named = _first_frames(predictor, source, options, skipped)
    else:
        windows = predictor.windows(split, options)
        named = ((f"{split} window {number}", one) for number, one in enumerate(windows))
        limit = _DEFAULT_WINDOWS if limit < 0 else limit
    share = itertools.islice(named, options.shard_id, None, options.shards)
    if examples := list(itertools.islice(share, None if limit < 0 else limit)):
        return examples
    raise UserError(f"{source or f'The {split} data'} gives no clip to predict from.")


def _first_frames(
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
    seen, count = model.context_length, frame_count(model, options)
    height, width, channels = model.frame_shape
    pixel_range = properties.pixel_range(predictor.experiment)
    for path in videos.clips_at(source):
        for clip in videos.stream_clips(path, (height, width), channels, pixel_range):
            frames = np.array(list(itertools.islice(clip, seen + count)))
            if len(frames) < seen:
                skipped.append(f"A clip of {path} has fewer than {seen} frames.")
                logger.warning("%s It is skipped.", skipped[-1])
            else:
                yield path, {"inputs": frames[:seen], "targets": frames[seen:]}


def _predict(
    predictor: VideoPredictor, examples: Sequence[Arrays], count: int, seeds: np.ndarray
) -> np.ndarray:
    """Takes seeds as [examples, draws], and returns [examples, draws, count, ...]."""
    context = {
        name: np.repeat([one[name] for one in examples], seeds.shape[1], axis=0)
        for name in examples[0].keys() - {"targets"}
    }
    made = predictor.roll_out(context, count, seeds.ravel())["frames"]
    return made.reshape(*seeds.shape, *made.shape[1:])


def _gif(example: Arrays, samples: np.ndarray, options: HParams) -> bytes:
    """Where the truth ends before the prediction, it continues in black."""
    panels, known = list(samples[: options.max_display_decodes]), len(example["targets"])
    if known:
        panels.insert(0, np.concatenate([example["targets"], np.zeros_like(samples[0, known:])]))
    clip = side_by_side(example["inputs"], panels, options)
    return videos.to_gif(clip, options.frames_per_second)


def _scores(example: Arrays, samples: np.ndarray) -> Arrays:
    """Each is [draws, frames], or [1, frames] for the baseline."""
    if not (known := len(example["targets"])):
        return {}
    return frames.scores_with_baseline(
        example["inputs"][None], samples[:, :known], example["targets"][None]
    )


def _record(
    predictor: VideoPredictor, tag: str, gifs: Sequence[bytes], scores: Sequence[Arrays]
) -> None:
    """The numbers get Tensor2Tensor's tags: a statistic over draws, and a frame."""
    folder = predictor.experiment.folder
    numbers: dict[str, float] = {}
    if not files.is_writable(folder) or exports.find(folder):  # An export is never changed.
        return
    for name in frames.FRAME_METRICS if scores else ():
        values = np.stack([one[name] for one in scores])  # [clips, draws, frames]
        ranks, each = values.mean(axis=2).argsort(axis=1), np.arange(len(values))
        curves = {
            "MEAN": values.mean(axis=1),
            "STD": values.std(axis=1),
            "MIN": values[each, ranks[:, 0]],
            "MAX": values[each, ranks[:, -1]],
        }
        numbers |= {
            f"metric_{name.upper()}_{statistic}/{frame}": value
            for statistic, curve in curves.items()
            for frame, value in enumerate(curve.mean(axis=0))
        }
    with SummaryWriter(os.path.join(folder, tag)) as writer:
        writer.scalars(numbers, predictor.step)
        for number, gif in enumerate(gifs):
            writer.gif(f"truth_and_prediction/{number}", gif, predictor.step)
