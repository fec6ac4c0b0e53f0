"""Finds the checkpoints in a folder, t2t's own and Tensor2Tensor's, and records the best one."""

import dataclasses
import os
import re
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from t2t.errors import UserError
from t2t.io import files, full_disk

SUFFIX = ".safetensors"
_BEST_FILE = "best.json"
_SELECTION_FILE = "selection.json"
_SECONDS_BETWEEN_POLLS = 2.0


@dataclasses.dataclass
class Snapshot:
    """The contents of a checkpoint."""

    step: int
    weights: dict[str, np.ndarray]
    # What only training needs, such as "adam/mean/<weight>".
    state: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    # The trainer's notes, such as the seed and the data position. They must be JSON.
    progress: dict[str, Any] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True, order=True)
class Checkpoint:
    """At equal steps, t2t's own sorts after the original's."""

    step: int
    is_native: bool
    path: str  # The file or, for TensorFlow 1, the start of its files' names.
    # The contents, if they were read to check them. `store.read` takes them, to save a second read.
    held: list[Snapshot] = dataclasses.field(default_factory=list, compare=False, repr=False)

    @property
    def main_file(self) -> str:
        return self.path if self.is_native else self.path + ".index"


@dataclasses.dataclass(frozen=True)
class Best:
    """The step with the best dev score so far."""

    step: int
    metric: str
    value: float


@dataclasses.dataclass(frozen=True)
class Selection:
    """How the best checkpoint was chosen. The defaults describe a folder without that record."""

    # The dev set and all else that the score in `best.json` depends on. Empty if that is unknown.
    setup: dict[str, Any] = dataclasses.field(default_factory=dict)
    first_step: int = 0  # The evaluations from this step on have that setup.
    # Whether later steps were trained without being compared with the best.
    is_outdated: bool = False
    # Never deleted: the best on each earlier dev set, and those of --keep_checkpoint_every_n_hours.
    kept_steps: list[int] = dataclasses.field(default_factory=list)


def native_path(folder: str, step: int) -> str:
    return os.path.join(folder, f"model.ckpt-{step}{SUFFIX}")


def list_checkpoints(folder: str) -> list[Checkpoint]:
    """Returns them from the lowest step to the highest."""
    paths = files.list_dir(folder, f"model.ckpt-*{SUFFIX}") + files.list_dir(folder, "*.index")
    return sorted(map(_from_file, paths))


def newest(folder: str) -> Checkpoint | None:
    found = list_checkpoints(folder)
    # Tensor2Tensor took the one that its `checkpoint` file names, whatever else was there.
    if named := _named_in_state_file(folder):
        found = sorted([named, *(checkpoint for checkpoint in found if checkpoint.is_native)])
    return found[-1] if found else None


def choose(folder: str, checkpoint_path: str | None = None, *, prefer_best: bool) -> Checkpoint:
    """Returns the one named, or else the best, unless it is outdated, or else the newest."""
    if checkpoint_path:
        return at_path(checkpoint_path)
    best = read_best(folder) if prefer_best and not read_selection(folder).is_outdated else None
    candidates = [found for found in list_checkpoints(folder) if best and found.step == best.step]
    if chosen := candidates[-1] if candidates else newest(folder):
        return chosen
    fault = "holds no checkpoint" if files.is_dir(folder) else "is not a folder with a checkpoint"
    raise UserError(f"{folder} {fault}. Give the --output_dir of a run that has trained.")


def at_path(path: str) -> Checkpoint:
    """Takes a folder, a checkpoint's file, or its name without the ending."""
    if files.is_dir(path):
        return choose(path, prefer_best=True)
    stem = re.sub(r"\.(index|meta|data-\d+-of-\d+)$", "", path)
    for candidate in (stem, stem + SUFFIX, stem + ".index"):
        if candidate.endswith((SUFFIX, ".index")) and files.exists(candidate):
            return _from_file(candidate)
    steps = ", ".join(str(found.step) for found in list_checkpoints(os.path.dirname(path) or "."))
    raise UserError(
        f"There is no checkpoint {path}." + f" The folder has steps {steps}." * bool(steps)
    )


def watch(folder: str, wait_seconds: float, *, skip_backlog: bool) -> Iterator[Checkpoint]:
    """Yields checkpoints as they appear, until none has come for `wait_seconds`.

    With `skip_backlog`, each round yields only the newest.
    """
    last_step, deadline = -1, time.monotonic() + wait_seconds
    while True:
        by_step = {
            found.step: found for found in list_checkpoints(folder) if found.step > last_step
        }
        fresh = list(by_step.values())
        for checkpoint in fresh[-1:] if skip_backlog else fresh:
            if files.exists(checkpoint.main_file):  # The trainer removes old ones meanwhile.
                yield checkpoint
            last_step, deadline = checkpoint.step, time.monotonic() + wait_seconds
        if not fresh:
            if time.monotonic() >= deadline:
                return
            time.sleep(_SECONDS_BETWEEN_POLLS)


def read_best(folder: str) -> Best | None:
    path = os.path.join(folder, _BEST_FILE)
    if not files.exists(path):
        return None
    match files.read_json(path):
        case {"step": int(step), "metric": str(metric), "value": float(value) | int(value)}:
            return Best(step, metric, value)
    raise UserError(f"{path} must hold a step, a metric and a value. Repair it or remove it.")


def write_best(folder: str, best: Best | None) -> None:
    path = os.path.join(folder, _BEST_FILE)
    if best is None:
        files.remove(path)
        return
    with full_disk.tolerated("the record of the best checkpoint"):
        files.write_json(path, dataclasses.asdict(best))


def read_selection(folder: str) -> Selection:
    path = os.path.join(folder, _SELECTION_FILE)
    if not files.exists(path):
        return Selection()
    match files.read_json(path):
        case {
            "setup": dict(setup),
            "first_step": int(first_step),
            "is_outdated": bool(is_outdated),
            "kept_steps": list(kept_steps),
        }:
            return Selection(setup, first_step, is_outdated, kept_steps)
    raise UserError(f"{path} is damaged. Remove it, and the best checkpoint is scored again.")


def update_selection(folder: str, **changes: Any) -> None:
    before = read_selection(folder)
    if (after := dataclasses.replace(before, **changes)) != before:
        with full_disk.tolerated(_SELECTION_FILE):
            files.write_json(os.path.join(folder, _SELECTION_FILE), dataclasses.asdict(after))


def _from_file(path: str) -> Checkpoint:
    stem = path.removesuffix(SUFFIX).removesuffix(".index")
    step = re.search(r"-(\d+)$", stem)
    is_native = path.endswith(SUFFIX)
    return Checkpoint(int(step[1]) if step else 0, is_native, path if is_native else stem)


def _named_in_state_file(folder: str) -> Checkpoint | None:
    state_file = os.path.join(folder, "checkpoint")
    if not files.exists(state_file) or files.is_dir(state_file):
        return None
    text = files.read_bytes(state_file).decode("utf-8", "replace")
    if named := re.search(r'^\W*model_checkpoint_path:\s*"(.*)"', text, re.MULTILINE):
        # The path may be another machine's, so a file of that name here comes first.
        for path in (re.split(r"[/\\]", named[1])[-1], named[1]):
            if files.exists(index := os.path.join(folder, path) + ".index"):
                return _from_file(index)
    return None
