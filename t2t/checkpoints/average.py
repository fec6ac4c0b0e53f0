"""Averages the weights of consecutive checkpoints."""

import collections
import logging
import os

import numpy as np

from t2t.checkpoints import checkpoint, store
from t2t.checkpoints.experiment import Experiment
from t2t.checkpoints.snapshot import Snapshot
from t2t.errors import UserError
from t2t.io import files

logger = logging.getLogger(__name__)


def average_all(
    experiment: Experiment, output_dir: str, count: int, min_steps: int = 0, wait_seconds: float = 0
) -> None:
    """Writes the mean of each `count` consecutive checkpoints, under the last one's step.

    `output_dir` becomes a run folder. Each mean keeps the last checkpoint's optimizer state, so
    that training can go on from it.
    """
    if files.canonical(output_dir) == files.canonical(experiment.folder):
        raise UserError(
            "--output_dir must differ from --model_dir, whose checkpoints would be lost."
        )
    if checkpoint.newest(output_dir) and not files.exists(_marker(output_dir)):
        raise UserError(f"{output_dir} holds checkpoints that are not averages. Choose another.")

    window: collections.deque[dict[str, np.ndarray]] = collections.deque(maxlen=count)
    appearing = checkpoint.watch(experiment.folder, wait_seconds, skip_backlog=False)
    wanted = (found for found in appearing if found.step >= min_steps)
    for found in store.only_intact(wanted, with_state=True):
        last = store.read(found, experiment.task, with_state=True)
        window.append(last.weights)
        if len(window) == count:
            experiment.save(output_dir)
            files.write_json(_marker(output_dir), {"checkpoints": count})
            means = {name: _mean([one[name] for one in window]) for name in last.weights}
            written = store.write(output_dir, Snapshot(found.step, means, last.state))
            files.copy_modified_time(found.main_file, written.path)
            logger.info("Wrote %s", written.path)
    if len(window) < count:
        raise UserError(
            f"--n={count} needs that many checkpoints from step {min_steps} on, but "
            f"{experiment.folder} has {len(window)}."
        )


def _marker(folder: str) -> str:
    return os.path.join(folder, "averaged.json")


def _mean(values: list[np.ndarray]) -> np.ndarray:
    # In float64, the mean of equal float32 values is exactly that value.
    return np.mean(values, axis=0, dtype="float64").astype(values[0].dtype)
