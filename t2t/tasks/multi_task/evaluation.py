"""Measures each task of a `MultiProblem` on its targets, which follow the task's id."""

import collections
from typing import Any

import numpy as np
from keras import ops

from t2t.inference.task_kind import Evaluation, OutputEvaluator
from t2t.metrics.corpus import ID_METRICS, mismatch_rate
from t2t.metrics.names import Metrics
from t2t.tasks.scoring.stored_batches import StoredBatches
from t2t.tensors import Features

_METRICS = (Metrics.ACC, Metrics.ACC_PER_SEQ, Metrics.NEG_LOG_PERPLEXITY, *ID_METRICS)


class MultiTaskEvaluator(OutputEvaluator):
    """A score is named `TASK/METRIC`. Every task counts equally in the choice of a checkpoint."""

    headline = "mean_task_loss"

    def __init__(self, evaluation: Evaluation) -> None:
        super().__init__(evaluation)
        model, split = evaluation.model, evaluation.split
        problem: Any = split.problem
        evaluated = {task.task_id for task in problem.tasks_of(split.name)}
        self._subtasks = [one for one in split.task.subtasks if one.id in evaluated]
        self._metrics = [name for name in evaluation.metrics if name in _METRICS]
        names = (f"{one.name}/{metric}" for one in self._subtasks for metric in self._metrics)
        self.names = [self.headline, *names]

        def measure(batch: Features) -> Features:
            logits, targets = model(batch).logits, batch["targets"]
            return {
                "losses": model.modalities["targets"].negative_log_likelihood(logits, targets),
                "guesses": ops.top_k(logits, 1)[1][..., 0],
                "targets": targets,
            }

        self._batches = StoredBatches(model, split, measure)

    def measure(self, max_examples: int | None) -> dict[str, float]:
        """The limit on examples is for each task."""
        rows: dict[str, list[dict[str, np.ndarray]]] = collections.defaultdict(list)
        for batch in self._batches.results(None):
            for subtask in self._subtasks:
                is_id = batch["targets"] == subtask.id
                counted = (is_id.cumsum(1) > is_id) & (batch["targets"] != 0)
                for row in np.flatnonzero(counted.any(1)):
                    rows[subtask.name].append({k: v[row, counted[row]] for k, v in batch.items()})
            if max_examples and all(len(rows[one.name]) >= max_examples for one in self._subtasks):
                break
        scores = {one.name: self._scores(rows[one.name][:max_examples]) for one in self._subtasks}
        mean = -np.mean([one[Metrics.NEG_LOG_PERPLEXITY] for one in scores.values()])
        named = {f"{task}/{key}": one[key] for task, one in scores.items() for key in self._metrics}
        return {self.headline: float(mean), **named}

    def _scores(self, rows: list[dict[str, np.ndarray]]) -> dict[str, float]:
        found, wanted = ([row[name].tolist() for row in rows] for name in ("guesses", "targets"))
        count = sum(map(len, wanted)) or np.nan
        return {
            Metrics.ACC: sum(np.sum(row["guesses"] == row["targets"]) for row in rows) / count,
            Metrics.ACC_PER_SEQ: 1 - mismatch_rate(found, wanted),
            Metrics.NEG_LOG_PERPLEXITY: -sum(float(row["losses"].sum()) for row in rows) / count,
        } | {name: ID_METRICS[name](found, wanted) for name in ID_METRICS if name in self._metrics}
