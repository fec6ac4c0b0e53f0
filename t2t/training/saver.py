"""What the chief writes into the run folder."""

import logging
import os

import gin

from t2t.checkpoints import checkpoint, lock, retention, run_folder, saved_flags, selection, store
from t2t.checkpoints.experiment import Experiment
from t2t.checkpoints.snapshot import Snapshot
from t2t.errors import T2TError
from t2t.io import files
from t2t.training.options import TrainingOptions

logger = logging.getLogger(__name__)


class Saver:
    def __init__(self, experiment: Experiment, options: TrainingOptions, step: int | None) -> None:
        self.step = step  # The last one that is saved.
        self._experiment, self._options = experiment, options

    @property
    def what_stays(self) -> str:
        if self.step is None:
            return "No checkpoint was written."
        return f"Step {self.step} stays saved."

    def save_settings(self, flags_text: str) -> None:
        folder = self._experiment.folder
        lock.confirm(folder)
        self._experiment.save()
        files.write_text(run_folder.own_path(folder, "flags.txt"), flags_text)
        files.write_text(os.path.join(folder, saved_flags.GIN_FILE), gin.config_str())
        operative_path = os.path.join(folder, saved_flags.OPERATIVE_GIN_FILE)
        files.write_text(operative_path, gin.operative_config_str())

    def save(
        self, snapshot: Snapshot, *, is_last: bool, is_compared: bool, best: checkpoint.Best | None
    ) -> None:
        """Only the last one must succeed: before that, someone may still make room.

        `is_compared` says whether this training's evaluations compete with the best checkpoint,
        and `best` is the one that they have found.
        """
        folder, options = self._experiment.folder, self._options
        lock.confirm(folder)
        try:
            store.write(folder, snapshot)
        except store.CannotSave as error:
            lock.confirm(folder)
            if is_last:
                raise T2TError(f"{error} {self.what_stays}") from error
            logger.warning("%s %s Training goes on.", error, self.what_stays)
            return
        self.step = snapshot.step
        lock.confirm(folder)
        if not is_compared and checkpoint.read_best(folder):
            selection.update(folder, is_outdated=True)
        if best and best != checkpoint.read_best(folder):
            return  # A full disk kept it from being recorded, so nothing else protects it.
        retention.remove_old(
            folder, options.keep_checkpoint_max, options.keep_checkpoint_every_n_hours
        )
