"""What `gfile`'s functions of the same names do for gs:// paths."""

import contextlib
import errno
import io
import os
from collections.abc import Iterator
from typing import IO

from t2t.io import files


class _Upload(io.BufferedWriter):
    """Reaches the bucket when it is closed."""

    def __init__(self, url: str) -> None:
        self._writing = contextlib.ExitStack()
        local = self._writing.enter_context(files.staged(url))
        super().__init__(io.FileIO(local, "w"))

    def close(self) -> None:
        with self._writing:
            super().close()


def open(name: str, mode: str) -> IO[bytes]:
    if mode.startswith("r"):
        return files.open_binary(_present(name))
    file = _Upload(name)
    if mode.startswith("a") and files.exists(name):
        file.write(files.read_bytes(name))
    return file


def Glob(filename: str) -> list[str]:
    return files.glob(filename)


def ListDirectory(dirname: str) -> list[str]:
    return list(map(os.path.basename, files.list_dir(dirname)))


def Walk(top: str, in_order: bool = True) -> Iterator[tuple[str, list[str], list[str]]]:
    names = sorted(files.sizes(top))
    folders = [name for name in ListDirectory(top) if name not in names]
    here = [(top, folders, names)] if folders or names else []
    yield from here if in_order else ()
    for folder in folders:
        yield from Walk(os.path.join(top, folder), in_order)
    yield from () if in_order else here


def MakeDirs(dirname: str) -> None:
    files.make_dirs(dirname)


def Remove(filename: str) -> None:
    files.size(filename)  # Raises for a folder, too.
    files.remove(filename)


def DeleteRecursively(dirname: str) -> None:
    files.remove(dirname)


def _present(path: str) -> str:
    if not files.exists(path):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)
    return path


MkDir = MakeDirs
