"""Gathers the instances of many requests into batches, and runs those on worker threads.

All but `_run_apart` happens on the event loop, so there are no locks.
"""

import asyncio
import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from t2t.inference.engine import TOKENS_A_ROW
from t2t.serving.server.backend import Tensors
from t2t.serving.server.options import Limits
from t2t.serving.server.refusal import Code, Refusal
from t2t.serving.server.servable import Instance

_SHORT = 16  # Below this, lengths count as equal.
_LIKE_LENGTHS = 4  # No instance waits for a batch-mate more than this many times as long.
_CANDIDATES = 1024  # How far into the queue a batch looks for its members.

Run = Callable[[Sequence[Instance]], list[Tensors]]


@dataclasses.dataclass(eq=False)
class _Job:
    """One request."""

    size: int
    done: asyncio.Future[None]
    rows: dict[int, Tensors] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True, eq=False)
class _Entry:
    job: _Job
    number: int
    instance: Instance


class Batcher:
    def __init__(
        self, run: Run, workers: int, limits: Limits, observe: Callable[[int], None]
    ) -> None:
        self._run = run
        self._workers = workers
        self._limits = limits
        self._observe = observe
        self._loop = asyncio.get_running_loop()
        self._pool = ThreadPoolExecutor(workers, "batch")
        self._queue: dict[_Entry, None] = {}  # In order of arrival.
        self._running: dict[asyncio.Future, list[_Entry]] = {}
        # Callers that were just answered tend to come back. Starting without them would leave
        # one worker with nearly all of them, and the others with batches of one.
        self._expected, self._expected_until = 0, 0.0
        self._timer: asyncio.TimerHandle | None = None

    @property
    def waiting(self) -> int:
        return len(self._queue)

    async def submit(self, instances: Sequence[Instance]) -> list[Tensors]:
        """If the caller is cancelled, its instances that still wait are dropped."""
        limit = self._limits.max_enqueued_instances
        if self.waiting + len(instances) > limit:
            raise Refusal(
                f"The queue is full (--max_enqueued_instances={limit}). Try again later.",
                Code.UNAVAILABLE,
            )
        job = _Job(len(instances), self._loop.create_future())
        entries = [_Entry(job, number, one) for number, one in enumerate(instances)]
        self._queue.update(dict.fromkeys(sorted(entries, key=lambda one: -one.instance.length)))
        self._dispatch()
        try:
            await job.done
        finally:
            for entry in entries:
                self._queue.pop(entry, None)
        return [job.rows[number] for number in range(job.size)]

    async def close(self) -> None:
        """Waits for the batches that are running."""
        self._cancel_timer()
        await asyncio.to_thread(self._pool.shutdown)

    def _demand(self) -> int:
        present = self.waiting + sum(map(len, self._running.values()))
        return max(present, self._expected if self._loop.time() < self._expected_until else 0)

    def _dispatch(self) -> None:
        while self._queue and len(self._running) < self._workers:
            share = min(math.ceil(self._demand() / self._workers), self._limits.max_batch_size)
            if self.waiting < share and self._loop.time() < self._expected_until:
                if not self._timer:
                    self._timer = self._loop.call_at(self._expected_until, self._stop_waiting)
                return
            if batch := self._take(share):
                self._observe(len(batch))
                deliver = functools.partial(self._deliver, self._loop.time())
                future = self._loop.run_in_executor(self._pool, _run_apart, self._run, batch)
                self._running[future] = batch
                future.add_done_callback(deliver)

    def _cancel_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None

    def _stop_waiting(self) -> None:
        self._timer, self._expected_until = None, 0.0
        self._dispatch()

    def _take(self, most: int) -> list[_Entry]:
        """Takes the oldest entry, and those nearest to it in length."""
        oldest = next(iter(self._queue)).instance
        length = max(oldest.length, _SHORT)
        alike = [
            entry
            for entry in itertools.islice(self._queue, _CANDIDATES)
            if (entry.instance.signature, entry.instance.group) == (oldest.signature, oldest.group)
            and 1 / _LIKE_LENGTHS <= max(entry.instance.length, _SHORT) / length <= _LIKE_LENGTHS
        ]
        alike.sort(key=lambda entry: abs(entry.instance.length - oldest.length))
        batch: list[_Entry] = []
        for entry in alike[:most]:
            length = max(length, entry.instance.length)
            if batch and (len(batch) + 1) * length > self._limits.max_batch_size * TOKENS_A_ROW:
                break
            del self._queue[entry]
            if not entry.job.done.done():
                batch.append(entry)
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
