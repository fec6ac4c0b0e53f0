"""Web crawls: WARC files, which hold HTTP responses, and WET files, which hold their text."""

import collections
import gzip
import io
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NoReturn

from t2t.errors import UserError
from t2t.io import files
from t2t.io.pages import MAX_PAGE_BYTES, Page, has_text

_WET_TYPE = "text/plain; charset=utf-8"
_PAGE_RECORDS = ("response", "resource", "conversion")


def read_pages(
    path: files.PathLike,
    is_wanted: Callable[[str], object] | None = None,
    skipped: collections.Counter[str] | None = None,
) -> Iterator[Page]:
    """Yields the HTML and plain-text pages whose URLs are wanted, cut at `MAX_PAGE_BYTES`.

    `skipped` counts the wanted responses that hold no such page, by reason. The file may be
    gzipped, whole or record by record.
    """
    for record in _records(path):
        url = record.rec_headers.get_header("WARC-Target-URI")
        if not url or record.rec_type not in _PAGE_RECORDS or (is_wanted and not is_wanted(url)):
            continue
        if not (reason := _why_no_page(record)):
            yield Page(url, _content_type(record), record.content_stream().read(MAX_PAGE_BYTES))
        elif skipped is not None:
            skipped[reason] += 1


def write_pages(pages: Iterable[Page], path: files.PathLike) -> None:
    from warcio.warcwriter import WARCWriter

    with files.atomic_write(path) as file:
        writer = WARCWriter(file, gzip=True)
        for url, content_type, content in pages:
            record = writer.create_warc_record(
                url, "resource", io.BytesIO(content), len(content), content_type or "text/html"
            )
            writer.write_record(record)


def _why_no_page(record: Any) -> str | None:
    if record.rec_type == "response":
        headers = record.http_headers
        if not headers or headers.get_statuscode() != "200":
            return "have a status other than 200"
        if headers.get_header("Content-Encoding", "").lower() in ("br", "zstd"):
            return "are compressed with Brotli or Zstandard"
    content_type = _content_type(record)
    return None if content_type is not None and has_text(content_type) else "are not HTML or text"


def _content_type(record: Any) -> Any:
    if record.rec_type == "response":
        return record.http_headers.get_header("Content-Type", "")
    is_wet = (record.rec_type, record.content_type) == ("conversion", "text/plain")
    return _WET_TYPE if is_wet else record.content_type


def _records(path: files.PathLike) -> Iterator[Any]:
    from warcio.archiveiterator import WARCIterator
    from warcio.exceptions import ArchiveLoadFailed

    with files.open_binary(path) as file:
        stream = _Unpacked(file, path)
        records = WARCIterator(stream)
        while True:
            try:
                record = next(records, None)
            except (ArchiveLoadFailed, AttributeError):  # The latter for a response without a URL.
                stream.refuse("a record has no valid header")
            if record is None:
                return
            if record.rec_headers.get_header("Content-Length") is None:
                stream.refuse("a record has no Content-Length")
            yield record
            records.read_to_end()
            if record.raw_stream.limit > 0 or records.err_count:
                stream.refuse("a record does not have the length that its header gives")


class _Unpacked:
    """Takes gzip off first, since warcio passes over damage and takes a cut file for its end."""

    def __init__(self, file: Any, path: files.PathLike) -> None:
        is_packed = file.peek(2).startswith(b"\x1f\x8b")
        self._stream = gzip.GzipFile(fileobj=file) if is_packed else file
        self._path = path
        if not file.peek(1):
            self.refuse("it is empty")

    def read(self, size: int = -1) -> bytes:
        try:
            return self._stream.read(size)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            self.refuse(str(error))

    def refuse(self, reason: str) -> NoReturn:
        raise UserError(f"{self._path} is damaged, cut short, or no WARC or WET file: {reason}.")
