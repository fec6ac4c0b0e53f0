"""The settings and counts of the running datagen, which hooks cannot be given as arguments."""

import collections
import contextlib
import contextvars
import dataclasses
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from t2t.data_generators.engine.runners import LocalRunner, Runner

T = TypeVar("T")

DEFAULT_SEED = 429459
_MAX_LISTED = 10


@dataclasses.dataclass
class Session:
    seed: int = DEFAULT_SEED
    # By source, so that a file read once for the vocabulary and once for examples counts once.
    skipped_by_source: dict[tuple[str, str], int] = dataclasses.field(default_factory=dict)
    data_dir: str | None = None  # The real one, while a problem writes to a staging folder.
    runner: Runner = dataclasses.field(default_factory=LocalRunner)
    tasks: Sequence[int] = ()  # The values of --task_id. Empty for a whole datagen.
    resumes: bool = False  # Whether existing shards come from an interrupted task of t2t.
    is_job: bool = False  # Whether this is one of several jobs, which already use all cores.
    has_run_stages: bool = False
    # `Manifest.held_out`: at first the last datagen's, and then this one's.
    held_out: dict[str, str] = dataclasses.field(default_factory=dict)
    earlier_dev: Iterable[dict[str, Any]] = ()  # The last datagen's dev set, as text. Read lazily.
    noise: dict[str, int] = dataclasses.field(default_factory=dict)  # `Manifest.noise`.

    @property
    def is_spread(self) -> bool:
        """Whether the work is to be shared with other machines."""
        return bool(self.tasks) or not isinstance(self.runner, LocalRunner)

    @property
    def skipped(self) -> dict[str, int]:
        totals: collections.Counter[str] = collections.Counter()
        for (_, reason), count in self.skipped_by_source.items():
            totals[reason] += count
        return dict(+totals)


_active: contextvars.ContextVar[Session | None] = contextvars.ContextVar("session", default=None)


def current() -> Session:
    return _active.get() or Session()


@contextlib.contextmanager
def started(session: Session) -> Iterator[Session]:
    token = _active.set(session)
    try:
        yield session
    finally:
        _active.reset(token)


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seeds the global generators, which problems draw from, and restores them afterwards."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    random.seed(seed)
    np.random.seed(seed % 2**32)
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def report_skipped(source: str, reason: str, count: int) -> None:
    """Notes for datagen's summary that one whole pass over `source` left out `count` samples."""
    current().skipped_by_source[source, reason] = count


def without_skipped(
    samples: Iterable[T], is_kept: Callable[[T], object], source: str, reason: str
) -> Iterator[T]:
    """Yields the samples that are kept, and reports the number of the others."""
    skipped = 0
    for sample in samples:
        if is_kept(sample):
            yield sample
        else:
            skipped += 1
    report_skipped(source, reason, skipped)


def format_counts(counts: collections.Counter[str]) -> str:
    """Lists the most common labels with their counts, for a message."""
    shown = [f"{label[:40]!r} ({count:,})" for label, count in counts.most_common(_MAX_LISTED)]
    return ", ".join(shown + ["..."] * (len(counts) > _MAX_LISTED))
