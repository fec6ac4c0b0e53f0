"""Follows dev scores: records them, keeps the best, and says when to stop."""

import logging
import math
import os
from collections.abc import Mapping, Sequence
from typing import Any

from t2t.checkpoints import checkpoint
from t2t.checkpoints.experiment import Experiment
from t2t.errors import UserError, did_you_mean
from t2t.io import files, full_disk
from t2t.io.summaries import SummaryWriter
from t2t.metrics.corpus import higher_is_better
from t2t.training.options import TrainingOptions

logger = logging.getLogger(__name__)

_HISTORY_FILE = "evaluations.json"


def record_scores(
    experiment: Experiment, scores: Mapping[str, float], step: int, name: str = "eval"
) -> None:
    """Logs them, and writes them for TensorBoard under Tensor2Tensor's tags."""
    logger.info(
        "Evaluation at step %d: %s", step, ", ".join(f"{k} {v:.4f}" for k, v in scores.items())
    )
    problem = experiment.hparams.get("overload_eval_metric_name") or experiment.problem_name
    tags = {key: key if key == "loss" else f"metrics-{problem}/targets/{key}" for key in scores}
    with SummaryWriter(os.path.join(experiment.folder, name)) as writer:
        writer.scalars({tags[key]: value for key, value in scores.items()}, step)


class ScoreTracker:
    """Reads the run's evaluations up to `step`, so that it decides as if it had never stopped."""

    def __init__(
        self, folder: str, options: TrainingOptions, names: Sequence[str], headline: str, step: int
    ) -> None:
        self._folder = folder
        self._options = options
        # Old scripts give whole tags, such as metrics-NAME/targets/accuracy.
        named = (options.eval_early_stopping_metric or "").rpartition("/")[2]
        if named and named not in names:
            raise UserError(
                f"--eval_early_stopping_metric={named} is not measured."
                f"{did_you_mean(named, names)} This problem has: {', '.join(names)}."
            )
        self._best_metric, self._stopping_metric = named or headline, named or "loss"
        self.best = checkpoint.read_best(folder)
        self._history = [one for one in _read_history(folder) if one["step"] <= step]
        self.reason_to_stop = self._judge()

    def has(self, step: int) -> bool:
        return any(one["step"] == step for one in self._history)

    def update(self, step: int, scores: Mapping[str, float]) -> None:
        """Takes the scores of a saved step."""
        metric, best = self._best_metric, self.best
        merit = self._merit(metric, scores[metric])
        is_comparable = best is not None and best.metric == metric
        # A tie goes to the later step: BLEU, for one, stays at 0 while a model starts to learn.
        if math.isfinite(merit) and not (
            best and is_comparable and merit < self._merit(metric, best.value)
        ):
            self.best = checkpoint.Best(step, metric, scores[metric])
            checkpoint.write_best(self._folder, self.best)

        finite = {name: value for name, value in scores.items() if math.isfinite(value)}
        self._history = [one for one in self._history if one["step"] < step]
        self._history.append({"step": step, **finite})
        with full_disk.tolerated(_HISTORY_FILE):
            files.write_json(os.path.join(self._folder, _HISTORY_FILE), self._history)
        self.reason_to_stop = self._judge()

    def _judge(self) -> str | None:
        metric, delta = self._stopping_metric, self._options.eval_early_stopping_metric_delta
        patience = self._options.eval_early_stopping_steps
        measured = [one for one in self._history if metric in one]
        if not patience or not measured:
            return None
        gain = measured[0]  # The last real one.
        for one in measured:
            if self._merit(metric, one[metric]) > self._merit(metric, gain[metric]) + delta:
                gain = one
        if measured[-1]["step"] - gain["step"] < patience:
            return None
        return f"stopped early, as {metric} has not improved by {delta} since step {gain['step']}"

    def _merit(self, metric: str, value: float) -> float:
        minimize = self._options.eval_early_stopping_metric_minimize
        if minimize is None or metric != self._stopping_metric:
            minimize = not higher_is_better(metric)
        return -value if minimize else value


def _read_history(folder: str) -> list[dict[str, Any]]:
    path = os.path.join(folder, _HISTORY_FILE)
    history = files.read_json(path) if files.exists(path) else []
    if not isinstance(history, list) or not all(
        isinstance(one, dict) and isinstance(one.get("step"), int) for one in history
    ):
        raise UserError(f"{path} must hold a list of steps with their scores. Mend or remove it.")
    return history
