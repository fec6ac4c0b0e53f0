"""All access to files, on this machine or under `gs://`. Writes are atomic."""

import contextlib
import errno
import fnmatch
import glob as globbing
import hashlib
import json
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from typing import IO, Any

from t2t.errors import UserError
from t2t.io import disk
from t2t.io.gcs import cache, client, objects

PathLike = str | os.PathLike[str]

# A bucket cannot rename a folder. Readers treat one as complete once these files are in it.
_UPLOADED_LAST = ("saved_model.pb", "export.json")
_WILDCARD = re.compile(r"[*?[\\]")  # TensorFlow also takes a backslash for an escape.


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
    """Like `user_path`, for what must be on this machine, such as code."""
    if "://" in os.fspath(path):
        raise UserError(f"{path} is not a local path. Copy or mount it on this machine.")
    return user_path(path)


def absolute(path: PathLike) -> str:
    return client.normalized(str(path)) if is_remote(path) else os.path.abspath(path)


def canonical(path: PathLike) -> str:
    """Returns the same string for all spellings of a path, through links too."""
    return absolute(path) if is_remote(path) else os.path.realpath(path)


def exists(path: PathLike) -> bool:
    return bool(objects.kind(str(path))) if is_remote(path) else os.path.exists(path)


def is_file(path: PathLike) -> bool:
    """Pipes and devices do not count as files."""
    return objects.kind(str(path)) == "file" if is_remote(path) else os.path.isfile(path)


def is_dir(path: PathLike) -> bool:
    return objects.kind(str(path)) == "directory" if is_remote(path) else os.path.isdir(path)


def is_writable(folder: PathLike) -> bool:
    """A bucket is assumed to be writable, since only a write would tell."""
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
    """Returns the size of each file in `folder`, by name. For a bucket, this is one request."""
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
    return sorted(disk.walk(os.fspath(folder)))


def split_pattern(pattern: str) -> tuple[str, str]:
    """Splits off an existing folder with wildcards in its name, such as `exp [1]`, or else ""."""
    literal = pattern
    while _WILDCARD.search(literal):
        if exists(literal):
            return literal, pattern.removeprefix(literal).lstrip("/")
        literal = os.path.dirname(literal)
    return "", pattern


def glob(pattern: str, folder: str = "") -> list[str]:
    """Returns the sorted matches. `**` is any depth.

    `folder` is taken literally, and so is a leading path that exists, such as `exp [1]/`.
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
        if is_remote(path):
            return cache.open_object(str(path), cache_dir("gcs"))
        return open(path, "rb")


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
    with _reading(path):
        if not is_dir(path):
            return cache.fetch_file(str(path), cache_dir("gcs"))
        found = objects.below(str(path))
        wanted = {name: found[name] for name in fnmatch.filter(found, pattern)}
        return cache.fetch_folder(wanted, cache_dir("gcs"))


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
        client.check_bucket(client.split(str(folder))[0])  # There is nothing to create.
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
            objects.copy(str(source), str(target))
    elif is_remote(target) and is_file(source):
        with _reading(source):
            objects.upload(os.fspath(source), str(target))
    else:
        with open_binary(source) as reader, atomic_write(target) as writer:
            shutil.copyfileobj(reader, writer)


def link(source: PathLike, target: PathLike) -> bool:
    """Creates a symbolic link to `source`. Returns False where links are not supported."""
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
    """Yields a temporary local folder, which is hidden in the folder `near` if that is local."""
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
            disk.check_writable(os.fspath(path))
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
        with scratch(path) as folder:
            with open(local := os.path.join(folder, "upload"), "wb") as spool:
                yield spool
            objects.upload(local, str(path))
    elif stream := disk.open_stream(os.fspath(path)):
        with stream:
            yield stream
    else:
        with staged(canonical(path)) as staging, disk.open_replacement(staging, path) as file:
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
        where = f" ({error.filename})" if is_remote(path) and error.filename != path else ""
        raise UserError(f"Cannot read {path}: {error.strerror}{where}.") from error


def _is_same_file(first: PathLike, second: PathLike) -> bool:
    if is_remote(first) or is_remote(second):
        return canonical(first) == canonical(second)
    # A terminal is rightly both the input and the output.
    return is_file(first) and is_file(second) and os.path.samefile(first, second)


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
