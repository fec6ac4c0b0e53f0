"""Reads, writes and removes checkpoints, and falls back past damaged ones."""

import dataclasses
import logging
from collections.abc import Iterable, Iterator

from t2t import registry
from t2t.checkpoints import native_file, run_folder, tf1
from t2t.checkpoints.checkpoint import (
    Checkpoint,
    Snapshot,
    at_path,
    choose,
    list_checkpoints,
    native_path,
    newest,
    read_best,
    read_selection,
    update_selection,
    write_best,
)
from t2t.checkpoints.native_file import CannotSave as CannotSave
from t2t.checkpoints.native_file import DamagedCheckpoint as DamagedCheckpoint
from t2t.data_generators.task import Task
from t2t.errors import UserError
from t2t.io import files
from t2t.models import family

logger = logging.getLogger(__name__)


def write(folder: str, snapshot: Snapshot) -> Checkpoint:
    """Writes all of it, or nothing and raises `CannotSave`."""
    path = native_path(folder, snapshot.step)
    native_file.write(path, snapshot)
    return Checkpoint(snapshot.step, True, path)


def read(
    checkpoint: Checkpoint,
    task: Task,
    model_family: family.Family = family.BASE,
    *,
    with_state: bool = False,
) -> Snapshot:
    """The task and the family serve only to translate Tensor2Tensor's weight names."""
    if not checkpoint.is_native:
        return tf1.read_snapshot(checkpoint.path, task, model_family, with_state)
    if checkpoint.held:
        snapshot = checkpoint.held.pop()
        if not with_state:
            return dataclasses.replace(snapshot, state={})
        if snapshot.state:
            return snapshot
    return native_file.read(checkpoint.path, with_state)


def weights_digest(checkpoint: Checkpoint) -> str:
    """Identifies the weights without reading them."""
    if not checkpoint.is_native:
        return files.sha256(checkpoint.main_file)  # The index holds each tensor's checksum.
    return native_file.weights_digest(checkpoint.path)


def choose_intact(
    folder: str, checkpoint_path: str | None = None, *, prefer_best: bool
) -> Checkpoint:
    """Returns the one named, or else the best or the newest whose weights are undamaged."""
    if checkpoint_path and not files.is_dir(checkpoint_path):
        return at_path(checkpoint_path)
    folder = checkpoint_path or folder
    best = read_best(folder) if prefer_best or checkpoint_path else None
    first = choose(folder, prefer_best=bool(best) and not _has_unreliable_best(folder))
    chosen = _first_intact(folder, first, with_state=False)[0]
    last = newest(folder)
    if best and last and best.step != last.step and chosen is first:
        if chosen.step == best.step:
            logger.info(
                "Step %d has the best %s. The newest is %d.", best.step, best.metric, last.step
            )
        else:
            logger.info("Taking the newest step, which no dev set has compared with %d.", best.step)
    return chosen


def newest_intact(folder: str, *, set_aside: bool) -> Checkpoint | None:
    """Returns the checkpoint to resume from, or None if the folder never had one.

    With `set_aside`, the damaged ones after it are renamed to `*.damaged`.
    """
    last = newest(folder)
    if last is None:
        return None
    intact, passed = _first_intact(folder, last, with_state=True)
    for damaged in passed if set_aside else []:
        if (best := read_best(folder)) and best.step == damaged.step:
            write_best(folder, None)
        files.rename(damaged.path, damaged.path + ".damaged")
    return intact


def only_intact(
    checkpoints: Iterable[Checkpoint], *, with_state: bool = False
) -> Iterator[Checkpoint]:
    """Leaves out, with a warning, the damaged ones. Tensor2Tensor's are not checked."""
    for checkpoint in checkpoints:
        try:
            if checkpoint.is_native:
                checkpoint.held[:] = [native_file.read(checkpoint.path, with_state)]
        except DamagedCheckpoint as error:
            logger.warning("%s It is passed over.", error.finding)
        except (UserError, FileNotFoundError):
            if files.exists(checkpoint.path):  # Else the trainer has just removed it as old.
                raise
        else:
            yield checkpoint


def remove_old(folder: str, keep_newest: int, keep_every_hours: float | None = None) -> None:
    """Keeps the newest (0 means all), each dev set's best, one per period, and the original's."""
    native = [found for found in list_checkpoints(folder) if found.is_native]
    best, kept = read_best(folder), list(read_selection(folder).kept_steps)
    last_milestone = -float("inf")
    for checkpoint in native[:-keep_newest] if keep_newest else []:
        written = files.modified_time(checkpoint.path)
        if keep_every_hours and written - last_milestone >= keep_every_hours * 3600:
            last_milestone = written
            if checkpoint.step not in kept:  # A copy of the folder may have other file times.
                kept.append(checkpoint.step)
                update_selection(folder, kept_steps=kept)
        elif checkpoint.step not in kept and not (best and best.step == checkpoint.step):
            files.remove(checkpoint.path)


def _has_unreliable_best(folder: str) -> bool:
    """Without a selection record, a test set or a meaningless loss may have chosen the best."""
    if read_selection(folder).setup or not run_folder.is_native(folder):
        return False
    names = run_folder.read(folder).names
    is_of_test_set = "eval_use_test_set" in run_folder.read_flags(folder)
    if is_of_test_set or not family.of(names.model).has_headline_metric:
        return True
    problem = registry.parse_problem_name(names.problem or "").base_name
    return problem in registry.list_problems() and registry.problem(problem).dev_is_test_set


def _first_intact(
    folder: str, first: Checkpoint, with_state: bool
) -> tuple[Checkpoint, list[Checkpoint]]:
    """Tries `first`, then the others from the newest on. Also returns those passed over."""
    others = [one for one in list_checkpoints(folder) if one != first]
    candidates = [first, *reversed(others)]
    intact = next(only_intact(candidates, with_state=with_state), None)
    if intact is None:
        raise UserError(
            f"Every checkpoint in {folder} is damaged. Put one back from a copy, or remove them "
            "to train afresh."
        )
    if intact is not first:
        logger.warning("Falling back to step %d.", intact.step)
    return intact, candidates[: candidates.index(intact)]
