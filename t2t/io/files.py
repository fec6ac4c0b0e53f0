"""The one door to files, on this machine or under `gs://`. Writes land whole or not at all."""

import contextlib
import errno
import fnmatch
import glob as globbing
import hashlib
import heapq
import io
import json
import logging
import os
import re
import shutil
import stat
import sys
import tempfile
import uuid
from collections.abc import Callable, Iterator
from typing import IO, Any, TypeVar

from t2t.errors import UserError
from t2t.io.gcs import cache, client, objects

logger = logging.getLogger(__name__)

PathLike = str | os.PathLike[str]
T = TypeVar("T")

# A bucket cannot rename a folder. Readers take one for whole when these are in it.
_UPLOADED_LAST = ("saved_model.pb", "export.json")
_BYTES_WORTH_CACHING = 1 << 20
_WILDCARD = re.compile(r"[*?[\\]")  # TensorFlow also takes a backslash for an escape.
_MAX_LINK_DEPTH = 40  # As in Linux.


def is_remote(path: PathLike) -> bool:
    return str(path).startswith(client.SCHEME)


def user_path(path: PathLike) -> str:
    """Expands `~`, which shells leave alone in `--flag=~/x`, and refuses URLs other than gs://."""
    text = os.fspath(path)
    if is_remote(text):
        return client.normalized(text)
    if text.startswith("gs:/"):
        raise UserError(f"{text} has lost a slash, as pathlib does to gs://. Give it as a string.")
    if "://" in text:
        raise UserError(
            f"{text} is neither a local path nor gs://. Copy or mount it on this machine."
        )
    return os.path.expanduser(text)


def local_path(path: PathLike) -> str:
    """Is `user_path` for what must be on this machine, such as code."""
    if "://" in os.fspath(path):
        raise UserError(f"{path} is not a local path. Copy or mount it on this machine.")
    return user_path(path)


def absolute(path: PathLike) -> str:
    return client.normalized(str(path)) if is_remote(path) else os.path.abspath(path)


def canonical(path: PathLike) -> str:
    """Is equal for two spellings of one path, through links too."""
    return absolute(path) if is_remote(path) else os.path.realpath(path)


def exists(path: PathLike) -> bool:
    return is_file(path) or is_dir(path) if is_remote(path) else os.path.exists(path)


def is_file(path: PathLike) -> bool:
    """Pipes and devices are not."""
    return objects.find(str(path)) is not None if is_remote(path) else os.path.isfile(path)


def is_dir(path: PathLike) -> bool:
    return objects.is_folder(str(path)) if is_remote(path) else os.path.isdir(path)


def is_writable(folder: PathLike) -> bool:
    """A bucket is taken to be, since only a write would tell."""
    return is_remote(folder) or os.access(folder or ".", os.W_OK)


def size(path: PathLike) -> int:
    return objects.stat(str(path)).size if is_remote(path) else os.path.getsize(path)


def modified_time(path: PathLike) -> float:
    return objects.stat(str(path)).modified_time if is_remote(path) else os.path.getmtime(path)


def list_dir(folder: PathLike, pattern: str = "*") -> list[str]:
    """Returns the sorted paths in `folder` whose names match; none if it does not exist."""
    if is_remote(folder):
        names = list(objects.entries(str(folder)))
    else:
        names = os.listdir(folder) if is_dir(folder) else []
    return [os.path.join(folder, name) for name in sorted(fnmatch.filter(names, pattern))]


def sizes(folder: PathLike) -> dict[str, int]:
    """Returns the size of each file in `folder`, by name. A bucket is asked once for all."""
    if is_remote(folder):
        return {name: one.size for name, one in objects.entries(str(folder)).items() if one}
    found = {}
    for path in filter(is_file, list_dir(folder or ".")):
        with contextlib.suppress(FileNotFoundError):
            found[os.path.basename(path)] = size(path)
    return found


def walk(folder: PathLike) -> list[str]:
    """Returns the sorted paths of the files in and below `folder`, through linked folders too.

    A folder that several paths lead to is listed once. Links to folders above are not followed.
    """
    if is_remote(folder):
        return sorted(one.url for one in objects.below(str(folder)).values())
    top, paths, seen = os.path.join(canonical(folder), ""), [], set()
    # Callers skip hidden paths, so a folder goes by a visible one: that with the fewest links.
    queue = [(False, 0, os.fspath(folder))]
    while queue:
        is_hidden, links, parent = heapq.heappop(queue)
        real = os.path.join(canonical(parent), "")
        if real in seen or (real != top and top.startswith(real)):
            continue
        seen.add(real)
        for entry in _entries(parent, is_hidden):
            hides = is_hidden or entry.name.startswith(".") or entry.name == "lost+found"
            if is_dir(entry.path):
                heapq.heappush(queue, (hides, links + entry.is_symlink(), entry.path))
            elif is_file(entry.path):
                paths.append(entry.path)
            elif entry.is_symlink() and not hides and not exists(entry.path):
                logger.warning("%s is a link to nothing.", entry.path)
    return sorted(paths)


