"""Progress: a live bar on a terminal or in a notebook, and plain lines anywhere else."""

import datetime
import html
import logging
import sys
import time
from collections.abc import Iterable, Iterator
from typing import Any, Self, TypeVar

T = TypeVar("T")
logger = logging.getLogger(__name__)

_SECONDS_BETWEEN_LINES = 10.0


def format_duration(seconds: float) -> str:
    return str(datetime.timedelta(seconds=round(seconds)))


class Progress:
    """Reports a count, its rate, the time spent and, if the end is known, percent and ETA.

    The end is `total` units or `time_limit` seconds, whichever comes first. Nothing is shown
    unless the `t2t` logger is at level INFO, as it is in commands.
    """

    def __init__(
        self,
        description: str,
        total: int | None = None,
        unit: str = "examples",
        *,
        initial: int = 0,
        time_limit: float | None = None,
    ) -> None:
        self._description = description
        self._total = total
        self._unit = unit
        self._initial = self._count = initial
        self._time_limit = time_limit
        self._detail = ""
        self._start = self._last_shown = time.monotonic()
        self._bar: _TerminalBar | _NotebookBar | None = None
        self._interval = _SECONDS_BETWEEN_LINES

    def __enter__(self) -> Self:
        kind = _NotebookBar if _is_notebook() else _TerminalBar if sys.stderr.isatty() else None
        if kind and logger.isEnabledFor(logging.INFO):
            self._bar, self._interval = kind(self._description), kind.SECONDS_BETWEEN_FRAMES
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if self._bar is not None:
            self._bar.stop()
        if error_type is None:
            logger.info("%s: %s", self._description, self._status(finished=True))

    def advance(self, units: int = 1, detail: str | None = None) -> None:
        """Counts finished units. `detail` is shown after the rate until it is replaced."""
        self._count += units
        if detail is not None:
            self._detail = detail
        if time.monotonic() - self._last_shown >= self._interval:
            self.show()

    def show(self) -> None:
        """Reports now, however recent the last report is."""
        self._last_shown = time.monotonic()
        if self._bar is None:
            logger.info("%s: %s", self._description, self._status())
        else:
            self._bar.update(self._estimate()[0], self._status())

    def _estimate(self) -> tuple[float | None, float | None]:
        """Returns the fraction done and the seconds left, each None if unknown."""
        elapsed = time.monotonic() - self._start
        fractions, waits = [], []
        if self._total:
            fractions.append(self._count / self._total)
            if self._count > self._initial:
                waits.append((self._total - self._count) * elapsed / (self._count - self._initial))
        if self._time_limit:
            fractions.append(elapsed / self._time_limit)
            waits.append(self._time_limit - elapsed)
        done = min(max(fractions), 1.0) if fractions else None
        return done, max(min(waits), 0.0) if waits else None

    def _status(self, finished: bool = False) -> str:
        elapsed = time.monotonic() - self._start
        done, left = self._estimate()
        count = f"{self._count:,}/{self._total:,}" if self._total else f"{self._count:,}"
        rate = (self._count - self._initial) / max(elapsed, 1e-9)
        parts = [
            f"{count} {self._unit}" + ("" if done is None else f" ({done:.0%})"),
            f"{rate:,.{2 if rate < 100 else 0}f} {self._unit}/s",
            self._detail,
            f"elapsed {format_duration(elapsed)}",
            "" if finished or left is None else f"ETA {format_duration(left)}",
        ]
        return ", ".join(part for part in parts if part)


def track(
    items: Iterable[T], description: str, total: int | None = None, unit: str = "examples"
) -> Iterator[T]:
    """Yields `items` while reporting progress through them."""
    with Progress(description, total, unit) as progress:
        for item in items:
            yield item
            progress.advance()


def _is_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return hasattr(ipython and ipython.get_ipython(), "kernel")


class _TerminalBar:
    SECONDS_BETWEEN_FRAMES = 0.1

    def __init__(self, description: str) -> None:
        from rich import console, progress, table

        self._bar = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(bar_width=12),
            progress.TextColumn(
                "{task.fields[status]}", markup=False, table_column=table.Column(overflow="fold")
            ),
            console=console.Console(stderr=True),
            transient=True,
            redirect_stdout=sys.stdout.isatty(),
            refresh_per_second=4,
        )
        self._task = self._bar.add_task(description, total=None, status="")
        self._bar.start()

    def update(self, done: float | None, status: str) -> None:
        total = None if done is None else 1.0
        self._bar.update(self._task, total=total, completed=done, status=status)

    def stop(self) -> None:
        self._bar.stop()


class _NotebookBar:
    """One output that is replaced in place. rich's bar would need ipywidgets."""

    SECONDS_BETWEEN_FRAMES = 0.5

    def __init__(self, description: str) -> None:
        self._description = description
        self._handle: Any = None  # Quick work needs no output besides its last line.

    def update(self, done: float | None, status: str) -> None:
        from IPython.display import display

        text, value = f"{self._description}: {status}", "" if done is None else f' value="{done}"'
        markup = f"<progress{value}></progress> {html.escape(text)}"
        frame = {"text/plain": text, "text/html": markup}
        if self._handle:
            self._handle.update(frame, raw=True)
        else:
            self._handle = display(frame, raw=True, display_id=True)

    def stop(self) -> None:
        if self._handle:
            self._handle.update({"text/plain": "", "text/html": ""}, raw=True)
