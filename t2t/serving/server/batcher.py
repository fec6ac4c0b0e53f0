"""Gathers the instances of many requests into batches, and runs those on worker threads.

Requests take turns, so a large one delays a small one by a batch at most. Short inputs do not even
wait for a batch of long ones: they get a spare worker.

All but `_run_apart` happens on the event loop, so there are no locks.
"""

import asyncio
import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from t2t.inference.engine import TOKENS_PER_ROW
from t2t.serving.server.backend import SPARE_WORKERS, Tensors
from t2t.serving.server.options import Limits
from t2t.serving.server.refusal import Code, Refusal
from t2t.serving.server.servable import Instance

_SHORT = 16  # Below this, lengths count as equal.
_LIKE_LENGTHS = 4  # No instance waits for a batch-mate more than this many times as long.
_CANDIDATES = 256  # How far into a request a batch looks for its members.

Run = Callable[[Sequence[Instance]], list[Tensors]]


@dataclasses.dataclass(eq=False)
class _Job:
    """One request."""

    size: int
    weight: float  # The places in the queue that each instance takes.
    done: asyncio.Future[None]
    waiting: dict["_Entry", None] = dataclasses.field(default_factory=dict)  # The longest first.
    rows: dict[int, Tensors] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True, eq=False)
class _Entry:
    job: _Job
    number: int
    instance: Instance

    @property
    def length(self) -> int:
        return max(self.instance.length, _SHORT)


class Batcher:
    def __init__(
        self, run: Run, workers: int, limits: Limits, observe: Callable[[int], None]
    ) -> None:
        self._run = run
        self._workers = workers
        self._limits = limits
        self._observe = observe
        self._loop = asyncio.get_running_loop()
        self._pool = ThreadPoolExecutor(workers + SPARE_WORKERS, "batch")
        self._queue: dict[_Job, None] = {}  # In the order of their turns.
        self._running: dict[asyncio.Future, list[_Entry]] = {}
        # Callers that were just answered tend to come back. Starting without them would leave
        # one worker with nearly all of them, and the others with batches of one.
        self._expected, self._expected_until = 0, 0.0
        self._timer: asyncio.TimerHandle | None = None

    @property
    def waiting(self) -> int:
        return sum(len(job.waiting) for job in list(self._queue))

    async def submit(self, instances: Sequence[Instance], places: int = 0) -> list[Tensors]:
        """If the caller is cancelled, its instances that still wait are dropped.

        They take `places` in the queue, or else one each.
        """
        places, limit = places or len(instances), self._limits.max_enqueued_instances
        if round(sum(job.weight * len(job.waiting) for job in self._queue)) + places > limit:
            raise Refusal(
                f"The queue is full (--max_enqueued_instances={limit}). Try again later.",
                Code.UNAVAILABLE,
            )
        job = _Job(len(instances), places / len(instances), self._loop.create_future())
        entries = [_Entry(job, number, one) for number, one in enumerate(instances)]
        job.waiting = dict.fromkeys(sorted(entries, key=lambda one: -one.instance.length))
        self._queue[job] = None
        self._dispatch()
        try:
            await job.done
        finally:
            self._queue.pop(job, None)
            job.waiting.clear()
        return [job.rows[number] for number in range(job.size)]

    async def close(self) -> None:
        """Waits for the batches that are running."""
        self._cancel_timer()
        await asyncio.to_thread(self._pool.shutdown)

    def _demand(self) -> int:
        present = self.waiting + sum(map(len, self._running.values()))
        return max(present, self._expected if self._loop.time() < self._expected_until else 0)

    def _dispatch(self) -> None:
        while first := self._next():
            share = min(math.ceil(self._demand() / self._workers), self._limits.max_batch_size)
            is_spare = len(self._running) >= self._workers
            if self.waiting < share and self._loop.time() < self._expected_until and not is_spare:
                if not self._timer:
                    self._timer = self._loop.call_at(self._expected_until, self._stop_waiting)
                return
            batch = self._take(first, share)
            self._observe(len(batch))
            deliver = functools.partial(self._deliver, self._loop.time())
            future = self._loop.run_in_executor(self._pool, _run_apart, self._run, batch)
            self._running[future] = batch
            future.add_done_callback(deliver)

    def _next(self) -> _Entry | None:
        """Returns the entry that the next batch starts from, if a worker is free for it."""
        firsts = (next(iter(job.waiting)) for job in self._queue if not job.done.done())
        if len(self._running) < self._workers:
            return next(firsts, None)
        if len(self._running) >= self._workers + SPARE_WORKERS:
            return None
        shortest = min(max(one.length for one in batch) for batch in self._running.values())
        return next((one for one in firsts if one.length * _LIKE_LENGTHS < shortest), None)

    def _cancel_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None

    def _stop_waiting(self) -> None:
        self._timer, self._expected_until = None, 0.0
        self._dispatch()

    def _take(self, first: _Entry, most: int) -> list[_Entry]:
        """Takes entries near `first` in length: one of each request, and then further ones."""
        kind = first.instance.signature, first.instance.group

        def distance(entry: _Entry) -> int:
            return abs(entry.instance.length - first.instance.length)

        ones, further = [], []
        for job in dict.fromkeys([first.job, *self._queue]):
            alike = [
                entry
                for entry in itertools.islice(job.waiting, 0 if job.done.done() else _CANDIDATES)
                if (entry.instance.signature, entry.instance.group) == kind
                and 1 / _LIKE_LENGTHS <= entry.length / first.length <= _LIKE_LENGTHS
            ]
            alike.sort(key=distance)
            ones += alike[:1]
            further += alike[1:most]
        batch: list[_Entry] = []
        length = 0
        for entry in (sorted(ones, key=distance) + sorted(further, key=distance))[:most]:
            length = max(length, entry.length)
            if batch and (len(batch) + 1) * length > self._limits.max_batch_size * TOKENS_PER_ROW:
                break
            batch.append(entry)
            del entry.job.waiting[entry], self._queue[entry.job]
            if entry.job.waiting:
                self._queue[entry.job] = None  # Its next turn comes after all others.
        return batch

    def _deliver(self, start: float, future: asyncio.Future) -> None:
        now = self._loop.time()
        patience = min(self._limits.batch_timeout_micros / 1e6, (now - start) / 2)
        self._expected = self._demand()
        self._expected_until = now + patience
        self._cancel_timer()
        del self._running[future]
        for entry, result in future.result().items():
            job = entry.job
            if job.done.done():
                continue
            if isinstance(result, Exception):
                job.done.set_exception(result)
                continue
            job.rows[entry.number] = result
            if len(job.rows) == job.size:
                job.done.set_result(None)
        self._dispatch()


def _run_apart(run: Run, batch: list[_Entry]) -> dict[_Entry, Tensors | Exception]:
    """If the batch fails, halves its requests until the ones at fault stand alone."""
    try:
        return dict(zip(batch, run([entry.instance for entry in batch]), strict=True))
    except Exception as error:
        jobs = list(dict.fromkeys(entry.job for entry in batch))
        if len(jobs) == 1:
            return dict.fromkeys(batch, error)
    first = set(jobs[: len(jobs) // 2])
    early = _run_apart(run, [entry for entry in batch if entry.job in first])
    return early | _run_apart(run, [entry for entry in batch if entry.job not in first])
