"""Copies of objects on this machine. Past a limit, those unused for the longest are removed."""

import contextlib
import hashlib
import math
import os
import shutil
import time
import uuid
from collections.abc import Mapping

from t2t.errors import UserError
from t2t.io.gcs import objects

_LIMIT = "T2T_GCS_CACHE_GB"
_DEFAULT_GB = "10"
# Whoever was just given a path must have time to open it. An open file outlives its removal.
SECONDS_SAFE = 60.0
_SECONDS_UNTIL_ABANDONED = 24 * 3600


def limit() -> float:
    """In bytes."""
    text = os.environ.get(_LIMIT) or _DEFAULT_GB
    with contextlib.suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text) * 1e9
    raise UserError(f"{_LIMIT} must be a number of gigabytes, not {text!r}.")


def fetch(wanted: Mapping[str, objects.Object], root: str) -> str:
    """Returns a folder in `root` that holds these generations under these relative paths."""
    identity = sorted((name, one.url, one.generation) for name, one in wanted.items())
    size = sum(one.size for one in wanted.values())
    entry = os.path.join(
        root, f"{hashlib.sha256(ascii(identity).encode()).hexdigest()[:32]}-{size}"
    )
    with contextlib.suppress(FileNotFoundError):
        os.utime(entry)
        return entry
    os.makedirs(partial := _partial(root))
    try:
        _shrink(root, limit() - size)
        for name, one in wanted.items():
            os.makedirs(os.path.dirname(path := os.path.join(partial, name)), exist_ok=True)
            objects.download(one, path)
            with open(path, "r+b") as file:
                os.fsync(file.fileno())
        os.utime(partial)
        try:
            os.rename(partial, entry)
        except OSError:
            if not os.path.isdir(entry):  # Else another reader was faster.
                raise
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    return entry


def _shrink(root: str, room: float) -> None:
    entries = []
    for name in os.listdir(root):
        path, size = os.path.join(root, name), name.rpartition("-")[2]
        with contextlib.suppress(FileNotFoundError):
            if size.isdecimal():
                entries.append((os.path.getmtime(path), int(size), path))
            elif name.endswith(".partial") and _age(path) > _SECONDS_UNTIL_ABANDONED:
                shutil.rmtree(path, ignore_errors=True)
    total = sum(size for _, size, _ in entries)
    for _, count, path in sorted(entries):
        with contextlib.suppress(FileNotFoundError):
            if total <= room or _age(path) < SECONDS_SAFE:
                return
            os.rename(path, leaving := _partial(root))  # So that nobody finds half an entry.
            shutil.rmtree(leaving, ignore_errors=True)
        total -= count


def _age(path: str) -> float:
    return time.time() - os.path.getmtime(path)


def _partial(root: str) -> str:
    return os.path.join(root, f".{uuid.uuid4().hex}.partial")