def split_pattern(pattern: str) -> tuple[str, str]:
    """Returns a leading path that exists and only looks like a pattern, or "", and the rest."""
    literal = pattern
    while _WILDCARD.search(literal):
        if exists(literal):
            return literal, pattern.removeprefix(literal).lstrip("/")
        literal = os.path.dirname(literal)
    return "", pattern


def glob(pattern: str, folder: str = "") -> list[str]:
    """Returns the sorted matches. `**` is any depth.

    The name of `folder` is no pattern, and nor is a leading path that exists, as `exp [1]/` may.
    """
    if not folder:
        folder, pattern = split_pattern(pattern)
        if folder and not pattern:
            return [folder]
    if is_remote(pattern):
        bucket, pattern = client.split(pattern)
        folder = client.SCHEME + bucket
    if is_remote(folder):
        return sorted(objects.glob(folder, re.findall(r"[^/]+", pattern)))
    found = globbing.glob(pattern, root_dir=folder or None, recursive=True)
    return sorted(os.path.join(folder, name) for name in found)


def open_binary(path: PathLike) -> IO[bytes]:
    with _reading(path):
        return _on_newest(str(path), _open_object) if is_remote(path) else open(path, "rb")


def read_bytes(path: PathLike) -> bytes:
    with open_binary(path) as file:
        return file.read()


def read_json(path: PathLike) -> Any:
    try:
        return json.loads(read_bytes(path))
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON: {error}.") from error


def sha256(path: PathLike) -> str:
    if is_remote(path) and (stored := objects.find(str(path))) and stored.sha256:
        return stored.sha256
    with open_binary(path) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]


def local_copy(path: PathLike, pattern: str = "*") -> str:
    """Returns a path on this machine with the content of a file or folder, only to be read.

    Of a folder, it need hold only what matches `pattern`. Open it soon: it may lie in a cache.
    """
    if not is_remote(path):
        return os.fspath(path)
    with _reading(path), contextlib.suppress(IsADirectoryError):
        return _on_newest(str(path), _cached)
    found = objects.below(str(path))
    wanted = {name: found[name] for name in fnmatch.filter(found, pattern)}
    with _reading(path):
        return cache.fetch(wanted, cache_dir("gcs"))


@contextlib.contextmanager
def without_wildcards(path: str) -> Iterator[str]:
    """Yields a name for a local folder or checkpoint prefix that TensorFlow's readers can open.

    They take `exp [1]` for a glob pattern and offer no escape, so such a path gets links.
    """
    if not _WILDCARD.search(path):
        yield path
        return
    folder, name = os.path.split(canonical(path) if is_dir(path) else path)
    with tempfile.TemporaryDirectory(prefix="t2t-") as links:
        for found in list_dir(canonical(folder), f"{globbing.escape(name)}*"):
            ending = os.path.basename(found).removeprefix(name)
            os.symlink(found, os.path.join(links, f"link{ending}"))
        yield os.path.join(links, "link")


def make_dirs(folder: PathLike) -> None:
    if is_remote(folder):
        is_dir(folder)  # There is nothing to make, but a missing bucket is reported early.
        return
    try:
        os.makedirs(folder or ".", exist_ok=True)
    except (FileExistsError, NotADirectoryError, FileNotFoundError, PermissionError) as error:
        raise UserError(f"Cannot create the folder {folder}: {error.strerror}.") from error


def remove(path: PathLike) -> None:
    """Removes a file or a whole folder, if it is there."""
    if is_remote(path):
        objects.remove(str(path))
    elif is_dir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    else:
        with contextlib.suppress(FileNotFoundError):
            os.remove(path)


def remove_if_empty(folder: PathLike) -> None:
    if not is_remote(folder):
        with contextlib.suppress(OSError):
            os.rmdir(folder)


def rename(source: PathLike, target: PathLike) -> None:
    """Replaces a file, or moves a folder: to or from a bucket, one whole file after another."""
    if not is_remote(source) and not is_remote(target):
        os.replace(source, target)
    elif canonical(source) != canonical(target):
        _copy_all(os.fspath(source), os.fspath(target))
        remove(source)


