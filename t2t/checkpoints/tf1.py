"""Reads and writes Tensor2Tensor's checkpoints, which have the format of TensorFlow 1."""

import collections
import os
import re
from collections.abc import Callable, Mapping

import numpy as np

from t2t import runtime
from t2t.checkpoints.checkpoint import Snapshot
from t2t.data_generators.task import Task
from t2t.errors import UserError
from t2t.io import files, tensor_bundle
from t2t.models import tf1_names
from t2t.models.family import Family

_BOOKKEEPING = re.compile(r"global_step|(losses_avg|train_stats|training)/.*|.*beta[12]_power.*")
_SLOT = re.compile(
    r"(?:training/)?(?P<weight>.+)/(?P<optimizer>Adam|Adafactor)(?:_(?P<number>\d))?"
)


def read_tensors(path: str, is_wanted: Callable[[str], bool] = lambda _: True) -> tf1_names.Tensors:
    try:
        return tensor_bundle.read(path, is_wanted)
    except tensor_bundle.DamagedBundle as error:
        raise UserError(
            f"Cannot read the checkpoint {path}. It needs its .index file and all of its .data "
            f"files, undamaged.\nThe cause: {error}"
        ) from error


def write_tensors(path: str, tensors: Mapping[str, np.ndarray]) -> None:
    """Writes the index after the data, since that is what readers look for."""
    runtime.import_tensorflow()
    import tensorflow as tf

    folder, stem = os.path.split(path)
    with files.scratch(folder) as scratch:
        local = os.path.join(scratch, stem)
        tf.raw_ops.SaveV2(
            prefix=local,
            tensor_names=list(tensors),
            shape_and_slices=[""] * len(tensors),
            tensors=list(tensors.values()),
        )
        for ending in (".data-00000-of-00001", ".index"):
            files.copy(local + ending, path + ending)
    files.write_text(os.path.join(folder, "checkpoint"), f'model_checkpoint_path: "{stem}"\n')


def read_snapshot(path: str, task: Task, family: Family, with_state: bool) -> Snapshot:
    """Returns the weights, and optionally the optimizer's state, under t2t's names."""
    tensors = read_tensors(
        path, lambda name: with_state or _is_weight(name) or name == "global_step"
    )
    stored = {name: _decoded(value) for name, value in tensors.items() if _is_weight(name)}
    weights = {
        name: np.concatenate(shards) if len(shards) > 1 else shards[0]
        for name, shards in tf1_names.translate(stored, task, family).items()
    }
    state = _optimizer_state(tensors, weights, task, family) if with_state else {}
    return Snapshot(int(tensors.get("global_step", 0)), weights, state)


def _is_weight(name: str) -> bool:
    return not _BOOKKEEPING.fullmatch(name) and not _SLOT.fullmatch(name)


def _decoded(weight: np.ndarray) -> np.ndarray:
    """With `weight_dtype=bfloat16`, w was stored as (128 w)^8, with its sign, for finer steps."""
    if weight.dtype.name != "bfloat16":
        return weight
    encoded = weight.astype("float32")
    return np.sign(encoded) * np.abs(encoded) ** np.float32(1 / 8) / 128


def _optimizer_state(
    tensors: tf1_names.Tensors, weights: tf1_names.Tensors, task: Task, family: Family
) -> tf1_names.Tensors:
    # TensorFlow numbered each weight's slots in the order of their creation.
    numbered: dict[tuple[str, int], dict[str, np.ndarray]] = collections.defaultdict(dict)
    state = {}
    for name, value in tensors.items():
        if slot := _SLOT.fullmatch(name):
            numbered[slot["optimizer"], int(slot["number"] or 0)][slot["weight"]] = value
        elif power := re.search(r"beta[12]_power$", name):
            state[f"adam/{power[0]}"] = value

    for (optimizer, number), slots in numbered.items():
        for name, parts in tf1_names.translate(slots, task, family).items():
            if name not in weights:
                continue
            is_adam = optimizer == "Adam"
            kinds = ["mean", "variance"] if is_adam else _adafactor_slots(numbered, weights[name])
            if number < len(kinds):  # Adam's third slot was a half-accumulated gradient.
                joined = np.mean(parts, 0) if kinds[number] == "columns" else np.concatenate(parts)
                state[f"{optimizer.lower()}/{kinds[number]}/{name}"] = joined
    return state


def _adafactor_slots(
    numbered: dict[tuple[str, int], dict[str, np.ndarray]], weight: np.ndarray
) -> list[str]:
    """Infers from the slots which settings made them."""
    first, second = numbered["Adafactor", 0], numbered.get(("Adafactor", 1), {})
    has_momentum = len(second) == len(first)  # Else a vector has just one slot.
    is_factored = len(numbered) > 1 + has_momentum and weight.ndim > 1
    return ["momentum"] * has_momentum + (["rows", "columns"] if is_factored else ["variance"])
