"""Where the jobs of a datagen run. `beam_runner` has the runner for Apache Beam."""

import concurrent.futures
import dataclasses
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Sequence
from typing import Protocol

from t2t import runtime
from t2t.errors import T2TError
from t2t.io.progress import track

Job = Callable[[int], object]

_job_of_this_worker: Job


class Runner(Protocol):
    def run(self, description: str, job: Job, indices: Sequence[int], folder: str) -> None:
        """Calls `job` at least once with each index, in any order. All workers see `folder`."""


@dataclasses.dataclass(frozen=True)
class LocalRunner:
    processes: int | None = None  # By default, one for each core.

    def run(self, description: str, job: Job, indices: Sequence[int], folder: str) -> None:
        count = min(self.processes or runtime.cores(), len(indices))
        if count < 2 or "fork" not in multiprocessing.get_all_start_methods():
            for index in track(indices, description, len(indices), "jobs"):
                job(index)
            return
        # Forked, because a fresh interpreter would not have imported the user's problem.
        context = multiprocessing.get_context("fork")
        others = multiprocessing.active_children()
        with concurrent.futures.ProcessPoolExecutor(count, context, _start_worker, (job,)) as pool:
            try:
                futures = [pool.submit(_run_in_worker, index) for index in indices]
                finished = concurrent.futures.as_completed(futures)
                for future in track(finished, description, len(indices), "jobs"):
                    future.result()
            except concurrent.futures.BrokenExecutor as error:
                raise T2TError(
                    "A process of datagen ended early. If memory is short, lower "
                    "--num_concurrent_processes."
                ) from error
            except BaseException:
                for worker in set(multiprocessing.active_children()) - set(others):
                    worker.kill()  # Or the pool would wait for jobs that may take hours.
                raise


def _start_worker(job: Job) -> None:
    global _job_of_this_worker
    _job_of_this_worker = job
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """A worker that outlived a killed datagen would hold the folder's lock for ever."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _run_in_worker(index: int) -> None:
    _job_of_this_worker(index)
