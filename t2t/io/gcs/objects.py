"""A bucket's objects as files. A folder exists as long as it holds an object."""

import base64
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

import google_crc32c

from t2t.errors import UserError
from t2t.io.gcs import client

_MODIFIED = "goog-reserved-file-mtime"  # Where Google's own tools keep a file's time.
_SHA256 = "t2t-sha256"
_BLOCK_BYTES = 1 << 23

# For the URL of each lease on a folder, a check that raises if this process has lost the lease.
lease_checks: dict[str, Callable[[], None]] = {}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lease_checks.clear)


@dataclasses.dataclass(frozen=True)
class Object:
    url: str
    size: int
    generation: int  # Each write gives a new one.
    modified_time: float
    sha256: str | None = None  # Known for what t2t uploaded.
    crc32c: str | None = None


def find(url: str) -> Object | None:
    return _to_object(url, _info(url))


def stat(url: str) -> Object:
    if found := _to_object(url, info := _info(url)):
        return found
    code = errno.EISDIR if info else errno.ENOENT
    raise OSError(code, os.strerror(code), url)


def kind(url: str) -> str | None:
    """Returns "file", "directory" or None."""
    return _info(url).get("type")


def entries(url: str, recursive: bool = False) -> dict[str, Object | None]:
    """Returns a folder's contents by relative path. None stands for a subfolder."""
    prefix, listing = client.normalized(url).removeprefix(client.SCHEME) + "/", []
    with contextlib.suppress(FileNotFoundError):
        if recursive:
            listing = client.call("list", url, lambda fs, path: fs.find(path, detail=True).values())
        else:
            listing = client.call("list", url, lambda fs, path: fs.ls(path, detail=True))
    named = {one["name"][len(prefix) :]: one for one in listing}
    return {
        name: _to_object(os.path.join(url, name), one)
        for name, one in named.items()
        # Objects may have any name: the markers of folders end in "/", and ".." would lead out.
        if not {"", ".", ".."} & set(re.split(r"[/\\]", name))
    }


def below(url: str) -> dict[str, Object]:
    """Returns the files in and below a folder, by relative path."""
    return {name: one for name, one in entries(url, recursive=True).items() if one}


def glob(folder: str, parts: list[str]) -> list[str]:
    """Matches a pattern's parts as Python's `glob` does. fsspec's would list the whole tree."""
    if not parts:
        return [folder]
    part, *rest = parts
    if rest and not re.search(r"[*?[]", part):
        return glob(os.path.join(folder, part), rest)
    contents = entries(folder)
    found = glob(folder, rest) if part == "**" and rest else []
    for name in fnmatch.filter(contents, part):
        if part.startswith(".") or not name.startswith("."):
            path = os.path.join(folder, name)
            found += [] if rest else [path]
            if contents[name] is None and (rest or part == "**"):
                found += glob(path, parts if part == "**" else rest)
    return found


def read(one: Object, start: int, end: int) -> bytes:
    """Returns a range of this generation's stored bytes. `cat_file` would get gzip decoded."""
    if start >= min(end, one.size):
        return b""
    headers = {"Range": f"bytes={start}-{min(end, one.size) - 1}", "Accept-Encoding": "gzip"}
    options = {"headers": headers, "generation": one.generation}
    return client.call("read", one.url, lambda fs, path: fs.call("GET", fs.url(path), **options))[1]


def stream(one: Object) -> IO[bytes]:
    """Opens a file that fetches only the parts that are read."""
    from fsspec.spec import AbstractBufferedFile

    class Stream(AbstractBufferedFile):
        def _fetch_range(self, start: int, end: int) -> bytes:
            return read(one, start, end)

    return io.BufferedReader(Stream(None, one.url, size=one.size, cache_type="none"), _BLOCK_BYTES)


def download(one: Object, file: IO[bytes]) -> None:
    """Fetches block by block, so that each block has its own retries."""
    checksum = google_crc32c.Checksum()
    for start in range(0, one.size, _BLOCK_BYTES):
        file.write(block := read(one, start, start + _BLOCK_BYTES))
        checksum.update(block)
    if one.crc32c and checksum.digest() != base64.b64decode(one.crc32c):
        raise client.Unreachable(f"Cannot read {one.url}: it arrived with a wrong checksum.")


def upload(source: str, url: str) -> None:
    """Uploads a local file. The object appears whole or not at all."""
    _check_leases(url)
    with open(source, "rb") as file:
        metadata = {_SHA256: hashlib.file_digest(file, "sha256").hexdigest()}
    client.call("write", url, lambda fs, path: fs.put_file(source, path, metadata, "md5"))


def copy(source: str, target: str) -> None:
    """Copies within Cloud Storage. The bytes do not pass through this machine."""
    _check_leases(target)
    original = client.normalized(stat(source).url)
    client.call("write", target, lambda fs, path: fs.cp_file(original, path))


def remove(url: str) -> None:
    """Removes a file or a whole folder, if it exists."""
    _check_leases(url)
    if not client.split(url)[1]:
        raise UserError(f"t2t does not remove the whole bucket {url}.")

    def remove_each(fs: Any, path: str) -> None:
        for name in fs.find(path):  # `rm` would take the path for a glob pattern.
            with contextlib.suppress(FileNotFoundError):
                fs.rm_file(name)

    client.call("remove", url, remove_each)


def set_modified_time(url: str, seconds: float) -> None:
    client.call("write", url, lambda fs, path: fs.setxattrs(path, **{_MODIFIED: str(int(seconds))}))


def _info(url: str) -> dict[str, Any]:
    bucket, name = client.split(url)
    if not name:
        client.check_bucket(bucket)
        return {"type": "directory"}
    try:
        info = client.call("read", url, lambda fs, path: fs.info(path))
    except FileNotFoundError:
        return {}
    # gcsfs takes a folder's marker for a file unless it is empty.
    return {"type": "directory"} if info["name"].endswith("/") else info


def _to_object(url: str, info: dict[str, Any]) -> Object | None:
    if info.get("type") != "file":
        return None
    metadata = info.get("metadata") or {}
    stored_time = metadata.get(_MODIFIED, "")
    modified = float(stored_time) if stored_time.isdecimal() else info["mtime"].timestamp()
    checksums = metadata.get(_SHA256), info.get("crc32c")
    return Object(url, info["size"], int(info["generation"]), modified, *checksums)


def _check_leases(url: str) -> None:
    for lease, check in list(lease_checks.items()):
        if client.normalized(url).startswith(f"{os.path.dirname(lease)}/"):
            check()
