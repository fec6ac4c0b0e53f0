"""What t2t-interpolate does: it finds pairs of images, and writes a GIF for each."""

import itertools
import os
from collections.abc import Iterator, Sequence

import numpy as np

from t2t.errors import UserError
from t2t.exporting import exports
from t2t.hparams import HParams
from t2t.inference import records
from t2t.inference.loaded_model import LoadedModel
from t2t.io import files, videos
from t2t.io.summaries import SummaryWriter
from t2t.tasks.images.interpolation import Interpolator, no_flow
from t2t.tasks.images.loaded_model import GenerativeModel
from t2t.tasks.video.gifs import gif_paths

_DEFAULT_PAIRS = 4
_MAX_PAIRS = 10_000

Pair = tuple[np.ndarray, np.ndarray]


def interpolate(
    loaded: LoadedModel, ends: Sequence[str], split: str, overrides: str, target: str
) -> None:
    """Walks between the two files `ends`, or else within the split. Prints each GIF's path."""
    if not isinstance(loaded, GenerativeModel):
        raise no_flow(loaded.experiment.model_name)
    interpolator = Interpolator(loaded.model)
    options = interpolator.options(overrides)
    if ends:
        pairs = [(loaded.as_target(ends[0]), loaded.as_target(ends[1]))]
    else:
        pairs = _stored_pairs(loaded, split, options)

    home, events = loaded.experiment.folder, _events_folder(options, split)
    may_record = files.is_writable(home) and not exports.find(home)  # An export is never changed.
    target = target or options.decode_to_file or os.path.join(home if may_record else "", events)
    paths = gif_paths(len(pairs), options.replace(decode_to_file=target), ends)

    shown: list[tuple[bytes, Pair]] = []
    for pair, path in zip(pairs, paths, strict=True):
        gif = videos.to_gif(interpolator.between(*pair, options), options.frames_per_second)
        with files.atomic_write(path) as file:
            file.write(gif)
        records.write_records(None, [path])
        shown += [(gif, pair)] * (len(shown) < options.max_display_outputs)
    if may_record:
        _record(os.path.join(home, events), shown, options, loaded.step)


def _stored_pairs(loaded: LoadedModel, split_name: str, options: HParams) -> list[Pair]:
    run, count = loaded.experiment, options.num_samples
    if count > _MAX_PAIRS:
        raise UserError(f"num_samples={count} exceeds the limit of {_MAX_PAIRS:,} pairs.")
    examples = loaded.split(split_name).unpacked_examples()
    found: Iterator[Pair]
    if run.task.is_video:
        found = ((one["inputs"][0], one["targets"][-1]) for one in examples)
    else:
        images = (one["targets"] for one in examples)
        found = zip(images, images, strict=False)
    if pairs := list(itertools.islice(found, _DEFAULT_PAIRS if count < 0 else count)):
        return pairs
    raise UserError(f"The {split_name} data gives no pair to interpolate. Is num_samples 0?")


def _events_folder(options: HParams, split: str) -> str:
    """This and the tags are Tensor2Tensor's, so that each choice is a run in TensorBoard."""
    levels = "".join(map(str, options.level_interp))
    channels = "all" if options.channel_interp == "all" else f"rank_{options.rank_interp}"
    ending = "_test" if split == "test" else ""
    return os.path.join(options.summaries_log_dir, f"{levels}_{channels}{ending}")


def _record(folder: str, shown: Sequence[tuple[bytes, Pair]], options: HParams, step: int) -> None:
    kind = "all" if options.channel_interp == "all" else f"ranked/rank_{options.rank_interp}"
    with SummaryWriter(folder) as writer:
        for number, (gif, (first, last)) in enumerate(shown):
            writer.gif(f"sample_{number}/interp/{kind}", gif, step)
            if options.save_frames:
                writer.image(f"sample_{number}/first", first, step)
                writer.image(f"sample_{number}/last", last, step)
