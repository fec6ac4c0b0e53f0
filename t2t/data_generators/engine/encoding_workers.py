"""Encodes batches of text in other processes, while this one reads and writes examples.

The workers are fresh interpreters that run this module. A fork would copy TensorFlow's threads
half-way, and `multiprocessing` would run a user's unguarded script again in each worker.
"""

import array
import collections
import contextlib
import itertools
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

import t2t
from t2t import runtime
from t2t.data_generators.engine import session
from t2t.errors import T2TError

T = TypeVar("T")
Job = list[list[str]]  # For each encoder, its texts.
Result = list[Iterable[list[int]]]

# Workers take a moment to start, so they are used only for a corpus with more batches than this.
BATCHES_BEFORE_WORKERS = 4
# More workers than this would wait for the process that feeds them.
_MAX_WORKERS = 4


def encode_in_order(
    encoders: list[Any], batches: Iterable[tuple[T, Job]]
) -> Iterator[tuple[T, Result]]:
    """Yields each batch's first item, which stays in this process, with its texts' ids."""
    remaining = iter(batches)
    count = _worker_count()
    for kept, job in itertools.islice(remaining, BATCHES_BEFORE_WORKERS if count > 1 else None):
        yield kept, _encode(encoders, job)
    with contextlib.ExitStack() as stack:
        busy: collections.deque[tuple[T, _Worker]] = collections.deque()
        for kept, job in remaining:
            if len(busy) < count:
                worker, done = stack.enter_context(contextlib.closing(_Worker(encoders))), []
            else:
                oldest, worker = busy.popleft()
                done = [(oldest, worker.receive())]
            worker.send(job)
            busy.append((kept, worker))
            yield from done
        for kept, worker in busy:
            yield kept, worker.receive()


def _worker_count() -> int:
    if session.current().is_job or not sys.executable:
        return 1
    return min(runtime.cores(), _MAX_WORKERS)


def _encode(encoders: list[Any], job: Job) -> Result:
    return [encoder.encode_batch(texts) for encoder, texts in zip(encoders, job, strict=True)]


class _Worker:
    """Has one job at a time, so neither side can block the other on a full pipe."""

    def __init__(self, encoders: list[Any]) -> None:
        package_parent = os.path.dirname(os.path.dirname(t2t.__file__))
        start = (
            f"import sys; sys.path.append({package_parent!r}); import {__name__} as m; m.serve()"
        )
        self._process: Any = subprocess.Popen(
            [sys.executable, "-P", "-c", start], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self.send(encoders)

    def send(self, message: object) -> None:
        with self._reporting_death():
            self._process.stdin.write(pickle.dumps(message))
            self._process.stdin.flush()

    def receive(self) -> Result:
        with self._reporting_death():
            answer = pickle.load(self._process.stdout)
        if isinstance(answer, T2TError):
            raise answer
        return [_unflatten(*flat) for flat in answer]

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._process.stdout.close()
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.close()

    @contextlib.contextmanager
    def _reporting_death(self) -> Iterator[None]:
        try:
            yield
        except (BrokenPipeError, EOFError, pickle.UnpicklingError) as error:
            raise T2TError("A process that encodes text ended early. Is memory short?") from error


def _flatten(id_lists: Iterable[list[int]]) -> tuple[Any, list[int]]:
    """One array unpickles at once, where lists would cost the parent a third of its time."""
    ids, bounds = array.array("i"), [0]
    for id_list in id_lists:
        ids.fromlist(id_list)
        bounds.append(len(ids))
    return ids, bounds


def _unflatten(ids: Any, bounds: list[int]) -> Iterator[list[int]]:
    return (ids[start:end].tolist() for start, end in itertools.pairwise(bounds))


def serve() -> None:
    """Answers jobs until standard input ends, as it does if the parent is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with contextlib.suppress(EOFError, BrokenPipeError):
        encoders = pickle.load(sys.stdin.buffer)
        while True:
            answer: object
            try:
                answer = list(map(_flatten, _encode(encoders, pickle.load(sys.stdin.buffer))))
            except T2TError as error:
                answer = error
            sys.stdout.buffer.write(pickle.dumps(answer))
            sys.stdout.buffer.flush()
