"""Reads one compressed file as if it were not, whatever its name."""

import bz2
import contextlib
import gzip
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any

from t2t.errors import UserError

_MAGIC = re.compile(
    rb"(?P<gzip>\x1f\x8b)|(?P<bzip2>BZh[1-9]1AY&SY)|(?P<xz>\xfd7zXZ\0)|(?P<zip>PK\x03\x04)"
    rb"|(?P<office>\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1)"  # .xls and .doc
)
_OFFICE = (
    "is a spreadsheet or a document. Save it as plain text, or give a spreadsheet to t2t-datagen "
    "as a table."
)
_EXTENSION = re.compile(r"\.(gz|bz2|xz|zip)$")


class SeveralFilesError(UserError):
    """A zip file is an archive or an office document, and not one compressed file."""


class OfficeDocumentError(SeveralFilesError):
    """The file is a workbook, or a word processor's."""


def plain_extension(path: str) -> str:
    """Returns ".csv" for "a.CSV.gz"."""
    return os.path.splitext(_EXTENSION.sub("", path.lower()))[1]


@contextlib.contextmanager
def unpacked(stream: Any, name: str) -> Iterator[Any]:
    """Yields the content of a buffered stream: gzip, bzip2, xz, a zip of one file, or plain."""
    magic = _MAGIC.match(stream.peek(10))
    if not magic:
        yield stream
        return
    kind = str(magic.lastgroup)
    if kind == "office":
        raise OfficeDocumentError(f"{name} {_OFFICE}")
    openers: dict[str, Any] = {"gzip": gzip.open, "bzip2": bz2.open, "xz": lzma.open}
    try:
        with _only_member(stream, name) if kind == "zip" else openers[kind](stream) as content:
            yield content
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        if getattr(error, "errno", None):  # The disk failed, not the file.
            raise
        raise UserError(f"{name} is a damaged or incomplete {kind} file: {error}.") from error


def _only_member(stream: Any, name: str) -> Any:
    archive = zipfile.ZipFile(stream)
    members = [one for one in archive.namelist() if not re.search(r"/$|^__MACOSX/", one)]
    if {"[Content_Types].xml", "content.xml"} & set(members):
        raise OfficeDocumentError(f"{name} {_OFFICE}")
    if len(members) != 1:
        raise SeveralFilesError(
            f"{name} is a zip of {len(members):,} files. Unpack it, and name one."
        )
    try:
        return archive.open(members[0])
    except RuntimeError as error:  # A password, or a method that Python lacks.
        raise UserError(f"Cannot read {name}: {error}. Unpack it by hand.") from error
