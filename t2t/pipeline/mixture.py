"""Draws a fixed share of the training examples from each of several corpora.

Each corpus is an endless series of shuffled passes over its records. A chunk's number says how far
into each series it begins, so a position in the data is the same two numbers as without weights.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from t2t.data_generators.engine.manifest import WeightedCorpus
from t2t.io import files
from t2t.pipeline import blocks, multi_task
from t2t.pipeline.blocks import Block
from t2t.pipeline.examples import Split
from t2t.pipeline.numpy_source import record_lists
from t2t.pipeline.source import Source, damaged

# A window is what is shuffled or mixed at once.
_WINDOW_RECORDS, _WINDOW_BYTES = 2**14, 2**25
_WINDOWS_PER_CHUNK = 8
_STEPS_PER_WINDOW = 256  # How finely a window follows a schedule.


def of(split: Split, source: Source, *arguments: Any) -> "Mixture | None":
    """Returns the mixture of a split's tasks or of its weighted corpora, if it has either."""
    if isinstance(source, multi_task.AllTasks):
        tasks, schedule = source.corpora()
        return Mixture(tasks, *arguments, schedule=schedule)
    corpora = [(source, one) for one in split.weighted_corpora]
    return Mixture(corpora, *arguments) if corpora else None


class Mixture:
    """Each corpus comes with the source that parses it. All sources must have the same `spec`.

    Worker `shard[0]` of `shard[1]` gets its own part of each pass over each corpus. `group` is
    the number of batches that a step takes. A `schedule` replaces all weights but those of 0.
    """

    def __init__(
        self,
        corpora: Sequence[tuple[Source, WeightedCorpus]],
        seed: int,
        shard: tuple[int, int] = (0, 1),
        group: int = 1,
        *,
        schedule: multi_task.Schedule | None = None,
    ) -> None:
        drawn = [(source, corpus) for source, corpus in corpora if corpus.weight]
        self._sources = [source for source, _ in drawn]
        self._series = [
            _Series(corpus.shards, [seed, 3, index], shard)
            for index, (_, corpus) in enumerate(drawn)
        ]
        weights = np.array([corpus.weight for _, corpus in drawn], float)
        self._window_size = min(one.window for one in self._series)
        self._per_window = self._window_size * weights / weights.sum()
        self._schedule, self._is_drawn = schedule, [bool(one.weight) for _, one in corpora]
        self._seed, (self._worker, self._workers) = seed, shard
        # A chunk's last step is short, and should be as rare with many devices as with one.
        self._windows = _WINDOWS_PER_CHUNK * group
        self._next: dict[int, list[Iterator[bytes]]] = {}  # Saves seeking to the next chunk.

    def read(self, chunk: int) -> Iterator[Block]:
        first = chunk * self._windows
        streams = self._next.pop(chunk, None) or [
            series.records(start)
            for series, start in zip(self._series, self._starts(first).tolist(), strict=True)
        ]
        for window in range(first, first + self._windows):
            rng = np.random.default_rng([self._seed, 4, window, self._worker])
            # Rounding in a schedule may take a record back.
            counts = np.maximum(self._starts(window + 1) - self._starts(window), 0)
            parts: list[Block] = []
            ranks = []
            for source, stream, count in zip(self._sources, streams, counts, strict=True):
                records = list(itertools.islice(stream, count))
                own = list(source.parse(records, int(rng.integers(2**31)))) if count else []
                parts += own
                # Sorted ranks keep a corpus's order, so that one pass ends before the next begins.
                ranks.append(np.sort(rng.random(sum(map(blocks.size, own)))))
            if self._schedule:
                ranks = self._by_schedule(ranks, window)
            if parts:
                yield blocks.select(blocks.concatenate(parts), np.argsort(np.concatenate(ranks)))
        self._next = {chunk + 1: streams}

    def each_once(self) -> Iterator[Block]:
        """Yields all examples, with the corpora in turn. This is the same for all workers."""
        for turn in itertools.zip_longest(*(series.stored() for series in self._series)):
            for source, records in zip(self._sources, turn, strict=True):
                if records:
                    yield from source.parse(records, self._seed)

    def _starts(self, window: int) -> np.ndarray:
        """How many records the earlier windows took from each corpus."""
        return self._taken(window).astype(np.int64)

    def _taken(self, windows: float) -> np.ndarray:
        if not self._schedule:
            return windows * self._per_window
        # A schedule counts the records of all workers.
        totals = self._schedule(windows * self._window_size * self._workers)
        return totals[self._is_drawn] / self._workers

    def _by_schedule(self, ranks: list[np.ndarray], window: int) -> list[np.ndarray]:
        """Moves each corpus's uniform ranks to where in the window the schedule draws it."""
        times = np.linspace(window, window + 1, _STEPS_PER_WINDOW + 1)
        curves = np.array([self._taken(time) for time in times]).T
        return [
            np.interp(curve[0] + own * (curve[-1] - curve[0]), curve, times)
            for own, curve in zip(ranks, curves, strict=True)
        ]


class _Series:
    """One worker's records of one corpus, without end."""

    def __init__(self, shards: dict[str, int], seed: list[int], shard: tuple[int, int]) -> None:
        self._shards, self._seed, (self._worker, self._workers) = shards, seed, shard
        self._count = sum(shards.values())
        fitting = _WINDOW_BYTES * self._count // sum(map(files.size, shards))
        self.window = max(min(_WINDOW_RECORDS, fitting), 2 * self._workers)

    def stored(self) -> Iterator[list[bytes]]:
        return itertools.chain.from_iterable(map(record_lists, self._shards))

    def records(self, start: int) -> Iterator[bytes]:
        return self._from_memory(start) if self._count <= self.window else self._from_files(start)

    def _from_memory(self, start: int) -> Iterator[bytes]:
        """Workers take turns within a round of passes, since a corpus may be smaller than they."""
        held = list(itertools.chain.from_iterable(self.stored()))
        passes = np.tile(np.arange(len(held)), (self.window // len(held), 1))
        first, skipped = divmod(start, len(range(self._worker, passes.size, self._workers)))
        for number in itertools.count(first):
            order = self._rng(number).permuted(passes, axis=1).ravel()
            own = order[self._worker :: self._workers]
            yield from map(held.__getitem__, own[skipped:].tolist())
            skipped = 0

    def _from_files(self, start: int) -> Iterator[bytes]:
        """Each worker takes one stretch of a pass, so that it opens few shards."""
        low, high = (self._count * (self._worker + n) // self._workers for n in (0, 1))
        first, skipped = divmod(start, high - low)
        for epoch in itertools.count(first):
            yield from itertools.islice(self._pass(epoch, low + skipped), high - low - skipped)
            skipped = 0

    def _pass(self, epoch: int, skipped: int) -> Iterator[bytes]:
        shards = list(self._shards.items())
        for index in self._rng(epoch).permutation(len(shards)).tolist():
            path, count = shards[index]
            if skipped >= count:
                skipped -= count
                continue
            records = itertools.chain.from_iterable(record_lists(path))
            for offset in range(0, count, self.window):
                held = list(itertools.islice(records, self.window))
                if len(held) != min(self.window, count - offset):
                    raise damaged(f"{path} does not have the {count:,} records of its manifest.")
                order = self._rng(epoch, index + 1, offset).permutation(len(held))
                yield from map(held.__getitem__, order[skipped:].tolist())
                skipped = max(skipped - len(held), 0)

    def _rng(self, *place: int) -> np.random.Generator:
        return np.random.default_rng([*self._seed, *place])
