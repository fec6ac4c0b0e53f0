"""Measures the frames that a model predicts from context alone."""

import collections
import os
from collections.abc import Iterator, Sequence

import numpy as np

from t2t.checkpoints.experiment import Experiment
from t2t.inference.decode_hparams import decode_hparams
from t2t.io import videos
from t2t.io.summaries import SummaryWriter
from t2t.metrics import frames
from t2t.metrics.names import Metrics
from t2t.models.video.video_model import VideoModel
from t2t.pipeline.examples import Split, iterate
from t2t.tasks.images.graphs import seeds
from t2t.tasks.video import clips
from t2t.tasks.video.comparison import side_by_side
from t2t.tasks.video.predictor import Arrays, VideoPredictor

_WINDOWS_AT_ONCE = 64


class VideoEvaluator:
    """Keeps its seeds, so that a score changes only as the model does."""

    def __init__(
        self, run: Experiment, model: VideoModel, split: Split, decode_overrides: str
    ) -> None:
        self._options = decode_hparams(decode_overrides)
        self._predictor = VideoPredictor(run, [model], step=0)
        self._windows = clips.windows(self._predictor, split.name, self._options)
        self._folder = os.path.join(run.folder, "eval")
        self.headline = Metrics.PSNR if model.headline_metric == "loss" else None
        self.tokenizers: dict[str, str] = {}
        self.names: Sequence[str] = [
            *(name + suffix for name in frames.FRAME_METRICS for suffix in ("", "_last_frame")),
            *[Metrics.REWARD_ACC] * model.predicts_rewards,
        ]

    def measure(self, most_examples: int | None) -> dict[str, float]:
        found = collections.defaultdict(list)
        for batch, made in self._predicted(most_examples):
            scores = frames.beside_baseline(batch["inputs"], made["frames"], batch["targets"])
            if "rewards" in made:
                scores[Metrics.REWARD_ACC] = made["rewards"] == batch["target_reward"][..., 0]
            for name, values in scores.items():
                found[name].append(values)
        return {name: float(np.concatenate(found[name]).mean()) for name in self.names}

    def record_samples(self, step: int, count: int) -> None:
        """Writes one GIF, with a row for each window: the truth beside the prediction."""
        rows = [
            side_by_side(context, pair, self._options)
            for batch, made in self._predicted(count)
            for context, *pair in zip(
                batch["inputs"], batch["targets"], made["frames"], strict=True
            )
        ]
        gif = videos.to_gif(np.concatenate(rows, axis=1), self._options.frames_per_second)
        with SummaryWriter(self._folder) as writer:
            writer.gif("truth_and_prediction", gif, step)

    def _predicted(self, most: int | None) -> Iterator[tuple[Arrays, Arrays]]:
        batches = iterate(self._windows.take(most or -1).batch(_WINDOWS_AT_ONCE))
        for number, batch in enumerate(batches):
            rows, count = batch["targets"].shape[:2]
            own_seeds = seeds(max(self._options.seed, 0) + number, rows)
            yield batch, self._predictor.roll_out(batch, count, own_seeds)
