"""Averages the weights of consecutive checkpoints."""

import collections
import contextlib
import dataclasses
import logging
import os
from collections.abc import Callable, Iterator

import numpy as np

from t2t.checkpoints import checkpoint, run_folder, store, tf1
from t2t.checkpoints.checkpoint import Checkpoint, Snapshot
from t2t.checkpoints.experiment import Experiment
from t2t.errors import UserError
from t2t.io import files

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Request:
    """The flags of t2t-avg-all."""

    model_dir: str
    output_dir: str
    n: int
    min_steps: int = 0
    wait_minutes: float = 0


def average_run(experiment: Experiment, request: Request) -> None:
    """Writes the mean of each `n` consecutive checkpoints, under the last one's step.

    `output_dir` becomes a run folder. Each mean keeps the last checkpoint's optimizer state, so
    that training can resume from it.
    """

    def read(found: Checkpoint) -> Snapshot:
        return store.read(found, experiment.task, experiment.family, with_state=True)

    for found, mean in _means(request, read):
        experiment.save(request.output_dir)
        run_folder.copy_flags(request.model_dir, request.output_dir)
        _finish(found, store.write(request.output_dir, mean))


def average_original(request: Request) -> None:
    """The same in Tensor2Tensor's format, for which neither the problem nor its data is needed."""

    def read(found: Checkpoint) -> Snapshot:
        tensors = tf1.read_tensors(found.path)
        others = {name: one for name, one in tensors.items() if one.dtype.kind in "biuO"}
        floats = {name: one for name, one in tensors.items() if name not in others}
        return Snapshot(found.step, floats, others)

    for found, mean in _means(request, read):
        for name in ("flags.txt", "flags_t2t.txt", "hparams.json"):
            if files.exists(source := os.path.join(request.model_dir, name)):
                files.copy(source, copy := os.path.join(request.output_dir, name))
                files.copy_modified_time(source, copy)  # t2t-bleu counts time from flags.txt.
        path = os.path.join(request.output_dir, f"model.ckpt-{found.step}")
        tf1.write_tensors(path, mean.weights | mean.state)
        _finish(found, Checkpoint(found.step, False, path))


def _means(
    request: Request, read: Callable[[Checkpoint], Snapshot]
) -> Iterator[tuple[Checkpoint, Snapshot]]:
    source, target = request.model_dir, request.output_dir
    if files.canonical(target) == files.canonical(source):
        raise UserError(
            "--output_dir must differ from --model_dir, whose checkpoints would be lost."
        )
    sources = _sources_of_earlier_means(request)

    window: collections.deque[dict[str, np.ndarray]] = collections.deque(maxlen=request.n)
    appearing = checkpoint.watch(source, request.wait_minutes * 60, skip_backlog=False)
    wanted = (found for found in appearing if found.step >= request.min_steps)
    for found in store.only_intact(wanted, with_state=True):
        sources[str(found.step)] = ""  # Its trainer may have just removed it.
        with contextlib.suppress(UserError, FileNotFoundError):
            sources[str(found.step)] = store.weights_digest(found)
        last = read(found)
        if window and (odd := _mismatches(window[-1], last.weights)):
            raise UserError(
                f"{found.path} differs from the checkpoint before it in {min(odd)}, so they have "
                f"no mean. --min_steps={found.step} leaves the earlier ones out."
            )
        window.append(last.weights)
        if len(window) == request.n:
            record = {"model_dir": files.canonical(source), "sources": sources}
            files.write_json(_marker(target), {"checkpoints": request.n, **record})
            means = {name: _mean([one[name] for one in window]) for name in last.weights}
            yield found, Snapshot(found.step, means, last.state)
    if len(window) < request.n:
        raise UserError(
            f"--n={request.n} needs that many checkpoints from step {request.min_steps} on, but "
            f"{source} has {len(window)}."
        )


def _sources_of_earlier_means(request: Request) -> dict[str, str]:
    """Returns their digests by step. Refuses a folder in which anything stale would stay."""
    source, target = request.model_dir, request.output_dir
    written = {found.step for found in checkpoint.list_checkpoints(target)}
    if not written:
        return {}
    record = files.read_json(_marker(target)) if files.exists(_marker(target)) else None
    sources = record.get("sources") if isinstance(record, dict) else None
    if not isinstance(record, dict) or (sources and written - set(map(int, sources))):
        raise UserError(f"{target} holds checkpoints that are not averages. Choose another.")

    present = {found.step: found for found in checkpoint.list_checkpoints(source)}
    fault = None
    if record.get("checkpoints") != request.n:
        fault = f"with --n={record.get('checkpoints')}"
    elif not sources:  # Nothing tells where they came from, so all must be written again.
        steps = [step for step in present if step >= request.min_steps]
        fault = "of other checkpoints" if written - set(steps[request.n - 1 :]) else None
    elif min(map(int, sources)) < request.min_steps:
        fault = f"of steps before --min_steps={request.min_steps}"
    elif not _is_same_run(sources, present, record.get("model_dir") == files.canonical(source)):
        fault = f"of another run, which was in {record.get('model_dir')}"
    if fault:
        raise UserError(
            f"{target} holds averages {fault}. Remove it, or choose another --output_dir."
        )
    return sources or {}


def _is_same_run(
    sources: dict[str, str], present: dict[int, Checkpoint], is_same_folder: bool
) -> bool:
    """The run may have moved, and its trainer may have removed old checkpoints."""
    shared = [step for step in present if str(step) in sources]
    if shared:
        return all(store.weights_digest(present[step]) == sources[str(step)] for step in shared)
    return is_same_folder and min(present, default=0) > max(map(int, sources))


def _mismatches(one: dict[str, np.ndarray], other: dict[str, np.ndarray]) -> set[str]:
    shapes = [{(name, value.shape) for name, value in some.items()} for some in (one, other)]
    return {name for name, _ in shapes[0] ^ shapes[1]}


def _finish(last: Checkpoint, written: Checkpoint) -> None:
    files.copy_modified_time(last.main_file, written.main_file)
    logger.info("Wrote %s", written.path)


def _marker(folder: str) -> str:
    return os.path.join(folder, "averaged.json")


def _mean(values: list[np.ndarray]) -> np.ndarray:
    # In float64, the mean of equal float32 values is exactly that value.
    return np.mean(values, axis=0, dtype="float64").astype(values[0].dtype)
