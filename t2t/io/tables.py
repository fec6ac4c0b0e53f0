"""One view of CSV, TSV, workbooks, JSON Lines, TMX and WMT's XML: rows of cells."""

import dataclasses
import functools
import itertools
import re
from collections.abc import Callable, Iterator

from t2t.io import compression, json_records, sgm, tmx, workbooks
from t2t.io.delimited import DelimitedFile, Row
from t2t.io.lines import read_start

HEAD_ROWS = 10_000

_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"')
_XML_START = re.compile(r"\s*(<!--.*-->\s*)?<(\?xml|!DOCTYPE tmx|tmx|xliff)\b", re.DOTALL)
_WMT_ROOT = re.compile(r"\s*(<[?!][^>]*>\s*)*<dataset[\s>]")


@dataclasses.dataclass(frozen=True)
class Table:
    path: str
    rows: Callable[[], Iterator[Row]]
    is_by_language: bool = False  # Whether the rows' keys are language tags.
    other_sheets: dict[str, int] = dataclasses.field(default_factory=dict)  # With their row counts.

    @functools.cached_property
    def head(self) -> list[Row]:
        return list(itertools.islice(self.rows(), HEAD_ROWS))

    @functools.cached_property
    def names(self) -> list[str]:
        """The keys of JSON or the languages of TMX in the head. In CSV, a row may be a header."""
        # The fullest row gives the order, which a first one that lacks a key would turn around.
        rows = sorted(self.head, key=lambda row: -len(row.cells))
        return list(dict.fromkeys(key for row in rows for key in row.keys or ()))

    def forget_head(self) -> None:
        """Frees those rows, since a corpus may have thousands of tables."""
        vars(self).pop("head", None)

    def all_names(self) -> Iterator[str]:
        """Yields the keys of the head and then, with repeats, those of all later rows."""
        yield from self.names
        if self.names and len(self.head) == HEAD_ROWS:
            yield from (key for row in self.rows() for key in row.keys or ())


def open_table(path: str, encoding: str | None = None) -> Table:
    """Detects the format from the file's extension or else from its start."""
    extension = compression.plain_extension(path)
    try:
        start = read_start(path, encoding)
    except compression.OfficeDocumentError:
        rows, others = workbooks.read_sheet(path)
        return Table(path, rows.__iter__, other_sheets=others)
    if _WMT_ROOT.match(start):
        languages, pairs = sgm.read_test_set(path, encoding)
        rows = [Row(number, list(pair), languages) for number, pair in enumerate(pairs, start=1)]
        return Table(path, rows.__iter__, is_by_language=True)
    if extension == ".tmx" or _XML_START.match(start):
        return open_tmx(path, encoding)
    if extension in (".json", ".jsonl", ".ndjson") or _JSON_START.match(start):
        return Table(path, lambda: _json_rows(path, encoding))
    return Table(path, DelimitedFile.open(path, encoding).rows)


def open_tmx(path: str, encoding: str | None = None) -> Table:
    def rows() -> Iterator[Row]:
        for line, texts in tmx.read_units(path, encoding):
            yield Row(line, [text for _, text in texts], [language for language, _ in texts])

    return Table(path, rows, is_by_language=True)


def _json_rows(path: str, encoding: str | None) -> Iterator[Row]:
    for line, record in json_records.read_records(path, encoding):
        yield Row(line, list(record.values()), list(record))
