"""Hands a script's objects to t2t's functions, which take names."""

import contextlib
import copy
import json
from collections.abc import Iterator
from typing import Any

from t2t import registry, settings
from t2t.checkpoints import run_folder
from t2t.compat import old_code
from t2t.errors import UserError
from t2t.hparams import HParams, keys
from t2t.inference.decode_hparams import decode_hparams
from t2t.models import family
from t2t.registry import Registries, Registry


@contextlib.contextmanager
def named(model: Any, hparams: HParams, folder: str | None) -> Iterator[dict[str, Any]]:
    """Yields the keywords under which t2t finds the model, the hparams and their problem."""
    if (problem := hparams.get("problem")) is None:
        raise UserError("The hparams have no problem. Call trainer_lib.add_problem_hparams first.")
    old_code.restore_eager_execution()
    own = copy.copy(hparams)
    for key in keys.COMMAND_KEYS:
        own.del_hparam(key)
    saved = run_folder.read(folder) if folder else run_folder.Saved()
    set_name = getattr(hparams, "_set_name", None) or saved.names.hparams_set or "script_hparams"
    changed = _changes(own, saved, set_name)
    problem.name = base = getattr(problem, "name", registry.default_name(type(problem)))
    with contextlib.ExitStack() as stack:
        stack.enter_context(settings.in_place_of_gin_hparams(changed))
        stack.enter_context(_registered(Registries.hparams, set_name, lambda: own))
        stack.enter_context(_registered(Registries.problems, base, lambda **_: problem))
        if not isinstance(model, str):
            name = vars(model).get("REGISTERED_NAME") or registry.default_name(model)
            stack.enter_context(_registered(Registries.models, name, model))
            model = name
        yield {
            "problem": base + "_rev" * problem.was_reversed + "_copy" * problem.was_copy,
            "model": model,
            "hparams_set": set_name,
            "data_dir": hparams.get("data_dir"),
        }


def chosen_options(*given: HParams | None) -> dict[str, Any]:
    """Returns the decode hparams that differ from their defaults. The last one counts."""
    return {
        key: one.get(key)
        for one in given
        if one is not None
        for key, default in decode_hparams().values().items()
        if one.get(key) not in (None, default)
    }


def _changes(hparams: HParams, saved: run_folder.Saved, set_name: str) -> dict[str, Any]:
    """Returns the script's values that overrule the run's.

    Where a script kept its set's value for a key that decides the weights, the run knows better.
    """
    stored = saved.hparams or {}
    usual = registry.hparams(set_name).values() if set_name in Registries.hparams else {}
    fixed = {*family.of(saved.names.model, set_name).architecture}
    if saved.lengths and saved.lengths.sets_max_length:
        fixed.add("max_length")
    return {
        key: value
        for key, value in json.loads(hparams.to_json()).items()
        if value is not None and not isinstance(value, dict) and stored.get(key, value) != value
        if not (key in fixed and usual.get(key) == value)
    }


@contextlib.contextmanager
def _registered(kind: Registry, name: str, value: Any) -> Iterator[None]:
    before = kind._entries.get(name)
    kind._entries[name] = value
    try:
        yield
    finally:
        kind._entries.pop(name)
        if before is not None:
            kind._entries[name] = before
