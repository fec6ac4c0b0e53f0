"""Uses the dev scores to choose the best checkpoint, and to stop early."""

import hashlib
import json
import logging
import math
import os
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import t2t
from t2t.checkpoints import checkpoint, store
from t2t.checkpoints.checkpoint import Best, Checkpoint
from t2t.checkpoints.experiment import Experiment
from t2t.errors import UserError, did_you_mean
from t2t.hparams import keys
from t2t.io import files, full_disk
from t2t.metrics.corpus import higher_is_better
from t2t.training.options import TrainingOptions

if TYPE_CHECKING:
    from t2t.training.evaluation import Evaluator

logger = logging.getLogger(__name__)

_HISTORY_FILE = "evaluations.json"
_TRAINING_ONLY_HPARAMS = re.compile(
    "learning_rate|optimizer|dropout|weight_decay|clip_grad_norm|grad_noise|summarize_"
)

Scores = Mapping[str, float]


def describe_dev_set(run: Experiment, options: TrainingOptions) -> dict[str, Any]:
    """Identifies the dev set by its content, and says how much of it an evaluation reads."""
    paths = run.problem.data_files(run.data_dir, options.eval_split)
    return {
        "dev_set": hashlib.sha256("".join(map(files.sha256, paths)).encode()).hexdigest(),
        "eval_steps": options.eval_steps,
        "eval_decode_examples": options.eval_decode_examples,
    }


def reason_not_to_select(
    run: Experiment, options: TrainingOptions, metric_flag: str | None = None
) -> str | None:
    """Says why the scores must choose no checkpoint and no trial, if that is so.

    `metric_flag` is given if no metric is sound by default, and is the flag that names one.
    """
    if options.eval_use_test_set:
        return "--eval_use_test_set evaluates on the test set, whose scores must choose nothing."
    if run.problem.dev_is_test_set:
        return (
            f"The dev set of {run.problem_name} is its test set, whose scores must choose nothing."
        )
    if metric_flag:
        return (
            f"The dev scores of {run.model_name} need not show how good it is. If one does on your "
            f"data, name it with {metric_flag}."
        )
    return None


