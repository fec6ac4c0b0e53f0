"""Reads a TensorFlow 1 checkpoint of Tensor2Tensor as a snapshot of t2t."""

import collections
import re
from collections.abc import Iterable

import numpy as np

from t2t.checkpoints import tf1_families, tf1_files, tf1_names
from t2t.checkpoints.snapshot import Snapshot
from t2t.data_generators.task import Task
from t2t.errors import UserError

_BOOKKEEPING = re.compile(r"global_step|(losses_avg|train_stats|training)/.*|.*beta[12]_power.*")
_SLOT = re.compile(
    r"(?:training/)?(?P<weight>.+)/(?P<optimizer>Adam|Adafactor)(?:_(?P<number>\d))?"
)
_SHARD = re.compile(r"(?P<table>.+)/weights_(?P<number>\d+)")
_REVERSIBLE_ATTENTION = re.compile(r"/revlayer_\d+/f/self_attention/")


def read_tf1(path: str, task: Task, with_state: bool) -> Snapshot:
    """Only reads: the files stay as they are."""
    tensors = tf1_files.read(
        path, lambda name: with_state or _is_weight(name) or name == "global_step"
    )
    step = int(tensors.get("global_step", 0))
    stored = {name: _decoded(value) for name, value in tensors.items() if _is_weight(name)}
    if any(_REVERSIBLE_ATTENTION.search(name) for name in stored):
        raise UserError(
            f"{path} is a transformer_revnet of Tensor2Tensor, whose decoder discarded its "
            "self-attention and so never trained it. t2t's uses it, and these weights would mean "
            "something else. Train the model again."
        )

    weights = {name: np.concatenate(parts) if len(parts) > 1 else parts[0]
               for name, parts in _renamed(stored, task).items()}  # fmt: skip
    return Snapshot(step, weights, _optimizer_state(tensors, weights, task) if with_state else {})


def _is_weight(name: str) -> bool:
    return not _BOOKKEEPING.fullmatch(name) and not _SLOT.fullmatch(name)


def _decoded(weight: np.ndarray) -> np.ndarray:
    """With `weight_dtype=bfloat16`, w was stored as (128 w)^8, with its sign, for finer steps."""
    if weight.dtype.name != "bfloat16":
        return weight
    encoded = weight.astype("float32")
    return np.sign(encoded) * np.abs(encoded) ** np.float32(1 / 8) / 128


def _renamed(tensors: dict[str, np.ndarray], task: Task) -> dict[str, list[np.ndarray]]:
    """Gives each weight of t2t its parts: an embedding's shards in numeric order, else one."""
    scoped = {tf1_names.without_model_scope(name): value for name, value in tensors.items()}
    scoped = tf1_families.renamed(scoped, task)
    input_size = _input_table_size(scoped, task)
    parts: dict[str, dict[int, np.ndarray]] = collections.defaultdict(dict)
    for name, value in scoped.items():
        shard = _SHARD.fullmatch(name)
        renamed = tf1_names.t2t_name(shard["table"] if shard else name, input_size)
        number = int(shard["number"]) if shard else 0
        # Two claims to one name leave the second as it is, for strict loading to report.
        parts[name if number in parts.get(renamed, {}) else renamed][number] = value
    return {name: [shards[key] for key in sorted(shards)] for name, shards in parts.items()}


def _input_table_size(names: Iterable[str], task: Task) -> int | None:
    """Of the table sizes in these names, returns the one nearest to the inputs' vocabulary."""
    if "inputs" not in task.vocab_sizes:
        return None
    sizes = {int(size) for name in names for size in re.findall(r"symbol_modality_(\d+)", name)}
    return min(sizes, key=lambda size: abs(size - task.vocab_sizes["inputs"]), default=None)


def _optimizer_state(
    tensors: dict[str, np.ndarray], weights: dict[str, np.ndarray], task: Task
) -> dict[str, np.ndarray]:
    # TensorFlow numbered each weight's slots in the order of their creation.
    numbered: dict[tuple[str, int], dict[str, np.ndarray]] = collections.defaultdict(dict)
    state = {}
    for name, value in tensors.items():
        if slot := _SLOT.fullmatch(name):
            numbered[slot["optimizer"], int(slot["number"] or 0)][slot["weight"]] = value
        elif power := re.search(r"beta[12]_power$", name):
            state[f"adam/{power[0]}"] = value

    for (optimizer, number), slots in numbered.items():
        for name, parts in _renamed(slots, task).items():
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
