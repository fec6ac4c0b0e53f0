"""The parts of `t2t.io.files` that only a local disk needs: links, devices and permissions."""

import contextlib
import errno
import heapq
import logging
import os
import stat
import sys
import tempfile
from collections.abc import Iterator
from typing import IO

from t2t.errors import UserError

logger = logging.getLogger(__name__)

_MAX_LINK_DEPTH = 40  # As in Linux.


def walk(folder: str) -> Iterator[str]:
    top, seen = os.path.join(os.path.realpath(folder), ""), set()
    # Callers skip hidden paths, so of a folder's paths, a visible one with the fewest links wins.
    queue = [(False, 0, folder)]
    while queue:
        is_hidden, links, parent = heapq.heappop(queue)
        real = os.path.join(os.path.realpath(parent), "")
        if real in seen or (real != top and top.startswith(real)):
            continue
        seen.add(real)
        for entry in _entries(parent, is_hidden):
            hides = is_hidden or entry.name.startswith(".") or entry.name == "lost+found"
            if os.path.isdir(entry):
                heapq.heappush(queue, (hides, links + entry.is_symlink(), entry.path))
            elif os.path.isfile(entry):
                yield entry.path
            elif entry.is_symlink() and not hides and not os.path.exists(entry):
                logger.warning("%s is a link to nothing.", entry.path)


def open_stream(path: str) -> IO[bytes] | None:
    """Opens a pipe, a device or an open descriptor for writing. Returns None for other paths."""
    if (descriptor := _descriptor(path)) is not None:
        # Opening the path again would empty a file that the shell appends to.
        sys.stdout.flush()
        return open(descriptor, "wb", closefd=False)
    return open(path, "wb") if os.path.exists(path) and not os.path.isfile(path) else None


def open_replacement(staging: str, path: str | os.PathLike[str]) -> IO[bytes]:
    """Creates the file `staging`, with the owner and permissions of `path` if that exists."""
    old = os.stat(path) if os.path.exists(path) else None
    mode = 0o600 if old else 0o666
    try:
        file = open(staging, "xb", opener=lambda name, flags: os.open(name, flags, mode))  # noqa: SIM115
    except PermissionError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}.") from error
    if old:
        for owner in (old.st_uid, -1):  # Only root may give a file away.
            with contextlib.suppress(OSError):
                os.fchown(file.fileno(), owner, old.st_gid)
                break
        keeps_group = os.fstat(file.fileno()).st_gid == old.st_gid
        with contextlib.suppress(OSError):  # Some mounts have no modes.
            os.fchmod(file.fileno(), old.st_mode & (0o777 if keeps_group else 0o707))
    return file


def check_writable(path: str) -> None:
    """Raises the error that writing `path` would, and changes nothing."""
    if (descriptor := _descriptor(path)) is not None:
        os.write(descriptor, b"")
        return
    with contextlib.suppress(FileNotFoundError):
        mode = os.stat(path).st_mode
        if not os.access(path, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        if not stat.S_ISREG(mode):
            return
    folder = os.path.dirname(os.path.realpath(path))
    while not os.path.exists(folder):  # Writing creates missing folders.
        folder = os.path.dirname(folder)
    tempfile.TemporaryFile(dir=folder).close()


def _entries(folder: str, is_hidden: bool) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return []
    except PermissionError as error:
        if is_hidden:
            return []
        raise UserError(f"Cannot read the folder {folder}: {error.strerror}.") from error


def _descriptor(path: str) -> int | None:
    """Returns N if `path` is /dev/fd/N or a link to it, as /dev/stdout is."""
    for _ in range(_MAX_LINK_DEPTH):
        folder, name = os.path.split(path)
        if name.isdecimal() and os.path.realpath(folder) == os.path.realpath("/dev/fd"):
            return int(name)
        if not os.path.islink(path):
            break
        path = os.path.join(folder, os.readlink(path))
    return None
