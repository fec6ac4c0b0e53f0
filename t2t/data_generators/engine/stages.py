"""Datagen as stages of jobs, which a pool, a Beam pipeline or separate tasks can share out.

A job writes one file, whole or not at all, and is done when that file exists. So a job may be run
twice, and a rerun does only what is missing.
"""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from t2t.data_generators.engine import session
from t2t.errors import UserError
from t2t.io import files, locks


@dataclasses.dataclass(frozen=True)
class Stage:
    description: str
    job: Callable[[int], object]  # Writes the output with this index. Beam pickles it.
    outputs: Sequence[str]


def work_dir(data_dir: str, dataset: str) -> str:
    """Returns the folder for intermediate files. Unlike staging, it survives an interruption."""
    return os.path.join(session.current().data_dir or data_dir, f".{dataset}.work")


def clear_if_stale(work: str, key: object) -> None:
    """Empties the folder `work` unless it was begun with this key, which identifies the inputs."""
    marker = os.path.join(work, f"key-{key}")
    is_task = bool(session.current().tasks)  # A whole datagen holds the folder's lock already.
    with locks.in_turn(os.path.dirname(work)) if is_task else contextlib.nullcontext():
        if not files.exists(marker):
            files.remove(work)
            files.write_text(marker, "")


def run(stages: Sequence[Stage], work: str) -> None:
    """Runs the stages in order, and removes the folder `work` once the last has all its outputs.

    Task n is job n of the last stage. Tasks share out the earlier stages among themselves.
    """
    state, last = session.current(), stages[-1]
    state.has_run_stages = True
    chosen = state.tasks or range(len(last.outputs))
    if max(chosen) >= len(last.outputs):
        raise UserError(f"There is no task {max(chosen)}, only 0 to {len(last.outputs) - 1}.")
    if _pending(last, chosen):
        files.make_dirs(work)
        for stage in stages[:-1]:
            if state.tasks:  # Begin with the jobs that no other task has claimed.
                _run_stage(stage, range(len(stage.outputs)), work, waits=False)
            _run_stage(stage, range(len(stage.outputs)), work, waits=True)
        _run_stage(last, chosen, work, waits=True)
    if not _pending(last, range(len(last.outputs))):
        with contextlib.suppress(OSError):  # Another task may be removing it too.
            files.remove(work)


def _pending(stage: Stage, indices: Sequence[int]) -> list[int]:
    return [index for index in indices if not files.exists(stage.outputs[index])]


def _run_stage(stage: Stage, indices: Sequence[int], work: str, waits: bool) -> None:
    state, pending = session.current(), _pending(stage, indices)
    is_task = bool(state.tasks)
    if pending and len(stage.outputs) == 1:
        # In this process, where it can show its progress. Any task may be the one to run it.
        with session.seeded(state.seed) if is_task else contextlib.nullcontext():
            _run_job(stage, work, waits, is_task, 0)
    elif pending:
        job = functools.partial(_run_job_in_worker, state.seed, stage, work, waits, is_task)
        state.runner.run(stage.description, job, pending, work)
    paths = [] if is_task else [_skipped_path(output, work) for output in stage.outputs]
    for path in filter(files.exists, paths):
        for source, reason, count in files.read_json(path):
            session.report_skipped(source, reason, count)


def _run_job_in_worker(seed: int, *arguments: Any) -> None:
    with session.started(session.Session(seed, is_job=True)):
        _run_job(*arguments)


def _run_job(stage: Stage, work: str, waits: bool, is_task: bool, index: int) -> None:
    """Also stores the counts of what the job skipped, since a later run may print the summary."""
    output, counts = stage.outputs[index], session.current().skipped_by_source
    if is_task:
        with _claim(output, work, waits) as is_mine:
            if is_mine:
                stage.job(index)
        return
    earlier = set(counts)
    stage.job(index)
    if skipped := [[*key, count] for key, count in counts.items() if key not in earlier]:
        files.write_json(_skipped_path(output, work), skipped)


@contextlib.contextmanager
def _claim(output: str, work: str, waits: bool) -> Iterator[bool]:
    """Yields whether `output` is still to be written, and by this process."""
    with locks.in_turn(work, waits, f"{os.path.basename(output)}.lock") as is_locked:
        yield is_locked and not files.exists(output)


def _skipped_path(output: str, work: str) -> str:
    return os.path.join(work, f"{os.path.basename(output)}.skipped")
