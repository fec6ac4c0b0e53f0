"""Downloads that resume, retry, and never leave a wrong file under the right name."""

import contextlib
import functools
import gzip
import hashlib
import http.client
import logging
import os
import re
import time
import urllib.error
import urllib.request
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any

from t2t.errors import UserError
from t2t.io import files
from t2t.io.progress import Progress

logger = logging.getLogger(__name__)

SECONDS_BEFORE_RETRIES = (1.0, 3.0, 9.0)
_ALLOW_MISMATCH = "T2T_ALLOW_CHECKSUM_MISMATCH"
_HOW_TO_ALLOW = "To use such a file, add --allow_checksum_mismatch"
_TIMEOUT_SECONDS = 30
_BLOCK_SIZE = 1 << 16
# A failed download of at least this size is kept, hidden, for the next run to resume.
_BYTES_WORTH_RESUMING = 1 << 24
_PASSING_STATUSES = {408, 416, 429, 500, 502, 503, 504}
_HTML = re.compile(rb"\s*(<\?xml[^>]*>\s*)?<(!doctype html|html|head|body)\b", re.IGNORECASE)
_PAGE_EXTENSIONS = {"", ".htm", ".html", ".xhtml", ".php"}


class _WrongContentError(Exception):
    """The server sent something other than the file."""


def is_url(location: str) -> bool:
    return location.startswith(("http://", "https://"))


@contextlib.contextmanager
def allowing_checksum_mismatch() -> Iterator[None]:
    """Sets the environment variable for a while, which worker processes inherit."""
    before = os.environ.get(_ALLOW_MISMATCH, "")
    os.environ[_ALLOW_MISMATCH] = "1"
    try:
        yield
    finally:
        os.environ[_ALLOW_MISMATCH] = before


def fetch(url: str, path: str, sha256: str | None = None) -> str:
    """Returns `path`, after downloading `url` to it unless a file is there already.

    Either file must match `sha256`, unless `T2T_ALLOW_CHECKSUM_MISMATCH` is 1.
    """
    if os.environ.get(_ALLOW_MISMATCH) == "1":
        sha256 = None
    if files.exists(path):
        if sha256:
            _verify(path, url, sha256, (files.size(path), files.modified_time(path)))
        return path
    folder, name = os.path.split(path)
    files.make_dirs(folder)
    if files.is_remote(folder):  # A file in a bucket cannot grow.
        folder = files.cache_dir("downloads", hashlib.sha256(folder.encode()).hexdigest()[:12])
        files.make_dirs(folder)
    partial = os.path.join(folder, f".{name}.download")
    logger.info("Downloading %s to %s", url, path)
    is_resumable = True
    try:
        _transfer_with_retries(url, partial, name)
        _check_content(partial, name, sha256)
        files.rename(partial, path)
    except (OSError, http.client.HTTPException, _WrongContentError) as error:
        is_resumable = not isinstance(error, _WrongContentError)
        reason = error.reason if type(error) is urllib.error.URLError else error
        raise UserError(
            f"Could not download {url}: {reason}.\nFetch the file by hand and put it at {path}"
        ) from error
    finally:
        if not is_resumable or _size(partial) < _BYTES_WORTH_RESUMING:
            files.remove(partial)
            files.remove(partial + ".version")
    return path


@functools.cache  # An archive of gigabytes is asked for once per member.
def _verify(path: str, url: str, sha256: str, stamp: tuple[int, float]) -> None:
    if (found := files.sha256(path)) != sha256:
        raise UserError(
            f"{path} is not the file from {url}: its SHA-256 checksum is {found}, not {sha256}.\n"
            f"Delete it to download it again. {_HOW_TO_ALLOW}."
        )


def _size(path: str) -> int:
    return files.size(path) if files.exists(path) else 0


def _transfer_with_retries(url: str, partial: str, name: str) -> None:
    """Only failures in a row count: an attempt that gets further than any before renews them."""
    waits, furthest = iter(SECONDS_BEFORE_RETRIES), _size(partial)
    while True:
        try:
            return _transfer(url, partial, name)
        except (OSError, http.client.HTTPException) as error:
            if _size(partial) > furthest:
                waits, furthest = iter(SECONDS_BEFORE_RETRIES), _size(partial)
            status = error.code if isinstance(error, urllib.error.HTTPError) else None
            if status == http.HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                files.remove(partial)
            is_final = isinstance(error, PermissionError) or (
                status is not None and status not in _PASSING_STATUSES
            )
            if is_final or (wait := next(waits, None)) is None:
                raise
            logger.info("The download failed (%s). Trying again in %g s.", error, wait)
            time.sleep(wait)


def _transfer(url: str, partial: str, name: str) -> None:
    """Appends to `partial` if the server still has the same version, and starts anew if not."""
    version_path = partial + ".version"
    version = files.read_bytes(version_path).decode() if files.exists(version_path) else ""
    offset = _size(partial) if version else 0
    headers = {"User-Agent": "t2t"}
    if offset:
        headers |= {"Range": f"bytes={offset}-", "If-Range": version}
    request = urllib.request.Request(url, headers=headers)
    with urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS) as response:
        if response.status != http.HTTPStatus.PARTIAL_CONTENT:
            offset = 0
        elif not response.headers.get("Content-Range", "").startswith(f"bytes {offset}-"):
            raise _WrongContentError("the server sent another part than the one asked for")
        total = None if response.length is None else offset + response.length
        with open(partial, "ab" if offset else "wb") as file:
            files.write_text(version_path, _version(response))
            with Progress(name, total, "bytes", initial=offset) as progress:
                while block := response.read1(_BLOCK_SIZE):  # `read` drops a cut block.
                    file.write(block)
                    progress.advance(len(block))
                if total is not None and file.tell() < total:
                    raise ConnectionError(f"it was cut short at {file.tell():,} of {total:,} bytes")


def _version(response: Any) -> str:
    tag = response.headers.get("ETag", "")
    return tag if tag.startswith('"') else response.headers.get("Last-Modified", "")


def _check_content(partial: str, name: str, sha256: str | None) -> None:
    extension = os.path.splitext(name)[1].lower()
    with open(partial, "rb") as file:
        head = file.read(1024)
    if not head:
        raise _WrongContentError("the server sent nothing")
    if extension not in _PAGE_EXTENSIONS and _HTML.match(head):
        raise _WrongContentError("the server sent a web page in place of the file")
    if sha256:
        if (found := files.sha256(partial)) != sha256:
            raise _WrongContentError(
                f"its SHA-256 checksum is {found}, not {sha256}. {_HOW_TO_ALLOW}"
            )
    elif extension == ".zip" and not zipfile.is_zipfile(partial):
        raise _WrongContentError("what arrived is not a whole zip file")
    elif extension in (".gz", ".tgz"):
        try:
            with gzip.open(partial) as unpacked:
                while unpacked.read(1 << 20):
                    pass
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise _WrongContentError("what arrived is not a whole gzip file") from error
