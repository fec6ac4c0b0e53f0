"""Measures the frames that a model predicts from context alone."""

import collections
import os
from collections.abc import Iterator

import numpy as np

from t2t.inference.decode_hparams import decode_hparams
from t2t.inference.engine import sample_seeds
from t2t.inference.task_kind import Evaluation, OutputEvaluator
from t2t.io import videos
from t2t.io.summaries import SummaryWriter
from t2t.metrics import frames
from t2t.metrics.names import Metrics
from t2t.models.video.video_model import VideoModel
from t2t.tasks.video.gifs import side_by_side
from t2t.tasks.video.predictor import Arrays, VideoPredictor

_WINDOWS_AT_ONCE = 64


def evaluator(evaluation: Evaluation) -> OutputEvaluator:
    can_predict = isinstance(evaluation.model, VideoModel)
    return VideoEvaluator(evaluation) if can_predict else OutputEvaluator(evaluation)


class VideoEvaluator(OutputEvaluator):
    """Its seeds are fixed, so that only training changes a score."""

    def __init__(self, evaluation: Evaluation) -> None:
        super().__init__(evaluation)
        model = evaluation.model
        self._options = decode_hparams(evaluation.decode_overrides)
        self._predictor = VideoPredictor(evaluation.run, [model], step=0)
        self._windows = self._predictor.windows(evaluation.split.name, self._options)
        self.headline = Metrics.PSNR if model.headline_metric == "loss" else None
        self.names = [
            *(name + suffix for name in frames.FRAME_METRICS for suffix in ("", "_last_frame")),
            *[Metrics.REWARD_ACC] * model.predicts_rewards,
        ]

    def measure(self, max_examples: int | None) -> dict[str, float]:
        found = collections.defaultdict(list)
        for batch, made in self._predicted(max_examples):
            scores = frames.scores_with_baseline(batch["inputs"], made["frames"], batch["targets"])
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
        with SummaryWriter(os.path.join(self.evaluation.run.folder, "eval")) as writer:
            writer.gif("truth_and_prediction", gif, step)

    def _predicted(self, max_examples: int | None) -> Iterator[tuple[Arrays, Arrays]]:
        batches = self._windows.batches(_WINDOWS_AT_ONCE, max_examples)
        for number, batch in enumerate(batches):
            rows, count = batch["targets"].shape[:2]
            seeds = sample_seeds(max(self._options.seed, 0) + number, rows)
            yield batch, self._predictor.roll_out(batch, count, seeds)
