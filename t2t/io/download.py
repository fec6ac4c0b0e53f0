"""Downloads that resume, retry, and never leave a wrong file under the right name."""

import contextlib
import functools
import gzip
import hashlib
import logging
import os
import re
import time
import zipfile
import zlib
from collections.abc import Iterator

from t2t.errors import UserError
from t2t.io import files
from t2t.io.progress import Progress

logger = logging.getLogger(__name__)

MAX_RETRIES = 3
BACKOFF_SECONDS = 2.0
_ALLOW_MISMATCH = "T2T_ALLOW_CHECKSUM_MISMATCH"
_HOW_TO_ALLOW = "To use such a file, add --allow_checksum_mismatch"
_SCHEMES = ("http://", "https://")
_TIMEOUT_SECONDS = 30
_BLOCK_SIZE = 1 << 16
# A failed download of at least this size is kept, hidden, for the next run to resume.
_MIN_RESUMED_BYTES = 1 << 24
_TRANSIENT_STATUSES = {408, 429, 500, 502, 503, 504}
_HTML = re.compile(rb"\s*(<\?xml[^>]*>\s*)?<(!doctype html|html|head|body)\b", re.IGNORECASE)
_PAGE_EXTENSIONS = {"", ".htm", ".html", ".xhtml", ".php"}


class _WrongContentError(Exception):
    """The server sent something other than the file."""


class _CutShortError(OSError):
    """The transfer began but did not finish."""


def is_url(location: str) -> bool:
    return location.startswith(_SCHEMES)


@contextlib.contextmanager
def allowing_checksum_mismatch() -> Iterator[None]:
    """Allows it through the environment, so that worker processes inherit the setting."""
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
        _transfer_whole(url, partial, name)
        _check_content(partial, name, sha256)
        files.rename(partial, path)
    except (OSError, _WrongContentError) as error:
        is_resumable = not isinstance(error, _WrongContentError)
        reason = getattr(error.args[0], "reason", error)  # requests wraps urllib3's error.
        raise UserError(
            f"Could not download {url}: {reason}.\nFetch the file by hand and put it at {path}"
        ) from error
    finally:
        if not is_resumable or _size(partial) < _MIN_RESUMED_BYTES:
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


def _transfer_whole(url: str, partial: str, name: str) -> None:
    """Resumes a transfer that was cut, until several attempts in a row get no further."""
    furthest, stalls = _size(partial), 0
    while True:
        try:
            return _transfer(url, partial, name)
        except _CutShortError as error:
            stalls = 0 if _size(partial) > furthest else stalls + 1
            furthest = max(furthest, _size(partial))
            if stalls > MAX_RETRIES:
                raise
            logger.info("Resuming the download, since %s.", error)
            time.sleep(BACKOFF_SECONDS * stalls)


def _transfer(url: str, partial: str, name: str) -> None:
    """Appends to `partial` if the server still has the same version, and starts anew if not."""
    import requests
    import urllib3

    version_path = partial + ".version"
    version = files.read_bytes(version_path).decode() if files.exists(version_path) else ""
    offset = _size(partial) if version else 0
    headers = {"User-Agent": "t2t", "Accept-Encoding": "identity"}
    if offset:
        headers |= {"Range": f"bytes={offset}-", "If-Range": version}
    retry = urllib3.Retry(
        MAX_RETRIES,
        backoff_factor=BACKOFF_SECONDS,
        status_forcelist=_TRANSIENT_STATUSES,
        raise_on_status=False,
        respect_retry_after_header=False,  # It could ask for a silent wait of hours.
    )
    with requests.Session() as session:
        for scheme in _SCHEMES:
            session.mount(scheme, requests.adapters.HTTPAdapter(max_retries=retry))
        with session.get(url, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS) as response:
            if response.status_code == requests.codes.range_not_satisfiable:
                files.remove(partial)
                raise _CutShortError("the server has no more of the file")
            response.raise_for_status()
            if response.status_code != requests.codes.partial_content:
                offset = 0
            elif not response.headers.get("Content-Range", "").startswith(f"bytes {offset}-"):
                raise _WrongContentError("the server sent another part than the one asked for")
            length, tag = response.raw.length_remaining, response.headers.get("ETag", "")
            # A weak ETag, which starts with W/, is not valid in If-Range.
            version = tag if tag.startswith('"') else response.headers.get("Last-Modified", "")
            with (
                open(partial, "ab" if offset else "wb") as file,
                Progress(name, length and offset + length, "bytes", initial=offset) as progress,
            ):
                files.write_text(version_path, version)
                try:
                    while block := response.raw.read1(_BLOCK_SIZE):  # `read` drops a cut block.
                        progress.advance(file.write(block))
                except urllib3.exceptions.HTTPError as error:
                    raise _CutShortError(f"it was cut short at {file.tell():,} bytes") from error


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
