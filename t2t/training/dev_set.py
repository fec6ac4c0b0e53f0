"""The data whose scores choose among checkpoints, or among the trials of a search."""

import hashlib
from typing import Any

from t2t.checkpoints.experiment import Experiment
from t2t.io import files
from t2t.training.options import TrainingOptions


def describe(run: Experiment, options: TrainingOptions) -> dict[str, Any]:
    """Identifies the dev set by its content, and says how much of it an evaluation reads."""
    paths = run.problem.data_files(run.data_dir, options.eval_split)
    return {
        "dev_set": hashlib.sha256("".join(map(files.sha256, paths)).encode()).hexdigest(),
        "eval_steps": options.eval_steps,
        "eval_decode_examples": options.eval_decode_examples,
    }


def objection(run: Experiment, options: TrainingOptions, has_measure: bool = True) -> str | None:
    """Says why the scores must choose nothing, if that is so."""
    if options.eval_use_test_set:
        return "--eval_use_test_set evaluates on the test set, whose scores must choose nothing."
    if run.problem.dev_is_test_set:
        return (
            f"The dev set of {run.problem_name} is its test set, whose scores must choose nothing."
        )
    if not has_measure:
        return (
            f"The dev scores of {run.model_name} need not show how good it is. If one does on your "
            "data, name it with --eval_early_stopping_metric."
        )
    return None
