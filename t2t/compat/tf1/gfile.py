"""`tf.gfile` and `tf.io.gfile` for local and gs:// paths. TensorFlow is loaded only for errors."""

import contextlib
import errno
import functools
import glob as globbing
import importlib
import os
from collections.abc import Callable, Iterator
from typing import IO, Any, NamedTuple, Self

from t2t.errors import UserError
from t2t.io import files

_ERROR_NAMES = {
    errno.EACCES: "PermissionDeniedError",
    errno.EEXIST: "AlreadyExistsError",
    errno.ENOENT: "NotFoundError",
}


def _as_tensorflow_error(error: OSError) -> Exception:
    """Old code catches `tf.errors.NotFoundError`. If it does not, commands print the message."""
    name = _ERROR_NAMES.get(error.errno or 0, "FailedPreconditionError")
    base = getattr(importlib.import_module("tensorflow").errors, name)
    return type(name, (base, UserError), {})(None, None, f"{error.filename}: {error.strerror}.")


def _with_tensorflow_errors(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        for value in (*args, *kwargs.values()):
            if isinstance(value, str) and "://" in value:
                files.user_path(value)  # Refuses all URLs but gs://.
        try:
            return function(*args, **kwargs)
        except OSError as error:
            raise _as_tensorflow_error(error) from None
        except UserError as error:
            if isinstance(cause := error.__cause__, OSError) and cause.errno:
                raise _as_tensorflow_error(cause) from None
            raise

    return call


class GFile:
    """A file that reads UTF-8 unless its mode has a "b", and writes text or bytes in any mode."""

    @_with_tensorflow_errors
    def __init__(self, name: str, mode: str = "r") -> None:
        self.name = os.fsdecode(name)
        self.mode = mode
        self._file: IO[bytes]
        self._closing = contextlib.ExitStack()
        if not files.is_remote(self.name):
            self._file = open(self.name, mode.replace("b", "") + "b")  # noqa: SIM115
        elif mode.startswith("r"):
            self._file = files.open_binary(self.name)
        else:  # The file reaches the bucket when it is closed.
            old = files.read_bytes(self.name) if "a" in mode and files.exists(self.name) else b""
            self._file = self._closing.enter_context(files.atomic_write(self.name))
            self._file.write(old)
        self._closing.enter_context(self._file)

    def read(self, n: int = -1) -> Any:
        return self._decoded(self._file.read(n))

    def readline(self) -> Any:
        # TensorFlow drops every CR from a line, and only LF ends one.
        return self._decoded(self._file.readline().replace(b"\r", b""))

    def readlines(self) -> list[Any]:
        return list(self)

    def write(self, file_content: str | bytes) -> None:
        self._file.write(file_content.encode() if isinstance(file_content, str) else file_content)

    def size(self) -> int:
        return files.size(self.name)

    def close(self) -> None:
        self._closing.close()

    def _decoded(self, data: bytes) -> str | bytes:
        try:
            return data if "b" in self.mode else data.decode()
        except UnicodeDecodeError as error:
            error.reason += f" in {self.name}"
            raise

    def __getattr__(self, name: str) -> Any:
        # flush, seek, tell and the like.
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._file, name)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if line := self.readline():
            return line
        raise StopIteration

    next = __next__

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self) -> None:
        # Old code counts on this: tf.gfile.Open(path, "w").write(text).
        if "_closing" in vars(self):
            self.close()


class FileStatistics(NamedTuple):
    length: int
    mtime_nsec: int
    is_directory: bool


@_with_tensorflow_errors
def Exists(filename: str) -> bool:
    return files.exists(filename)


@_with_tensorflow_errors
def IsDirectory(dirname: str) -> bool:
    return files.is_dir(dirname)


@_with_tensorflow_errors
def Glob(filename: str | list[str]) -> list[str]:
    if isinstance(filename, list | tuple):
        return [path for pattern in filename for path in Glob(pattern)]
    if files.is_remote(filename):
        return files.glob(filename)
    literal, rest = files.split_pattern(os.fsdecode(filename))
    pattern = os.path.join(globbing.escape(literal), rest) if rest else globbing.escape(literal)
    return sorted(globbing.glob(pattern, include_hidden=True))


@_with_tensorflow_errors
def ListDirectory(dirname: str) -> list[str]:
    if files.is_remote(dirname):
        return list(map(os.path.basename, files.list_dir(dirname)))
    return sorted(os.listdir(dirname))


@_with_tensorflow_errors
def Walk(top: str, in_order: bool = True) -> Iterator[tuple[str, list[str], list[str]]]:
    if not files.is_remote(top):
        yield from os.walk(top, topdown=in_order, followlinks=True)
    elif contents := ListDirectory(top):
        names = sorted(files.sizes(top))
        folders = sorted(set(contents) - set(names))
        if in_order:
            yield top, folders, names
        for folder in folders:
            yield from Walk(os.path.join(top, folder), in_order)
        if not in_order:
            yield top, folders, names


@_with_tensorflow_errors
def Stat(filename: str) -> FileStatistics:
    is_directory = files.is_dir(filename)
    if is_directory and files.is_remote(filename):
        return FileStatistics(0, 0, True)
    mtime_nsec = int(files.modified_time(filename) * 1e9)
    return FileStatistics(files.size(filename), mtime_nsec, is_directory)


@_with_tensorflow_errors
def MakeDirs(dirname: str) -> None:
    files.make_dirs(dirname)


@_with_tensorflow_errors
def Remove(filename: str) -> None:
    if files.is_remote(filename):
        files.size(filename)  # Raises for a folder or a missing file.
        files.remove(filename)
    else:
        os.remove(filename)


@_with_tensorflow_errors
def DeleteRecursively(dirname: str) -> None:
    if not files.is_remote(dirname):
        os.stat(dirname)  # Raises if it is missing.
    files.remove(dirname)


@_with_tensorflow_errors
def Copy(oldpath: str, newpath: str, overwrite: bool = False) -> None:
    _check_target(newpath, overwrite)
    files.copy(oldpath, newpath)


@_with_tensorflow_errors
def Rename(oldname: str, newname: str, overwrite: bool = False) -> None:
    _check_target(newname, overwrite)
    files.rename(oldname, newname)


def _check_target(path: str, overwrite: bool) -> None:
    if files.exists(path) and not overwrite:
        raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), path)


def _renamed(function: Callable[..., Any], **old_names: str) -> Callable[..., Any]:
    """Returns `function` under the argument names that `tf.io.gfile` gives it."""

    def call(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **{old_names.get(key, key): value for key, value in kwargs.items()})

    return call


Open = FastGFile = GFile
MkDir = MakeDirs
copy = _renamed(Copy, src="oldpath", dst="newpath")
exists = _renamed(Exists, path="filename")
glob = _renamed(Glob, pattern="filename")
isdir = _renamed(IsDirectory, path="dirname")
join = os.path.join
listdir = _renamed(ListDirectory, path="dirname")
makedirs = _renamed(MakeDirs, path="dirname")
mkdir = _renamed(MkDir, path="dirname")
remove = _renamed(Remove, path="filename")
rename = _renamed(Rename, src="oldname", dst="newname")
rmtree = _renamed(DeleteRecursively, path="dirname")
stat = _renamed(Stat, path="filename")
walk = _renamed(Walk, topdown="in_order")
