"""Records a few steps for TensorBoard's profiler."""

import contextlib
import logging

import tensorflow as tf

from t2t.io import files

logger = logging.getLogger(__name__)

_SKIPPED, _RECORDED = 10, 10  # The first steps of a command compile.


class Profiler(contextlib.ExitStack):
    """Leaving the context ends a recording that is still on."""

    def __init__(self, folder: str, first_step: int) -> None:
        super().__init__()
        self._folder = folder
        self._first = first_step + _SKIPPED
        self._last: int | None = None

    def reach(self, step: int) -> None:
        if self._last is None and step >= self._first:
            self._last = step + _RECORDED
            tf.profiler.experimental.start(self.enter_context(files.local_output(self._folder)))
            self.callback(logger.info, "The profile is in %s/plugins/profile.", self._folder)
            self.callback(tf.profiler.experimental.stop)
        elif self._last is not None and step >= self._last:
            self.close()
