"""Shows a training's progress, and records it for TensorBoard."""

import collections
from collections.abc import Mapping

import numpy as np

from t2t.io.progress import Progress
from t2t.io.summaries import SummaryWriter
from t2t.tensors import Features

_RECENT_STEPS = 50


class Monitor:
    def __init__(
        self,
        progress: Progress,
        writer: SummaryWriter | None,
        every: int,
        weights: Features,
        unit: str = "tokens",
    ) -> None:
        """Records every so many steps, with the norms of any given `weights`."""
        self._progress = progress
        self._writer = writer
        self._every = every
        self._weights = weights
        self._unit = unit
        self._recent: collections.deque[np.ndarray] = collections.deque(maxlen=_RECENT_STEPS)
        self._unrecorded: list[np.ndarray] = []
        self._others: dict[str, float] = {}

    def add(self, step: int, report: Mapping[str, float], rate: float, seconds: float) -> None:
        row = np.array([report["loss"], report["targets"], report["tokens"], seconds])
        self._recent.append(row)
        self._unrecorded.append(row)
        self._others |= {name: value for name, value in report.items() if "/" in name}
        self._others["learning_rate"] = rate
        loss, targets, tokens, seconds = np.sum(self._recent, axis=0)
        self._progress.advance(
            detail=f"{tokens / seconds:,.0f} {self._unit}/s, loss {loss / max(targets, 1):.3f}"
        )
        if self._every and step % self._every == 0:
            self.record(step)

    def record(self, step: int) -> None:
        if not self._unrecorded:
            return
        loss, targets, tokens, seconds = np.sum(self._unrecorded, axis=0)
        scalars = {
            "loss": loss / max(targets, 1),
            "global_step/sec": len(self._unrecorded) / seconds,
            f"{self._unit}/sec": tokens / seconds,
        }
        for name, weight in self._weights.items():
            scalars[f"weight_norm/{name}"] = np.linalg.norm(weight.numpy())
        if self._writer:
            self._writer.scalars(scalars | self._others, step)
        self._unrecorded.clear()
        self._progress.show()