def copy(source: PathLike, target: PathLike) -> None:
    if is_remote(source) and is_remote(target):
        with _reading(source):
            objects.copy(objects.stat(str(source)).url, str(target))
    elif is_remote(target) and is_file(source):
        with open_binary(source) as reader:
            objects.upload(reader, str(target))
    else:
        with open_binary(source) as reader, atomic_write(target) as writer:
            shutil.copyfileobj(reader, writer)


def link(source: PathLike, target: PathLike) -> bool:
    """Makes `target` stand for `source`. Returns False where there are no links."""
    if is_remote(source) or is_remote(target):
        return False
    try:
        os.symlink(absolute(source), target)
    except OSError:
        return False
    return True


def copy_modified_time(source: PathLike, target: PathLike) -> None:
    if is_remote(target):
        objects.set_modified_time(str(target), modified_time(source))
    else:
        os.utime(target, (modified_time(source),) * 2)


@contextlib.contextmanager
def scratch(near: PathLike) -> Iterator[str]:
    """Yields an empty local folder for a while: hidden in the folder `near`, if that is local."""
    parent = None if is_remote(near) else near or "."
    with tempfile.TemporaryDirectory(".partial", ".t2t-", parent) as folder:
        yield folder


@contextlib.contextmanager
def staged(path: PathLike) -> Iterator[str]:
    """Yields a local path. The file or folder that the block puts there then becomes `path`."""
    folder, name = os.path.split(absolute(path) if is_remote(path) else os.path.normpath(path))
    make_dirs(path if is_remote(path) else folder)
    with scratch(path) if is_remote(path) else contextlib.nullcontext(folder) as parent:
        # 50 characters take at most 200 of the 255 bytes that a name may have.
        staging = os.path.join(parent, f".{name[:50]}.{uuid.uuid4().hex[:8]}.partial")
        try:
            yield staging
            if is_remote(path) and is_dir(path):
                raise OSError(errno.ENOTEMPTY, os.strerror(errno.ENOTEMPTY), path)
            rename(staging, path)
        finally:
            remove(staging)


@contextlib.contextmanager
def local_output(folder: PathLike) -> Iterator[str]:
    """Yields a local folder. What the block writes into it is added to `folder`."""
    if not is_remote(folder):
        yield os.fspath(folder)
        return
    with scratch(folder) as local:
        yield local
        _copy_all(local, str(folder))


def check_output(path: PathLike | None, *inputs: PathLike | None) -> None:
    """Refuses an output file that cannot be written, or that is one of `inputs` by any name.

    Call it before the work. `-` is standard output or input. None and "" are skipped.
    """
    if not path or path == "-":
        return
    if is_dir(path) or str(path).endswith("/"):
        raise UserError(f"{path} is a folder. Name a file for the outputs.")
    for source in filter(None, inputs):
        if _is_same_file(path, "/dev/stdin" if source == "-" else source):
            raise UserError(
                f"The outputs would replace the inputs, {source}. Name another file than {path}."
            )
    if not is_remote(path):
        try:
            _probe_output(os.fspath(path))
        except OSError as error:
            raise UserError(f"Cannot write {path}: {error.strerror}.") from error


@contextlib.contextmanager
def atomic_write(path: PathLike) -> Iterator[IO[bytes]]:
    """Yields a binary file that replaces `path` only if the block ends without an error.

    A replaced file keeps its permissions, and a link stays a link. Pipes, devices and open
    descriptors, such as /dev/stdout, are written directly.
    """
    if is_dir(path):
        raise UserError(f"Cannot write the file {path}: it is a folder.")
    if is_remote(path):
        with tempfile.TemporaryFile() as spool:
            yield spool
            objects.upload(spool, str(path))
        return
    if (descriptor := _descriptor(path)) is not None:
        # Opening the path again would empty a file that the shell appends to.
        sys.stdout.flush()
        with open(descriptor, "wb", closefd=False) as stream:
            yield stream
        return
    if exists(path) and not is_file(path):
        with open(path, "wb") as stream:
            yield stream
        return
    with staged(canonical(path)) as staging:
        old = os.stat(path) if exists(path) else None
        mode = 0o600 if old else 0o666
        try:
            file = open(staging, "xb", opener=lambda name, flags: os.open(name, flags, mode))  # noqa: SIM115
        except PermissionError as error:
            raise UserError(f"Cannot write {path}: {error.strerror}.") from error
        with file:
            if old:
                _copy_permissions(old, file.fileno())
            yield file
            file.flush()
            os.fsync(file.fileno())


