"""The flags and the gin bindings that a run was last trained with."""

import os
import re

from t2t.checkpoints import run_folder
from t2t.io import files

GIN_FILE = "config.gin"
OPERATIVE_GIN_FILE = "operative_config.gin"


def read(folder: str) -> dict[str, str]:
    """Returns t2t's flags by name. `--name` is "true", and `--noname` is "true" under `noname`."""
    return _parse(run_folder.own_path(folder, "flags.txt"))


def read_original(folder: str) -> dict[str, str]:
    """Returns Tensor2Tensor's, unless t2t has saved its own beside them."""
    if files.exists(run_folder.own_path(folder, "flags.txt")):
        return {}
    return _parse(os.path.join(folder, "flags_t2t.txt")) | _parse(os.path.join(folder, "flags.txt"))


def gin_path(folder: str) -> str | None:
    """The operative config lacks bindings that were not used yet, so it is the second choice."""
    paths = (os.path.join(folder, name) for name in (GIN_FILE, OPERATIVE_GIN_FILE))
    return next(filter(files.exists, paths), None)


def copy(source: str, target: str) -> None:
    """Gives the run in `target` the settings of the one in `source`."""
    if files.exists(path := run_folder.own_path(source, "flags.txt")):
        text = re.sub(r"(?m)^--output_dir=.*$", lambda _: f"--output_dir={target}", _text(path))
        files.write_text(written := run_folder.own_path(target, "flags.txt"), text)
        files.copy_modified_time(path, written)  # t2t-bleu counts time from this file.
    if bindings := gin_path(source):
        files.copy(bindings, os.path.join(target, GIN_FILE))


def _parse(path: str) -> dict[str, str]:
    found = re.finditer(r"(?m)^--(\w+)(?:=(.*?))?\r?$", _text(path) if files.exists(path) else "")
    return {one[1]: "true" if one[2] is None else one[2] for one in found}


def _text(path: str) -> str:
    return files.read_bytes(path).decode("utf-8-sig", "replace")
