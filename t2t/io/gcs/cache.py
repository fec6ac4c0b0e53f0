"""Local copies of objects. Past a size limit, the least recently used are removed.

fsspec's own caches have no such limit, and cannot keep a folder's files together.
"""

import contextlib
import hashlib
import io
import math
import os
import shutil
import time
import uuid
from collections.abc import Callable, Mapping
from typing import IO, TypeVar

from t2t.errors import UserError
from t2t.io.gcs import client, objects

T = TypeVar("T")

_LIMIT = "T2T_GCS_CACHE_GB"
_DEFAULT_GB = "10"
_MIN_CACHED_BYTES = 1 << 20
# Whoever was just given a path must have time to open it. An open file outlives its removal.
SECONDS_SAFE = 60.0
_SECONDS_UNTIL_ABANDONED = 24 * 3600


def open_object(url: str, root: str) -> IO[bytes]:
    """Reads a small object into memory, streams a huge one, and caches the others in `root`."""

    def opened(one: objects.Object) -> IO[bytes]:
        if one.size < _MIN_CACHED_BYTES:
            objects.download(one, content := io.BytesIO())
            return io.BufferedReader(io.BytesIO(content.getvalue()))
        if one.size > _max_bytes() / 2:
            return objects.stream(one)
        return open(_fetch_one(one, root), "rb")

    return _on_newest(url, opened)


def fetch_file(url: str, root: str) -> str:
    """Returns the path of the object's copy in `root`."""
    return _on_newest(url, lambda one: _fetch_one(one, root))


def fetch_folder(wanted: Mapping[str, objects.Object], root: str) -> str:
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
        _shrink(root, _max_bytes() - size)
        for name, one in wanted.items():
            os.makedirs(os.path.dirname(path := os.path.join(partial, name)), exist_ok=True)
            with open(path, "wb") as file:
                objects.download(one, file)
                file.flush()
                os.fsync(file.fileno())
        os.utime(partial)
        try:
            os.rename(partial, entry)
        except OSError:
            if not os.path.isdir(entry):  # Otherwise, another reader was faster.
                raise
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    return entry


def _fetch_one(one: objects.Object, root: str) -> str:
    name = os.path.basename(client.normalized(one.url))
    return os.path.join(fetch_folder({name: one}, root), name)


def _on_newest(url: str, use: Callable[[objects.Object], T]) -> T:
    """Starts again if the object is replaced between looking it up and fetching it."""
    found = objects.stat(url)
    while True:
        try:
            return use(found)
        except FileNotFoundError:
            if (newer := objects.stat(url)) == found:
                raise
            found = newer


def _max_bytes() -> float:
    text = os.environ.get(_LIMIT) or _DEFAULT_GB
    with contextlib.suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text) * 1e9
    raise UserError(f"{_LIMIT} must be a number of gigabytes, not {text!r}.")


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
