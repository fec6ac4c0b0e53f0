"""The one door to the file system. Paths are strings, and writes land whole or not at all."""

import contextlib
import fnmatch
import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from typing import IO, Any

from t2t.errors import UserError

PathLike = str | os.PathLike[str]

exists = os.path.exists
is_dir = os.path.isdir
size = os.path.getsize
modified_time = os.path.getmtime
rename = os.replace


def local_path(path: PathLike) -> str:
    """Expands `~`, which shells leave alone in `--flag=~/x`, and refuses URLs."""
    text = os.fspath(path)
    if "://" in text:
        raise UserError(f"{text} is not a local path. Copy or mount it on this machine.")
    return os.path.expanduser(text)


def open_binary(path: PathLike) -> IO[bytes]:
    try:
        return open(path, "rb")
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error


def read_bytes(path: PathLike) -> bytes:
    with open_binary(path) as file:
        return file.read()


def read_json(path: PathLike) -> Any:
    try:
        return json.loads(read_bytes(path))
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON: {error}.") from error


def sha256(path: PathLike) -> str:
    with open_binary(path) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]


def list_dir(folder: PathLike, pattern: str = "*") -> list[str]:
    """Returns the sorted paths in `folder` whose names match; none if it does not exist."""
    if not is_dir(folder):
        return []
    names = fnmatch.filter(os.listdir(folder), pattern)
    return [os.path.join(folder, name) for name in sorted(names)]


def make_dirs(folder: PathLike) -> None:
    try:
        os.makedirs(folder or ".", exist_ok=True)
    except (FileExistsError, NotADirectoryError, FileNotFoundError, PermissionError) as error:
        raise UserError(f"Cannot create the folder {folder}: {error.strerror}.") from error


def remove(path: PathLike) -> None:
    """Removes a file or a whole folder, if it is there."""
    if is_dir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    else:
        with contextlib.suppress(FileNotFoundError):
            os.remove(path)


def remove_if_empty(folder: PathLike) -> None:
    with contextlib.suppress(OSError):
        os.rmdir(folder)


@contextlib.contextmanager
def staged(path: PathLike) -> Iterator[str]:
    """Yields a hidden path beside `path`. What the block puts there is then renamed to `path`."""
    folder, name = os.path.split(os.path.normpath(path))
    make_dirs(folder)
    staging = os.path.join(folder, f".{name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        yield staging
        rename(staging, path)
    finally:
        remove(staging)


def local_copy(path: PathLike) -> str:
    """Returns a path on this machine with the content of a file or folder, only to be read."""
    return os.fspath(path)


def sync_folder(folder: PathLike) -> None:
    """Makes the renames in `folder` survive a loss of power, where the system can."""
    with contextlib.suppress(OSError):
        descriptor = os.open(folder or ".", os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextlib.contextmanager
def atomic_write(path: PathLike) -> Iterator[IO[bytes]]:
    """Yields a binary file that replaces `path` only if the block ends without an error."""
    if is_dir(path):
        raise UserError(f"Cannot write the file {path}: it is a folder.")
    if exists(path) and not os.path.isfile(path):
        # A pipe or a device such as /dev/stdout must not be renamed over.
        with open(path, "wb") as stream:
            yield stream
        return
    with staged(os.path.realpath(path)) as staging:
        try:
            file = open(staging, "wb")  # noqa: SIM115
        except PermissionError as error:
            raise UserError(f"Cannot write {path}: {error.strerror}.") from error
        with file:
            yield file
            file.flush()
            os.fsync(file.fileno())


class Journal:
    """A new file that grows by whole entries, and that others may read meanwhile."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._file: IO[bytes] | None = None

    def append(self, entry: bytes) -> None:
        if self._file is None:
            make_dirs(os.path.dirname(self._path))
            self._file = open(self._path, "xb", buffering=0)  # noqa: SIM115
        end = self._file.tell()
        try:
            while entry:
                entry = entry[self._file.write(entry) :]
        except OSError:
            self._file.truncate(self._file.seek(end))
            raise

    def close(self) -> None:
        if self._file:
            self._file.close()


def make_durable(path: PathLike) -> None:
    """Flushes a file that a library wrote, and gives it the permissions of any new file."""
    with open(path, "r+b") as file:
        os.fsync(file.fileno())
    os.chmod(path, os.stat(os.path.dirname(path) or ".").st_mode & 0o666)


def write_text(path: PathLike, text: str) -> None:
    with atomic_write(path) as file:
        file.write(text.encode("utf-8"))


def write_json(path: PathLike, value: Any) -> None:
    write_text(path, json.dumps(value, indent=1, sort_keys=True, ensure_ascii=False) + "\n")


def copy(source: PathLike, target: PathLike) -> None:
    with open_binary(source) as reader, atomic_write(target) as writer:
        shutil.copyfileobj(reader, writer)


def copy_modified_time(source: PathLike, target: PathLike) -> None:
    os.utime(target, (modified_time(source),) * 2)


def cache_dir(*parts: str) -> str:
    """Returns a path in the user's cache: `$T2T_CACHE_DIR`, or `t2t` under the XDG cache."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.path.join(os.environ.get("T2T_CACHE_DIR") or os.path.join(home, "t2t"), *parts)
