"""What the chief writes into the run folder."""

import logging
import os

import gin

from t2t.checkpoints import checkpoint, retention, run_folder, store
from t2t.checkpoints.experiment import Experiment
from t2t.checkpoints.snapshot import Snapshot
from t2t.errors import T2TError
from t2t.io import files, full_disk
from t2t.training.options import TrainingOptions

logger = logging.getLogger(__name__)


class Saver:
    def __init__(
        self, experiment: Experiment, options: TrainingOptions, step: int | None, evaluates: bool
    ) -> None:
        self.step = step  # The last one that is saved.
        self._experiment, self._options, self._evaluates = experiment, options, evaluates

    @property
    def what_stays(self) -> str:
        if self.step is None:
            return "No checkpoint was written."
        return f"Step {self.step} stays saved."

    def save_settings(self, flags_text: str) -> None:
        folder = self._experiment.folder
        self._experiment.save()
        with full_disk.tolerated("the flags"):
            files.write_text(run_folder.own_path(folder, "flags.txt"), flags_text)
            gin_path = os.path.join(folder, "operative_config.gin")
            files.write_text(gin_path, gin.operative_config_str())

    def save(self, snapshot: Snapshot, *, is_last: bool) -> None:
        """Only the last one must succeed: before that, someone may still make room."""
        folder, options = self._experiment.folder, self._options
        try:
            store.write(folder, snapshot)
        except store.CannotSave as error:
            if is_last:
                raise T2TError(f"{error} {self.what_stays}") from error
            logger.warning("%s %s Training goes on.", error, self.what_stays)
            return
        self.step = snapshot.step
        if not self._evaluates:
            checkpoint.write_best(folder, None)  # Nothing says that an earlier step is better.
        retention.remove_old(
            folder, options.keep_checkpoint_max, options.keep_checkpoint_every_n_hours
        )
