"""What scripts use of `trainer_lib` and `hparams_lib` to get their settings."""

import copy
import importlib
from typing import Any

from t2t import registry
from t2t.errors import UserError
from t2t.hparams import HParams, parse_assignments
from t2t.io import files

# These hparams held functions, which hparams.json could not store.
_HOLD_FUNCTIONS = ("bottom", "loss", "name", "top", "weights_fn")


def create_hparams(
    hparams_set: str,
    hparams_overrides_str: str = "",
    data_dir: str | None = None,
    problem_name: Any = None,
    hparams_path: str | None = None,
) -> HParams:
    """Returns an hparams set, changed by the file at `hparams_path` and then by the overrides."""
    from t2t.settings import build_hparams

    overrides = hparams_overrides_str or ""
    hparams = build_hparams(hparams_set, overrides)
    if hparams_path and files.exists(hparams_path):
        given = {key: hparams.get(key) for key in parse_assignments(overrides)}
        hparams = create_hparams_from_json(hparams_path, hparams).replace(**given)
    if data_dir:
        hparams.data_dir = files.user_path(data_dir)
    if problem_name:
        add_problem_hparams(hparams, problem_name)
    return hparams


def create_hparams_from_json(json_path: str, hparams: HParams | None = None) -> HParams:
    """Returns the file's values, or `hparams` with the file's values for the keys that it has."""
    saved = files.read_json(json_path)
    if not isinstance(saved, dict):
        raise UserError(f"{json_path} does not hold hparams: it is not a JSON object.")
    if hparams is None:
        return HParams(**saved)
    for key, value in saved.items():
        if key in hparams and key not in _HOLD_FUNCTIONS:
            setattr(hparams, key, value)
    return hparams


def add_problem_hparams(hparams: HParams, problem_name_or_instance: Any) -> None:
    problem = problem_name_or_instance
    if isinstance(problem, str):
        problem = registry.problem(problem)
    hparams.problem_hparams = problem.get_hparams(hparams)
    hparams.problem = problem


def copy_hparams(hparams: HParams) -> HParams:
    return copy.copy(hparams)


def set_random_seed(seed: int | None) -> None:
    """Seeds Python, NumPy, Keras and TensorFlow."""
    if seed is not None:
        importlib.import_module("keras").utils.set_random_seed(seed)