def write_text(path: PathLike, text: str) -> None:
    with atomic_write(path) as file:
        file.write(text.encode("utf-8"))


def write_json(path: PathLike, value: Any) -> None:
    write_text(path, json.dumps(value, indent=1, sort_keys=True, ensure_ascii=False) + "\n")


def make_durable(path: PathLike) -> None:
    """Flushes a local file that a library wrote, and gives it the permissions of any new file."""
    with open(path, "r+b") as file:
        os.fsync(file.fileno())
    os.chmod(path, os.stat(os.path.dirname(path) or ".").st_mode & 0o666)


def sync_folder(folder: PathLike) -> None:
    """Makes the renames in `folder` survive a loss of power, where the system can."""
    if is_remote(folder):
        return
    with contextlib.suppress(OSError):
        descriptor = os.open(folder or ".", os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def cache_dir(*parts: str) -> str:
    """Returns a path in the user's cache: `$T2T_CACHE_DIR`, or `t2t` under the XDG cache."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    chosen = local_path(os.environ.get("T2T_CACHE_DIR", ""))
    return os.path.join(chosen or os.path.join(home, "t2t"), *parts)


@contextlib.contextmanager
def _reading(path: PathLike) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
        # For a bucket, the fault may be the cache's.
        where = f" ({error.filename})" * (is_remote(path) and error.filename != path)
        raise UserError(f"Cannot read {path}: {error.strerror}{where}.") from error


def _entries(folder: str, is_hidden: bool) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return []
    except PermissionError as error:
        if is_hidden:
            return []
        raise UserError(f"Cannot read the folder {folder}: {error.strerror}.") from error


def _descriptor(path: PathLike) -> int | None:
    """Returns N if `path` is /dev/fd/N or a link to it, as /dev/stdout is."""
    path = os.fspath(path)
    for _ in range(_MAX_LINK_DEPTH):
        folder, name = os.path.split(path)
        if name.isdecimal() and canonical(folder) == canonical("/dev/fd"):
            return int(name)
        if not os.path.islink(path):
            break
        path = os.path.join(folder, os.readlink(path))
    return None


def _is_same_file(first: PathLike, second: PathLike) -> bool:
    if is_remote(first) or is_remote(second):
        return canonical(first) == canonical(second)
    # A terminal is rightly both the input and the output.
    return is_file(first) and is_file(second) and os.path.samefile(first, second)


def _probe_output(path: str) -> None:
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
    folder = os.path.dirname(canonical(path))
    while not exists(folder):  # Missing folders are made.
        folder = os.path.dirname(folder)
    tempfile.TemporaryFile(dir=folder).close()


def _copy_permissions(old: os.stat_result, descriptor: int) -> None:
    for owner in (old.st_uid, -1):  # Only root may give a file away.
        with contextlib.suppress(OSError):
            os.fchown(descriptor, owner, old.st_gid)
            break
    keeps_group = os.fstat(descriptor).st_gid == old.st_gid
    with contextlib.suppress(OSError):  # Some mounts have no modes.
        os.fchmod(descriptor, old.st_mode & (0o777 if keeps_group else 0o707))


def _on_newest(url: str, use: Callable[[objects.Object], T]) -> T:
    """An object may be replaced between looking it up and fetching it."""
    found = objects.stat(url)
    while True:
        try:
            return use(found)
        except FileNotFoundError:
            if (newer := objects.stat(url)) == found:
                raise
            found = newer


def _open_object(found: objects.Object) -> IO[bytes]:
    if found.size < _BYTES_WORTH_CACHING:
        return io.BufferedReader(io.BytesIO(objects.read(found)))
    if found.size > cache.limit() / 2:
        return objects.stream(found)
    return open(_cached(found), "rb")


def _cached(found: objects.Object) -> str:
    name = os.path.basename(absolute(found.url))
    return os.path.join(cache.fetch({name: found}, cache_dir("gcs")), name)


def _copy_all(source: str, target: str) -> None:
    if not is_dir(source):
        copy(source, target)
        return
    names = [path.removeprefix(source).lstrip("/") for path in walk(source)]
    for name in sorted(names, key=_upload_order):
        copy(os.path.join(source, name), os.path.join(target, name))


def _upload_order(name: str) -> int:
    name = os.path.basename(name)
    return _UPLOADED_LAST.index(name) if name in _UPLOADED_LAST else -1
