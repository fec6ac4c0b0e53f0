"""A bucket's objects as files. A folder is there as long as something lies in it."""

import contextlib
import dataclasses
import errno
import fnmatch
import hashlib
import io
import os
import re
from collections.abc import Callable
from typing import IO, Any

from t2t.errors import UserError
from t2t.io.gcs import client

_MODIFIED = "goog-reserved-file-mtime"  # Where Google's own tools keep a file's time.
_SHA256 = "t2t-sha256"
_BLOCK_BYTES = 1 << 22

# By the URL of a lease on a folder, a check that raises if this process has lost it.
guards: dict[str, Callable[[], None]] = {}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=guards.clear)


@dataclasses.dataclass(frozen=True)
class Object:
    url: str
    size: int
    generation: int  # Each write gives a new one.
    modified_time: float
    sha256: str | None  # Known for what t2t uploaded.


def find(url: str) -> Object | None:
    with client.request("read", url) as (bucket, name):
        blob = bucket.get_blob(name, retry=client.patience()) if name else None
    return _described(url, blob) if blob else None


def stat(url: str) -> Object:
    if found := find(url):
        return found
    code = errno.EISDIR if is_folder(url) else errno.ENOENT
    raise OSError(code, os.strerror(code), url)


def is_folder(url: str) -> bool:
    return bool(_list(url, max_results=1)[0]) or not client.split(url)[1]


def entries(url: str) -> dict[str, Object | None]:
    """Returns what lies in a folder, by name. None stands for a folder."""
    found, folders = _list(url, delimiter="/")
    return {name: one for name, one in (dict.fromkeys(folders) | found).items() if _is_path(name)}


def below(url: str) -> dict[str, Object]:
    """Returns the files in and below a folder, by their paths within it."""
    return {name: one for name, one in _list(url)[0].items() if _is_path(name)}


def glob(folder: str, parts: list[str]) -> list[str]:
    """Matches the parts of a pattern as the standard `glob` does."""
    if not parts:
        return [folder]
    part, *rest = parts
    if rest and not re.search(r"[*?[]", part):
        return glob(os.path.join(folder, part), rest)
    names = {
        name: one is None
        for name, one in entries(folder).items()
        if part.startswith(".") or not name.startswith(".")
    }
    found = glob(folder, rest) if part == "**" and rest else []
    for name in fnmatch.filter(names, part):
        path = os.path.join(folder, name)
        found += [path] * (not rest)
        if names[name] and (rest or part == "**"):
            found += glob(path, parts if part == "**" else rest)
    return found


def read(one: Object, start: int | None = None, end: int | None = None) -> bytes:
    """Reads all of that generation, or up to and including the byte `end`."""
    content = io.BytesIO()
    _download(one, content, start, end)
    return content.getvalue()


def stream(one: Object) -> IO[bytes]:
    """Opens a file that fetches only the parts that are read."""
    return io.BufferedReader(_Ranges(one), _BLOCK_BYTES)


def download(one: Object, path: str) -> None:
    with open(path, "wb") as file:
        _download(one, file)


def upload(file: IO[bytes], url: str, replacing: int | None = None) -> Object:
    """The object appears whole. `replacing` is the generation it must have had; 0 means none."""
    if replacing is None:
        _check_guards(url)
    file.seek(0)
    digest = hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
    size = file.seek(0, os.SEEK_END)
    try:
        with client.request("write", url) as (bucket, name):
            blob = bucket.blob(name)
            blob.metadata = {_SHA256: digest}
            blob.upload_from_file(
                file, True, size, if_generation_match=replacing, retry=client.patience()
            )
    except FileNotFoundError as error:
        raise _no_bucket(url) from error
    return _described(url, blob)


def copy(source: str, target: str) -> None:
    """Copies within Cloud Storage. The bytes do not pass through this machine."""
    _check_guards(target)
    with (
        client.request("read", source) as (source_bucket, source_name),
        client.request("write", target) as (bucket, name),
    ):
        original, blob, token = source_bucket.blob(source_name), bucket.blob(name), None
        while token := blob.rewrite(original, token, retry=client.patience())[0]:
            pass


def remove(url: str) -> None:
    """Removes a file or a whole folder, if it is there."""
    _check_guards(url)
    with client.request("remove", url) as (bucket, name):
        if not name:
            raise UserError(f"t2t does not remove the whole bucket {url}.")
    for inner in [*(f"{name}/{rest}" for rest in _list(url)[0]), name]:
        with contextlib.suppress(FileNotFoundError), client.request("remove", url):
            bucket.delete_blob(inner, retry=client.patience())


def remove_generation(one: Object) -> None:
    with client.request("remove", one.url) as (bucket, name):
        bucket.delete_blob(name, if_generation_match=one.generation, retry=client.patience())


def set_modified_time(url: str, seconds: float) -> None:
    with client.request("write", url) as (bucket, name):
        blob = bucket.blob(name)
        blob.metadata = {_MODIFIED: str(int(seconds))}
        blob.patch(retry=client.patience())


class _Ranges(io.RawIOBase):
    def __init__(self, one: Object) -> None:
        self._object, self._place = one, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._place = offset + (0, self._place, self._object.size)[whence]
        return self._place

    def readinto(self, buffer: Any) -> int:
        data = self._take(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        return self._take(self._object.size)

    def _take(self, count: int) -> bytes:
        end = min(self._place + count, self._object.size)
        data = read(self._object, self._place, end - 1) if self._place < end else b""
        self._place += len(data)
        return data


def _download(
    one: Object, file: IO[bytes], start: int | None = None, end: int | None = None
) -> None:
    with client.request("read", one.url) as (bucket, name):
        blob, retry = bucket.blob(name, generation=one.generation), client.patience_while(file.tell)
        blob.download_to_file(file, start=start, end=end, raw_download=True, retry=retry)


def _list(url: str, **options: Any) -> tuple[dict[str, Object], list[str]]:
    try:
        with client.request("list", url) as (bucket, name):
            prefix = name and f"{name}/"
            listing = bucket.list_blobs(prefix=prefix, retry=client.patience(), **options)
            blobs = {blob.name.removeprefix(prefix): blob for blob in listing}
    except FileNotFoundError as error:
        raise _no_bucket(url) from error
    found = {rest: _described(os.path.join(url, rest), blob) for rest, blob in blobs.items()}
    return found, [folder.removeprefix(prefix).removesuffix("/") for folder in listing.prefixes]


def _is_path(name: str) -> bool:
    """Objects may have any name: the markers of folders end in "/", and ".." would lead out."""
    return not {"", ".", ".."} & set(re.split(r"[/\\]", name))


def _described(url: str, blob: Any) -> Object:
    notes = blob.metadata or {}
    is_dated = notes.get(_MODIFIED, "").isdecimal()
    modified = float(notes[_MODIFIED]) if is_dated else blob.updated.timestamp()
    return Object(url, blob.size or 0, blob.generation, modified, notes.get(_SHA256))


def _no_bucket(url: str) -> UserError:
    return UserError(f"There is no bucket {client.SCHEME}{client.split(url)[0]}, for {url}.")


def _check_guards(url: str) -> None:
    for lease, check in list(guards.items()):
        if client.normalized(url).startswith(f"{os.path.dirname(lease)}/"):
            check()
