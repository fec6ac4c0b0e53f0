"""Shows a training's progress, and records it for TensorBoard and its profiler."""

import collections
import contextlib
import logging
from collections.abc import Callable, Mapping

import numpy as np

from t2t import backend
from t2t.io import files
from t2t.io.progress import Progress
from t2t.io.summaries import SummaryWriter

logger = logging.getLogger(__name__)

_RECENT_STEPS = 50  # The progress bar shows means over these.
_UNPROFILED_STEPS, _PROFILED_STEPS = 10, 10  # The first steps of a command compile.


class TrainingLogger:
    """Writes summaries every `every` steps, with the norms of any weights that `read` gives."""

    def __init__(
        self,
        progress: Progress,
        writer: SummaryWriter | None,
        every: int,
        read: Callable[[], Mapping[str, np.ndarray]],
        unit: str,
    ) -> None:
        self._progress, self._writer = progress, writer
        self._every, self._read, self._unit = every, read, unit
        self._recent: collections.deque[np.ndarray] = collections.deque(maxlen=_RECENT_STEPS)
        self._unwritten: list[np.ndarray] = []
        self._latest: dict[str, float] = {}

    def add_step(
        self, step: int, report: Mapping[str, float], learning_rate: float, seconds: float
    ) -> None:
        row = np.array([report["loss"], report["targets"], report["tokens"], seconds])
        self._recent.append(row)
        self._unwritten.append(row)
        self._latest |= {name: value for name, value in report.items() if "/" in name}
        self._latest["learning_rate"] = learning_rate
        loss, targets, tokens, seconds = np.sum(self._recent, axis=0)
        self._progress.advance(
            detail=f"{tokens / seconds:,.0f} {self._unit}/s, loss {loss / max(targets, 1):.3f}"
        )
        if self._every and step % self._every == 0:
            self.flush(step)

    def flush(self, step: int) -> None:
        if not self._unwritten:
            return
        loss, targets, tokens, seconds = np.sum(self._unwritten, axis=0)
        scalars = {
            "loss": loss / max(targets, 1),
            "global_step/sec": len(self._unwritten) / seconds,
            f"{self._unit}/sec": tokens / seconds,
        }
        for name, weight in self._read().items():
            scalars[f"weight_norm/{name}"] = np.linalg.norm(weight)
        if self._writer:
            self._writer.scalars(scalars | self._latest, step)
        self._unwritten.clear()
        self._progress.show()


class Profiler(contextlib.ExitStack):
    """Records a few steps. Leaving the context ends a recording that is still on."""

    def __init__(self, folder: str, first_step: int) -> None:
        super().__init__()
        self._folder, self._first = folder, first_step + _UNPROFILED_STEPS
        self._last: int | None = None

    def after_step(self, step: int) -> None:
        if self._last is None and step >= self._first:
            self._last = step + _PROFILED_STEPS
            local = self.enter_context(files.local_output(self._folder))
            self.callback(logger.info, "The profile is in %s/plugins/profile.", self._folder)
            self.enter_context(backend.profiler(local))
        elif self._last is not None and step >= self._last:
            self.close()
