"""What t2t-decoder does with a model of video: it writes GIFs of the truth beside predictions."""

import itertools
import logging
import os
from collections.abc import Sequence

import numpy as np

from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.inference import exports, records
from t2t.io import files, videos
from t2t.io.progress import Progress
from t2t.io.summaries import SummaryWriter
from t2t.metrics import frames
from t2t.pipeline.examples import iterate
from t2t.tasks.images import finding
from t2t.tasks.images.graphs import seeds
from t2t.tasks.video import clips, graphs
from t2t.tasks.video.comparison import side_by_side
from t2t.tasks.video.predictor import Arrays, VideoPredictor

logger = logging.getLogger(__name__)

_USUAL_WINDOWS = 10
_CLIPS_AT_ONCE = 16


def decode(predictor: VideoPredictor, split: str, options: HParams) -> None:
    """Prints a line for each GIF: its path, its source, and any scores."""
    if options.decode_reference:
        raise UserError("--decode_reference scores text. A clip's own frames are the reference.")
    skipped: list[str] = []
    named = _examples(predictor, split, options, skipped)
    paths = gif_paths(len(named), options)
    count, draws = graphs.frame_count(predictor.model, options), options.num_decodes
    all_seeds = seeds(options.seed, len(named) * draws).reshape(-1, draws)
    shown: list[bytes] = []
    scores: list[Arrays] = []
    with Progress("Predicting", len(named), "clips") as progress:
        for start in range(0, len(named), _CLIPS_AT_ONCE):
            part = slice(start, start + _CLIPS_AT_ONCE)
            made = _predict(predictor, [one for _, one in named[part]], count, all_seeds[part])
            for (name, example), path, guesses in zip(named[part], paths[part], made, strict=True):
                gif = _gif(example, guesses, options)
                with files.atomic_write(path) as file:
                    file.write(gif)
                shown += [gif] * (len(shown) < options.max_display_outputs)
                found = _scores(example, guesses)
                scores += [found] * (len(example["targets"]) == count)
                figures = [f"{key}={values.mean():.4f}" for key, values in found.items()]
                records.write_records(None, [records.flat("\t".join([path, name, *figures]))])
            progress.advance(len(made))
    tag = options.summaries_log_dir + ("" if options.decode_from_file else f"_{split}")
    _record(predictor, tag, shown, scores)
    finding.refuse_skipped(skipped)


def _examples(
    predictor: VideoPredictor, split: str, options: HParams, skipped: list[str]
) -> list[tuple[str, Arrays]]:
    source, most = options.decode_from_file, options.num_samples
    if source:
        named = clips.beginnings(predictor, source, options, skipped)
    else:
        windows = iterate(clips.windows(predictor, split, options))
        named = ((f"{split} window {number}", one) for number, one in enumerate(windows))
        most = _USUAL_WINDOWS if most < 0 else most
    share = itertools.islice(named, options.shard_id, None, options.shards)
    if examples := list(itertools.islice(share, None if most < 0 else most)):
        return examples
    raise UserError(f"{source or f'The {split} data'} gives no clip to predict from.")


def gif_paths(count: int, options: HParams) -> list[str]:
    target, source = options.decode_to_file or "predictions", options.decode_from_file
    if target.lower().endswith(".gif"):
        stem = records.shard_of(target[: -len(".gif")], options)
        paths = [f"{stem}-{n:05d}.gif" for n in range(count)] if count > 1 else [f"{stem}.gif"]
    elif target == "-" or files.is_file(target):
        raise UserError(f"{target} cannot take GIFs. Name a folder, or a file such as x.gif.")
    else:
        folder = records.shard_of(target, options)
        paths = [os.path.join(folder, f"{n:05d}.gif") for n in range(count)]
    folder = os.path.dirname(paths[0]) or "."
    if source and files.canonical(source) in map(files.canonical, [folder, *paths]):
        raise UserError("The outputs could replace the inputs. Give another --decode_to_file.")
    files.make_dirs(folder)
    return paths


def _predict(
    predictor: VideoPredictor, examples: Sequence[Arrays], count: int, own_seeds: np.ndarray
) -> np.ndarray:
    """Takes seeds as [examples, draws], and returns [examples, draws, count, ...]."""
    context = {
        name: np.repeat([one[name] for one in examples], own_seeds.shape[1], axis=0)
        for name in examples[0].keys() - {"targets"}
    }
    made = predictor.roll_out(context, count, own_seeds.ravel())["frames"]
    return made.reshape(*own_seeds.shape, *made.shape[1:])


def _gif(example: Arrays, guesses: np.ndarray, options: HParams) -> bytes:
    """Where the truth ends before the prediction, it goes on in black."""
    panels, known = list(guesses[: options.max_display_decodes]), len(example["targets"])
    if known:
        panels.insert(0, np.concatenate([example["targets"], np.zeros_like(guesses[0, known:])]))
    clip = side_by_side(example["inputs"], panels, options)
    return videos.to_gif(clip, options.frames_per_second)


def _scores(example: Arrays, guesses: np.ndarray) -> Arrays:
    """Each is [draws, frames], or [1, frames] for the baseline."""
    if not (known := len(example["targets"])):
        return {}
    return frames.beside_baseline(
        example["inputs"][None], guesses[:, :known], example["targets"][None]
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
