"""`tf.gfile` and `tf.io.gfile` for local and gs:// paths. TensorFlow is loaded only for errors."""

import errno
import functools
import glob as globbing
import importlib
import os
import shutil
from collections.abc import Callable, Iterator
from stat import S_ISDIR
from typing import IO, Any, NamedTuple, Self

from t2t.compat.tf1 import gfile_remote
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


def _anywhere(function: Callable[..., Any]) -> Callable[..., Any]:
    """Leaves calls with a URL to the function of that name in `gfile_remote`, if there is one."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        texts = [value for value in (*args, *kwargs.values()) if isinstance(value, str)]
        urls = [files.user_path(text) for text in texts if "://" in text]  # Refuses all but gs://.
        chosen = getattr(gfile_remote, function.__name__, function) if urls else function
        try:
            return chosen(*args, **kwargs)
        except OSError as error:
            raise _as_tensorflow_error(error) from None

    return call


class GFile:
    """A file that reads UTF-8 unless its mode has a "b", and writes text or bytes in any mode."""

    def __init__(self, name: str, mode: str = "r") -> None:
        self.name = os.fsdecode(name)
        self.mode = mode
        self._file: IO[bytes] = _anywhere(open)(self.name, mode.replace("b", "") + "b")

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

    def _decoded(self, data: bytes) -> str | bytes:
        try:
            return data if "b" in self.mode else data.decode()
        except UnicodeDecodeError as error:
            error.reason += f" in {self.name}"
            raise

    def __getattr__(self, name: str) -> Any:
        # close, flush, seek, tell and the like.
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
        self._file.close()

    def __del__(self) -> None:
        # Old code counts on this: tf.gfile.Open(path, "w").write(text).
        if "_file" in vars(self):
            self._file.close()


class FileStatistics(NamedTuple):
    length: int
    mtime_nsec: int
    is_directory: bool


@_anywhere
def Exists(filename: str) -> bool:
    return files.exists(filename)


@_anywhere
def IsDirectory(dirname: str) -> bool:
    return files.is_dir(dirname)


@_anywhere
def Glob(filename: str | list[str]) -> list[str]:
    if isinstance(filename, list | tuple):
        return [path for pattern in filename for path in Glob(pattern)]
    literal, rest = files.split_pattern(os.fsdecode(filename))
    pattern = os.path.join(globbing.escape(literal), rest) if rest else globbing.escape(literal)
    return sorted(globbing.glob(pattern, include_hidden=True))


@_anywhere
def ListDirectory(dirname: str) -> list[str]:
    return sorted(os.listdir(dirname))


@_anywhere
def Walk(top: str, in_order: bool = True) -> Iterator[tuple[str, list[str], list[str]]]:
    return os.walk(top, topdown=in_order, followlinks=True)


@_anywhere
def Stat(filename: str) -> FileStatistics:
    if files.is_remote(filename):
        if files.is_dir(filename):
            return FileStatistics(0, 0, True)
        return FileStatistics(files.size(filename), int(files.modified_time(filename) * 1e9), False)
    status = os.stat(filename)
    return FileStatistics(status.st_size, status.st_mtime_ns, S_ISDIR(status.st_mode))


@_anywhere
def MakeDirs(dirname: str) -> None:
    os.makedirs(dirname or ".", exist_ok=True)


@_anywhere
def MkDir(dirname: str) -> None:
    if not files.is_dir(dirname):
        os.mkdir(dirname)


@_anywhere
def Remove(filename: str) -> None:
    os.remove(filename)


@_anywhere
def DeleteRecursively(dirname: str) -> None:
    shutil.rmtree(dirname)


@_anywhere
def Copy(oldpath: str, newpath: str, overwrite: bool = False) -> None:
    _check_target(newpath, overwrite)
    with _anywhere(open)(oldpath, "rb") as source, files.atomic_write(newpath) as target:
        shutil.copyfileobj(source, target)


@_anywhere
def Rename(oldname: str, newname: str, overwrite: bool = False) -> None:
    _check_target(newname, overwrite)
    files.rename(oldname, newname)


def _check_target(path: str, overwrite: bool) -> None:
    if files.exists(path) and not overwrite:
        raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), path)


def _spelled(function: Callable[..., Any], **old_names: str) -> Callable[..., Any]:
    """Returns `function` under the argument names that `tf.io.gfile` gives it."""

    def call(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **{old_names.get(key, key): value for key, value in kwargs.items()})

    return call


Open = FastGFile = GFile
copy = _spelled(Copy, src="oldpath", dst="newpath")
exists = _spelled(Exists, path="filename")
glob = _spelled(Glob, pattern="filename")
isdir = _spelled(IsDirectory, path="dirname")
join = os.path.join
listdir = _spelled(ListDirectory, path="dirname")
makedirs = _spelled(MakeDirs, path="dirname")
mkdir = _spelled(MkDir, path="dirname")
remove = _spelled(Remove, path="filename")
rename = _spelled(Rename, src="oldname", dst="newname")
rmtree = _spelled(DeleteRecursively, path="dirname")
stat = _spelled(Stat, path="filename")
walk = _spelled(Walk, topdown="in_order")
