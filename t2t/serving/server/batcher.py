"""Gathers the instances of many requests into batches, and runs those on worker threads.

Requests take turns, so a large one delays a small one by one batch at most. Short inputs do not
even wait for a batch of long ones: they get a spare worker.

Everything except `_run_bisecting` runs on the event loop, so there are no locks.
"""

import asyncio
import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from t2t.inference.engine import TOKENS_PER_ROW
from t2t.serving.protocol import Code, RequestError
from t2t.serving.server.backend import SPARE_WORKERS, Tensors
from t2t.serving.server.options import Limits
from t2t.serving.server.servable import Instance

_MIN_LENGTH = 16  # Shorter instances count as this long.
_MAX_LENGTH_RATIO = 4  # A batch's instances differ from its first by at most this factor.
_MAX_CANDIDATES = 256  # How many of a request's instances are considered for a batch.

Run = Callable[[Sequence[Instance]], list[Tensors]]


@dataclasses.dataclass(eq=False)
class _Request:
    size: int
    weight: float  # Queue slots per instance.
    done: asyncio.Future[None]
    waiting: dict["_Entry", None] = dataclasses.field(default_factory=dict)  # Longest first.
    rows: dict[int, Tensors] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True, eq=False)
class _Entry:
    request: _Request
    number: int
    instance: Instance
    length: int


class Batcher:
    def __init__(
        self, run: Run, workers: int, limits: Limits, observe: Callable[[int], None]
    ) -> None:
        self._run = run
        self._workers = workers
        self._limits = limits
        self._observe_batch_size = observe
        self._loop = asyncio.get_running_loop()
        self._pool = ThreadPoolExecutor(workers + SPARE_WORKERS, "batch")
        self._queue: dict[_Request, None] = {}  # In the order of their turns.
        self._running: dict[asyncio.Future, list[_Entry]] = {}
        # Clients that were just answered tend to send again. Starting a batch without them would
        # leave one worker with nearly all of them, and the others with batches of one.
        self._expected, self._expected_until = 0, 0.0
        self._timer: asyncio.TimerHandle | None = None

    @property
    def waiting(self) -> int:
        return sum(len(request.waiting) for request in list(self._queue))

    async def submit(self, instances: Sequence[Instance], slots: int = 0) -> list[Tensors]:
        """Returns each instance's outputs. Cancelling the call drops those that still wait.

        Together the instances take `slots` in the queue, or by default one each.
        """
        slots, limit = slots or len(instances), self._limits.max_enqueued_instances
        if round(sum(one.weight * len(one.waiting) for one in self._queue)) + slots > limit:
            raise RequestError(
                f"The queue is full (--max_enqueued_instances={limit}). Try again later.",
                Code.UNAVAILABLE,
            )
        request = _Request(len(instances), slots / len(instances), self._loop.create_future())
        entries = [
            _Entry(request, number, one, max(one.length, _MIN_LENGTH))
            for number, one in enumerate(instances)
        ]
        request.waiting = dict.fromkeys(sorted(entries, key=lambda one: -one.instance.length))
        self._queue[request] = None
        self._dispatch()
        try:
            await request.done
        finally:
            self._queue.pop(request, None)
            request.waiting.clear()
        return [request.rows[number] for number in range(request.size)]

    async def close(self) -> None:
        """Waits for the batches that are running."""
        self._cancel_timer()
        await asyncio.to_thread(self._pool.shutdown)

    def _present(self) -> int:
        return self.waiting + sum(map(len, self._running.values()))

    def _demand(self) -> int:
        is_expecting = self._loop.time() < self._expected_until
        return max(self._present(), self._expected * is_expecting)

    def _dispatch(self) -> None:
        while first := self._next():
            share = min(math.ceil(self._demand() / self._workers), self._limits.max_batch_size)
            is_spare = len(self._running) >= self._workers
            if self.waiting < share and self._present() < self._demand() and not is_spare:
                if not self._timer:
                    self._timer = self._loop.call_at(self._expected_until, self._stop_waiting)
                return
            batch = self._take(first, share)
            self._observe_batch_size(len(batch))
            deliver = functools.partial(self._deliver, self._loop.time())
            future = self._loop.run_in_executor(self._pool, _run_bisecting, self._run, batch)
            self._running[future] = batch
            future.add_done_callback(deliver)

    def _next(self) -> _Entry | None:
        """Returns the entry that the next batch starts from, if a worker is free for it."""
        firsts = (next(iter(request.waiting)) for request in self._queue if not request.done.done())
        if len(self._running) < self._workers:
            return next(firsts, None)
        if len(self._running) >= self._workers + SPARE_WORKERS:
            return None
        shortest = min(max(one.length for one in batch) for batch in self._running.values())
        return next((one for one in firsts if one.length * _MAX_LENGTH_RATIO < shortest), None)

    def _cancel_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None

    def _stop_waiting(self) -> None:
        self._timer, self._expected_until = None, 0.0
        self._dispatch()

    def _take(self, first: _Entry, max_size: int) -> list[_Entry]:
        """Takes entries of similar length to `first`: one per request, and then further ones."""
        kind = first.instance.signature, first.instance.group

        def distance(entry: _Entry) -> int:
            return abs(entry.instance.length - first.instance.length)

        closest, further = [], []
        for request in dict.fromkeys([first.request, *self._queue]):
            if request.done.done():
                continue
            similar = [
                entry
                for entry in itertools.islice(request.waiting, _MAX_CANDIDATES)
                if (entry.instance.signature, entry.instance.group) == kind
                and 1 / _MAX_LENGTH_RATIO <= entry.length / first.length <= _MAX_LENGTH_RATIO
            ]
            similar.sort(key=distance)
            closest += similar[:1]
            further += similar[1:max_size]
        batch: list[_Entry] = []
        length = 0
        for entry in (sorted(closest, key=distance) + sorted(further, key=distance))[:max_size]:
            length = max(length, entry.length)
            if batch and (len(batch) + 1) * length > self._limits.max_batch_size * TOKENS_PER_ROW:
                break
            batch.append(entry)
            del entry.request.waiting[entry], self._queue[entry.request]
            if entry.request.waiting:
                self._queue[entry.request] = None  # Its next turn comes after all others.
        return batch

    def _deliver(self, start: float, future: asyncio.Future) -> None:
        now = self._loop.time()
        timeout = min(self._limits.batch_timeout_micros / 1e6, (now - start) / 2)
        self._expected = self._demand()
        self._expected_until = now + timeout
        self._cancel_timer()
        del self._running[future]
        for entry, result in future.result().items():
            request = entry.request
            if request.done.done():
                continue
            if isinstance(result, Exception):
                request.done.set_exception(result)
                continue
            request.rows[entry.number] = result
            if len(request.rows) == request.size:
                request.done.set_result(None)
        self._dispatch()


def _run_bisecting(run: Run, batch: list[_Entry]) -> dict[_Entry, Tensors | Exception]:
    """If the batch fails, bisects its requests, so that only those at fault get the error."""
    try:
        return dict(zip(batch, run([entry.instance for entry in batch]), strict=True))
    except Exception as error:
        requests = list(dict.fromkeys(entry.request for entry in batch))
        if len(requests) == 1:
            return dict.fromkeys(batch, error)
    first = set(requests[: len(requests) // 2])
    early = _run_bisecting(run, [entry for entry in batch if entry.request in first])
    return early | _run_bisecting(run, [entry for entry in batch if entry.request not in first])
