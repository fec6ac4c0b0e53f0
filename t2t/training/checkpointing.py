"""How a training starts from a checkpoint, and what it writes into its run folder."""

import dataclasses
import logging
import os
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Self

import gin
import numpy as np

from t2t.checkpoints import checkpoint, lock, restore, run_folder, store
from t2t.checkpoints.checkpoint import Snapshot
from t2t.checkpoints.experiment import Experiment
from t2t.errors import T2TError
from t2t.io import files
from t2t.models.model import Model
from t2t.pipeline.batches import DataPosition
from t2t.training.options import TrainingOptions

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class LoopState:
    """What a checkpoint holds beside its variables, so that training resumes exactly."""

    seed: int
    data_positions: list[DataPosition]  # One per worker.
    minutes: float | None  # The --train_minutes of a command that did not come to its end.
    seconds_used: float

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> Self:
        positions = [DataPosition(*one) for one in values["places"]]
        return cls(values["seed"], positions, values["minutes"], values["seconds_used"])

    def to_json(self) -> dict[str, Any]:
        time = {"minutes": self.minutes, "seconds_used": self.seconds_used}
        return {"seed": self.seed, "places": self.data_positions, **time}


@dataclasses.dataclass(frozen=True)
class StartingPoint:
    step: int = 0
    state: dict[str, np.ndarray] | None = None  # For `TrainingState.restore`.
    is_saved: bool = False  # Whether it is a checkpoint of this run.
    loop: LoopState | None = None

    def data_position(self, worker: int, workers: int) -> DataPosition:
        if self.loop is None:
            return DataPosition(self.step)  # So as not to repeat the batches that made the weights.
        positions = self.loop.data_positions
        if len(positions) != workers:
            return DataPosition(max(positions).chunk + 1)
        return positions[worker]

    def seconds_used(self, minutes: float | None) -> float:
        if not (minutes and self.loop and self.loop.minutes == minutes):
            return 0.0
        used = self.loop.seconds_used
        logger.info("%.1f of --train_minutes=%g are already used.", used / 60, minutes)
        return used


def restore_or_warm_start(
    experiment: Experiment, model: Model, options: TrainingOptions, *, may_write: bool
) -> StartingPoint:
    """Loads the run's newest intact checkpoint into the model, or else --warm_start_from."""
    if source := store.newest_intact(experiment.folder, set_aside=may_write):
        ignored = ", not from --warm_start_from" if options.warm_start_from else ""
        logger.info("Resuming from %s%s.", source.path, ignored)
        snapshot = restore.restore(model, source, with_state=True)
        loop = LoopState.from_json(snapshot.progress) if snapshot.progress else None
        return StartingPoint(snapshot.step, snapshot.state, True, loop)
    if options.warm_start_from:
        taken = restore.warm_start(
            experiment, model, options.warm_start_from, with_state=options.warm_start_optimizer
        )
        if taken:
            return StartingPoint(taken.step, taken.state)
    return StartingPoint()


def save_settings(experiment: Experiment, flags_text: str) -> None:
    folder = experiment.folder
    lock.confirm(folder)
    experiment.save()
    files.write_text(run_folder.own_path(folder, "flags.txt"), flags_text)
    files.write_text(os.path.join(folder, run_folder.GIN_FILE), gin.config_str())
    operative_path = os.path.join(folder, run_folder.OPERATIVE_GIN_FILE)
    files.write_text(operative_path, gin.operative_config_str())


class CheckpointManager:
    """Writes checkpoints in the background, one at a time, and removes the old ones."""

    def __init__(self, folder: str, options: TrainingOptions, saved_step: int | None) -> None:
        self.folder, self.options = folder, options
        self.latest_step = saved_step  # It is saved or being written, as far as is known.
        self._saved_step = saved_step
        self._writer = ThreadPoolExecutor(1, "checkpoints")
        self._writing: Future[None] | None = None

    def wait(self) -> int | None:
        """Returns the last step that is saved, once any writing is over."""
        if writing := self._writing:
            self._writing = None
            writing.result()
        self.latest_step = self._saved_step
        return self._saved_step

    def describe_saved(self) -> str:
        self.wait()
        return self._describe_saved()

    def save(
        self, snapshot: Snapshot, *, is_last: bool, is_compared: bool, best: checkpoint.Best | None
    ) -> None:
        """Only the last checkpoint must succeed. Until then, someone may still free disk space.

        `is_compared` says whether this training's evaluations compete with the best checkpoint,
        and `best` is the one that they have found.
        """
        self.wait()
        self.latest_step = snapshot.step
        self._writing = self._writer.submit(self._write, snapshot, is_last, is_compared, best)
        if is_last:
            self.wait()

    def _describe_saved(self) -> str:
        if self._saved_step is None:
            return "No checkpoint was written."
        return f"Step {self._saved_step} stays saved."

    def _write(
        self, snapshot: Snapshot, is_last: bool, is_compared: bool, best: checkpoint.Best | None
    ) -> None:
        folder, options = self.folder, self.options
        lock.confirm(folder)
        try:
            store.write(folder, snapshot)
        except store.CannotSave as error:
            lock.confirm(folder)
            if is_last:
                raise T2TError(f"{error} {self._describe_saved()}") from error
            logger.warning("%s %s Training continues.", error, self._describe_saved())
            return
        self._saved_step = snapshot.step
        lock.confirm(folder)
        if not is_compared and checkpoint.read_best(folder):
            checkpoint.update_selection(folder, is_outdated=True)
        if best and best != checkpoint.read_best(folder):
            return  # A full disk kept the best from being recorded, so nothing else protects it.
        store.remove_old(folder, options.keep_checkpoint_max, options.keep_checkpoint_every_n_hours)
