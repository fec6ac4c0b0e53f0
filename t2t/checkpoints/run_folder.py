"""The settings, flags and gin bindings in a run folder, as t2t or as Tensor2Tensor wrote them."""

import dataclasses
import os
import re
from typing import Any

from t2t.checkpoints import checkpoint, vocabularies
from t2t.data_generators.lengths import Lengths
from t2t.data_generators.task import Task
from t2t.errors import UserError
from t2t.io import files

FORMAT_VERSION = 1
GIN_FILE = "config.gin"
OPERATIVE_GIN_FILE = "operative_config.gin"
_RUN_FILE = "run.json"
_ORIGINAL_FLAG_FILES = ("flags_t2t.txt", "flags.txt")


@dataclasses.dataclass(frozen=True)
class Names:
    """What flags or a run folder say of an experiment. Any part may be unknown."""

    problem: str | None = None
    model: str | None = None
    hparams_set: str | None = None
    hparams: str = ""  # Overrides, as in `a=1,b=2`.
    data_dir: str | None = None


@dataclasses.dataclass(frozen=True)
class Saved:
    """What a run folder records."""

    names: Names = dataclasses.field(default_factory=Names)
    hparams: dict[str, Any] | None = None
    # Only t2t's own folders have the rest.
    task: Task | None = None
    encoders: vocabularies.Specs = dataclasses.field(default_factory=dict)
    fingerprints: dict[str, str] = dataclasses.field(default_factory=dict)
    lengths: Lengths | None = None
    typical_ids: vocabularies.TypicalIds | None = None
    source_prefixes: tuple[str, ...] = ()


def is_native(folder: str) -> bool:
    return files.exists(os.path.join(folder, _RUN_FILE))


def own_path(folder: str, name: str) -> str:
    """Where t2t keeps a file of settings. Beside the original's, it is `hparams.t2t.json`."""
    if is_native(folder):
        is_beside_original = _read_run_file(folder).get("beside_original", False)
    else:
        is_beside_original = _holds_foreign_settings(folder)
    stem, extension = os.path.splitext(name)
    return os.path.join(folder, f"{stem}.t2t{extension}" if is_beside_original else name)


def read(folder: str) -> Saved:
    if not is_native(folder):
        return _read_original(folder)
    run = _read_run_file(folder)
    try:
        names = Names(run["problem"], run["model"], run["hparams_set"], "", run["data_dir"])
        stored = Task(**run["task"]), run["encoders"], run["fingerprints"]
        lengths = Lengths(**run["lengths"]) if run.get("lengths") else None
    except (KeyError, TypeError) as error:
        raise UserError(f"{os.path.join(folder, _RUN_FILE)} is damaged: {error!r}.") from error
    hparams = _read_hparams(own_path(folder, "hparams.json"))
    prefixes = tuple(run.get("source_prefixes", ()))
    return Saved(names, hparams, *stored, lengths, run.get("typical_ids"), prefixes)


def write(folder: str, saved: Saved) -> None:
    assert saved.task is not None
    hparams_path = own_path(folder, "hparams.json")
    run: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "beside_original": not hparams_path.endswith("hparams.json"),
        "problem": saved.names.problem,
        "model": saved.names.model,
        "hparams_set": saved.names.hparams_set,
        "data_dir": saved.names.data_dir and files.absolute(saved.names.data_dir),
        "task": dataclasses.asdict(saved.task),
        "encoders": saved.encoders,
        "fingerprints": saved.fingerprints,
        "lengths": saved.lengths and dataclasses.asdict(saved.lengths),
    }
    if saved.typical_ids:
        run["typical_ids"] = saved.typical_ids
    if saved.source_prefixes:
        run["source_prefixes"] = saved.source_prefixes
    files.write_json(hparams_path, saved.hparams)
    files.write_json(os.path.join(folder, _RUN_FILE), run)


def read_flags(folder: str) -> dict[str, str]:
    """Returns t2t's flags by name. A bare `--name` or `--noname` is "true" under that key."""
    return _parse_flags(own_path(folder, "flags.txt"))


def read_original_flags(folder: str) -> dict[str, str]:
    """Returns Tensor2Tensor's flags, unless t2t has saved its own beside them."""
    if files.exists(own_path(folder, "flags.txt")):
        return {}
    own, general = (_parse_flags(os.path.join(folder, name)) for name in _ORIGINAL_FLAG_FILES)
    return own | general


def gin_path(folder: str) -> str | None:
    """The operative config lacks bindings that were not used yet, so it is the second choice."""
    paths = (os.path.join(folder, name) for name in (GIN_FILE, OPERATIVE_GIN_FILE))
    return next(filter(files.exists, paths), None)


def copy_flags(source: str, target: str) -> None:
    """Gives the run in `target` the flags and gin bindings of the one in `source`."""
    if files.exists(path := own_path(source, "flags.txt")):
        text = re.sub(
            r"(?m)^--output_dir=.*$", lambda _: f"--output_dir={target}", _read_text(path)
        )
        files.write_text(written := own_path(target, "flags.txt"), text)
        files.copy_modified_time(path, written)  # t2t-bleu counts time from this file.
    if bindings := gin_path(source):
        files.copy(bindings, os.path.join(target, GIN_FILE))


def _parse_flags(path: str) -> dict[str, str]:
    found = re.finditer(r"(?m)^--(\w+)(?:=(.*?))?\r?$", _read_text(path))
    return {one[1]: "true" if one[2] is None else one[2] for one in found}


def _read_text(path: str) -> str:
    return files.read_bytes(path).decode("utf-8-sig", "replace") if files.exists(path) else ""


def _holds_foreign_settings(folder: str) -> bool:
    found = checkpoint.list_checkpoints(folder)
    has_settings = any(files.exists(os.path.join(folder, n)) for n in ("hparams.json", "flags.txt"))
    return has_settings or any(not one.is_native for one in found)


def _read_run_file(folder: str) -> dict[str, Any]:
    path = os.path.join(folder, _RUN_FILE)
    run = files.read_json(path)
    version = run.get("format_version") if isinstance(run, dict) else None
    if version != FORMAT_VERSION:
        fault = "needs a newer t2t" if version else "does not describe a run of t2t"
        raise UserError(f"{path} {fault}.")
    return run


def _read_hparams(path: str) -> dict[str, Any]:
    values = files.read_json(path)
    if not isinstance(values, dict):
        raise UserError(f"{path} must hold one JSON object of hparams.")
    return values


def _read_original(folder: str) -> Saved:
    flags: dict[str, str] = {}
    for name in _ORIGINAL_FLAG_FILES:
        pairs = re.findall(r"(?m)^--(\w+)=(.*?)\s*$", _read_text(os.path.join(folder, name)))
        flags |= {key: value for key, value in pairs if value not in ("", "None")}
    path = os.path.join(folder, "hparams.json")
    hparams = _read_hparams(path) if files.exists(path) else None
    data_dir = flags.get("data_dir") or (hparams or {}).get("data_dir")
    names = Names(
        flags.get("problem") or flags.get("problems"),  # Releases before 1.6 used the plural.
        flags.get("model"),
        flags.get("hparams_set"),
        "" if hparams else flags.get("hparams", ""),
        data_dir and os.path.expanduser(data_dir),
    )
    return Saved(names, hparams)