class ModelSelector:
    """Reads the run's evaluations up to `step`, so that it decides as if it had never stopped.

    It compares only scores with the same setup: the same dev set, measured in the same way.
    """

    def __init__(
        self, experiment: Experiment, options: TrainingOptions, evaluator: "Evaluator", step: int
    ) -> None:
        self._folder, self._options, self._evaluator = experiment.folder, options, evaluator
        # Old scripts give whole tags, such as metrics-NAME/targets/accuracy.
        named, names = (options.eval_early_stopping_metric or "").split("/")[-1], evaluator.names
        if named and named not in names:
            raise UserError(
                f"--eval_early_stopping_metric={named} is not measured."
                f"{did_you_mean(named, names)} This problem has: {', '.join(names)}."
            )
        self._best_metric = named or evaluator.headline or ""
        self._stopping_metric = named or "loss"
        self._history = [one for one in _read_history(self._folder) if one["step"] <= step]

        metric_flag = None if self._best_metric else "--eval_early_stopping_metric"
        objection = reason_not_to_select(experiment, options, metric_flag)
        if objection and options.eval_early_stopping_steps:
            raise UserError(
                f"{objection} For no early stopping, give --eval_early_stopping_steps=0."
            )
        if objection:
            logger.info("%s Decoding will take the newest checkpoint.", objection)
        self._setup = None if objection else self._describe_setup(experiment)
        self._selection = checkpoint.read_selection(self._folder)
        self.best = self._stored_best() if self.is_current else None
        self.reason_to_stop = self._reason_to_stop()

    @property
    def is_current(self) -> bool:
        """Whether the stored scores have this training's setup."""
        return self._selection.setup == self._setup

    def has(self, step: int) -> bool:
        return any(one["step"] == step for one in self._history)

    def best_to_rescore(self, step: int) -> Checkpoint | None:
        """Returns the best checkpoint if it may be of this dev set, but was measured otherwise."""
        if self._setup is None or self.is_current or self._has_new_dev_set:
            return None
        best = checkpoint.read_best(self._folder)
        if best is None or best.step >= step:
            return None
        found = [one for one in checkpoint.list_checkpoints(self._folder) if one.step == best.step]
        if former_best := next(store.only_intact(reversed(found)), None):
            logger.info(
                "Step %d was the best by another measure, so it is scored again.", best.step
            )
        return former_best

    def update(self, step: int, scores: Scores, rescored: tuple[int, Scores] | None = None) -> None:
        """Takes the scores of a saved step, and the step and scores of `best_to_rescore`."""
        if self._setup is None:
            checkpoint.update_selection(self._folder, first_step=step + 1, is_outdated=True)
        else:
            self._select([*([rescored] if rescored else []), (step, scores)])
        self._selection = checkpoint.read_selection(self._folder)

        finite = {name: value for name, value in scores.items() if math.isfinite(value)}
        self._history = [one for one in self._history if one["step"] < step]
        self._history.append({"step": step, **finite, **self._evaluator.details})
        with full_disk.tolerated(_HISTORY_FILE):
            files.write_json(os.path.join(self._folder, _HISTORY_FILE), self._history)
        self.reason_to_stop = self._reason_to_stop()

    def _select(self, evaluations: list[tuple[int, Scores]]) -> None:
        step, metric = evaluations[-1][0], self._best_metric
        stored = checkpoint.read_best(self._folder)
        if self._has_new_dev_set and stored and stored.step != step:
            logger.info(
                "The dev set is new. Step %d was the best before, and is kept.", stored.step
            )
            checkpoint.update_selection(
                self._folder, kept_steps=[*self._selection.kept_steps, stored.step]
            )
        self.best = self._best_of(
            [self.best, *(Best(n, metric, s[metric]) for n, s in evaluations)]
        )
        if self.best != stored:
            checkpoint.write_best(self._folder, self.best)
        first_step = min(self._selection.first_step, step) if self.is_current else step
        checkpoint.update_selection(
            self._folder, setup=self._setup, first_step=first_step, is_outdated=False
        )

    def _stored_best(self) -> Best | None:
        """If its checkpoint is gone, the best of the remaining checkpoints replaces it."""
        metric = self._best_metric
        candidates = [Best(one["step"], metric, one[metric]) for one in self._comparable(metric)]
        if (stored := checkpoint.read_best(self._folder)) and stored.metric == metric:
            candidates.append(stored)
        steps = {one.step for one in checkpoint.list_checkpoints(self._folder)}
        return self._best_of([one for one in candidates if one.step in steps])

    def _best_of(self, candidates: list[Best | None]) -> Best | None:
        finite = (one for one in candidates if one and math.isfinite(one.value))
        # A tie goes to the later step: BLEU, for one, stays at 0 while a model starts to learn.
        return max(finite, key=lambda c: (self._signed(c.metric, c.value), c.step), default=None)

    def _comparable(self, metric: str) -> list[dict[str, Any]]:
        history = self._history if self.is_current else []
        return [
            one for one in history if one["step"] >= self._selection.first_step and metric in one
        ]

    @property
    def _has_new_dev_set(self) -> bool:
        assert self._setup
        return self._selection.setup.get("dev_set") not in (None, self._setup["dev_set"])

    def _describe_setup(self, experiment: Experiment) -> dict[str, Any]:
        hparams = {
            key: value
            for key, value in json.loads(experiment.hparams.to_json()).items()
            if key not in keys.COMMAND_KEYS and not _TRAINING_ONLY_HPARAMS.search(key)
        }
        setup = describe_dev_set(experiment, self._options) | {
            "metric": self._best_metric,
            "higher_is_better": self._signed(self._best_metric, 1) > 0,
            "known_label_share": self._evaluator.known_label_share,
            "tokenizers": self._evaluator.tokenizers,
            "decode_hparams": self._evaluator.decode_settings,
            "hparams": hashlib.sha256(json.dumps(hparams, sort_keys=True).encode()).hexdigest(),
            "t2t_version": t2t.__version__,
        }
        return json.loads(json.dumps(setup))  # As it is read back.

    def _reason_to_stop(self) -> str | None:
        metric, delta = self._stopping_metric, self._options.eval_early_stopping_metric_delta
        patience, measured = self._options.eval_early_stopping_steps, self._comparable(metric)
        if not patience or not measured:
            return None
        gain = measured[0]  # The last evaluation that improved by more than `delta`.
        for one in measured:
            if self._signed(metric, one[metric]) > self._signed(metric, gain[metric]) + delta:
                gain = one
        if measured[-1]["step"] - gain["step"] < patience:
            return None
        margin = f" by {delta}" if delta else ""
        return (
            f"stopped early, as {metric} has not improved{margin} since step {gain['step']}. "
            "To train on, give --eval_early_stopping_steps=0"
        )

    def _signed(self, metric: str, value: float) -> float:
        """Returns the value with the sign that makes higher better."""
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
