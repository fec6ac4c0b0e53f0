"""Lets each stage of a training loop resume at its own step."""

import contextlib
import os
from collections.abc import Iterator

from t2t.checkpoints import checkpoint
from t2t.errors import UserError
from t2t.io import files

_NOT_RUNNING = -1


class Restarter:
    """Computes the steps that the stage `model_mode` still needs to reach `target_local_step`.

    Stages may share `checkpoint_dir`, whose newest checkpoint has the global step. A stage's local
    step counts only its own steps. After a crash, run the loop again from its start: finished
    stages have `should_skip`, and the interrupted one has `restarting`.
    """

    def __init__(self, model_mode: str, checkpoint_dir: str, target_local_step: int) -> None:
        self.model_mode = model_mode
        self.checkpoint_dir = files.user_path(checkpoint_dir)
        self.target_local_step = target_local_step
        # Two numbers: the local step after the last finished turn, and the global step at which
        # an unfinished one began.
        self._path = os.path.join(self.checkpoint_dir, f"{model_mode}_step_counter")
        self._finished, start_step = self._read()

        newest = checkpoint.newest(self.checkpoint_dir)
        global_step = newest.step if newest else 0
        self.should_skip = target_local_step <= self._finished
        self.restarting = start_step != _NOT_RUNNING and not self.should_skip
        self._start_step = start_step if self.restarting else global_step
        goal = self._start_step + target_local_step - self._finished
        # An interrupted stage may have no steps left, and still have to evaluate or export.
        self.steps_to_go = max(goal - global_step, 0)
        self.target_global_step = None if self.should_skip else global_step + self.steps_to_go

    @contextlib.contextmanager
    def training_loop(self) -> Iterator[None]:
        """Wraps the stage's work, which counts as finished if it raises nothing."""
        if self.should_skip:  # The counter may belong to a later turn.
            yield
            return
        self._write(self._finished, self._start_step)
        yield
        self._write(self.target_local_step, _NOT_RUNNING)

    def _read(self) -> tuple[int, int]:
        if not files.exists(self._path):
            return 0, _NOT_RUNNING
        try:
            text = files.read_bytes(self._path).decode("utf-8-sig")
            finished, start_step = map(int, text.split())
        except ValueError:
            raise UserError(
                f"{self._path} is damaged. It must hold two numbers: the steps that this stage has "
                "finished, and -1 or the global step at which its unfinished turn began."
            ) from None
        return finished, start_step

    def _write(self, finished: int, start_step: int) -> None:
        files.write_text(self._path, f"{finished} {start_step}")
