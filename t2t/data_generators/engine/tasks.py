"""Datagen in parts, `--task_id`, which several machines write into one folder at the same time."""

import dataclasses
import functools
import logging
from collections.abc import Sequence

import t2t
from t2t.data_generators.engine import session, stages
from t2t.data_generators.engine.manifest import (
    Manifest,
    datagen_settings,
    find_shards,
    source_checksums,
)
from t2t.data_generators.problem import Problem
from t2t.errors import UserError
from t2t.io import files, locks

logger = logging.getLogger(__name__)


def generate(
    problem: Problem, data_dir: str, tmp_dir: str, tasks: Sequence[int], state: session.Session
) -> None:
    """Writes what the folder still lacks of these tasks' shards."""
    if problem.multiprocess_generate and max(tasks) >= problem.num_generate_tasks:
        last = problem.num_generate_tasks - 1
        raise UserError(f"There is no task {max(tasks)}, only 0 to {last}.")
    with locks.in_turn(data_dir):
        manifest = _join(problem, data_dir, tmp_dir, state.seed)
        if problem.multiprocess_generate:
            with session.started(state), session.seeded(state.seed):
                problem.prepare_to_generate(data_dir, tmp_dir)
    state = dataclasses.replace(state, resumes=manifest is not None)
    if problem.multiprocess_generate:
        run(problem, data_dir, tmp_dir, tasks, state)
    else:
        # Stages run all the chosen tasks in one call. Other problems get a call for each.
        first = dataclasses.replace(state, tasks=tasks)
        with session.started(first), session.seeded(state.seed + tasks[0]):
            problem.generate_data(data_dir, tmp_dir, tasks[0])
        if tasks[1:] and not first.has_run_stages:
            run(problem, data_dir, tmp_dir, tasks[1:], state)
    if manifest and manifest.sources == []:  # They have been downloaded since.
        manifest.sources = source_checksums(problem, tmp_dir)
        manifest.write(data_dir, problem.dataset_filename())
    span = f"Task {tasks[0]}" if len(tasks) == 1 else f"Tasks {tasks[0]} to {tasks[-1]}"
    logger.info("%s of %s: done, in %s.", span, problem.name, data_dir)


def run(
    problem: Problem, data_dir: str, tmp_dir: str, tasks: Sequence[int], state: session.Session
) -> None:
    """Calls `generate_data` for each task, on the session's runner."""
    job = functools.partial(_run_task, problem, data_dir, tmp_dir, state.seed, state.resumes)
    state.runner.run("Running tasks", job, tasks, data_dir)


def check_complete(
    problem: Problem, data_dir: str, tmp_dir: str, manifest: Manifest, seed: int
) -> None:
    """Checks that tasks have completed a folder, for a datagen that is run without tasks."""
    _check_same_origin(problem, data_dir, tmp_dir, manifest, seed)
    declared = [entry["split"] for entry in getattr(problem, "dataset_splits", [])]
    for split in declared or ["train"]:
        if not find_shards(problem.filepattern(data_dir, split)):
            raise UserError(
                f"The tasks in {data_dir} wrote no {split} shard. Run the missing ones."
            )
        problem.data_files(data_dir, split)
    logger.info("Tasks have written all of %s in %s. It is kept.", problem.name, data_dir)


def _run_task(
    problem: Problem, data_dir: str, tmp_dir: str, seed: int, resumes: bool, task: int
) -> None:
    state = session.Session(seed, resumes=resumes, is_job=True)
    with session.started(state), session.seeded(seed + task):
        problem.generate_data(data_dir, tmp_dir, task)


def _join(problem: Problem, data_dir: str, tmp_dir: str, seed: int) -> Manifest | None:
    """Returns the manifest that the tasks share, or None among another program's shards."""
    dataset = problem.dataset_filename()
    manifest = Manifest.read(data_dir, dataset)
    if manifest and not manifest.is_from_tasks:
        raise UserError(f"{data_dir} holds all of {problem.name}. Run tasks into a new folder.")
    if manifest and manifest.version != t2t.__version__:
        raise UserError(
            f"Tasks of t2t {manifest.version} have run in {data_dir}, and this version's shards "
            "might not fit. Use a new folder."
        )
    if manifest:
        _check_same_origin(problem, data_dir, tmp_dir, manifest, seed)
        return manifest
    if any(find_shards(problem.filepattern(data_dir, mode)) for mode in ("train", "eval", "test")):
        return None
    files.remove(stages.work_dir(data_dir, dataset))
    # Readers refuse a folder that has a manifest until every shard of a split is there.
    manifest = Manifest(
        sources=source_checksums(problem, tmp_dir),
        settings=datagen_settings(problem, seed),
        **problem.manifest_fields(),
    )
    manifest.write(data_dir, dataset)
    return manifest


def _check_same_origin(
    problem: Problem, data_dir: str, tmp_dir: str, manifest: Manifest, seed: int
) -> None:
    changed = manifest.changes(problem, seed)
    before, now = dict(manifest.sources or []), dict(source_checksums(problem, tmp_dir) or [])
    changed += [name for name in before if now.get(name, before[name]) != before[name]]
    if changed:
        raise UserError(
            f"Tasks of {problem.name} have run in {data_dir} with another {changed[0]}, and their "
            "shards would not fit. Use a new folder."
        )
