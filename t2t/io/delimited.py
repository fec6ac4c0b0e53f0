"""CSV and TSV as programs and people write them. The dialect is found from the content.

The csv module parses them. `csv.Sniffer` and CleverCSV do not choose the dialect, since both
misread tables of sentences silently: they split at the text's commas, and strip its quotes. Of 225
test tables, `csv.Sniffer` misread 23, CleverCSV 12, and this module none.
"""

import collections
import csv
import dataclasses
import functools
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self

from t2t.errors import UserError
from t2t.io.lines import read_lines

_SEPARATORS = "\t,;|"
_SAMPLE_LINES = 1000
_FEW_LINES = 5
# Punctuation has a space after it, or stands in a number such as 1,000.
_NO_PUNCTUATION = r"(?=\S)(?!(?<=\d.)\d{3}\b)"
_MAX_CELL_CHARACTERS = 1 << 24
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t]*', re.IGNORECASE)  # Excel's convention.
# The csv module ends a row at a CR. A lone surrogate, which no valid text holds, replaces it.
_HIDDEN_CR = "\udcfe"


class Row(NamedTuple):
    line: int  # Where it starts, from 1.
    cells: list[str]
    keys: list[str] | None = None  # JSON and TMX name each row's cells anew.


@dataclasses.dataclass(frozen=True)
class DelimitedFile:
    path: str
    encoding: str | None = None
    separator: str = ","
    is_quoted: bool = True
    cr_ends_rows: bool = False

    @classmethod
    def open(cls, path: str, encoding: str | None = None) -> Self:
        csv.field_size_limit(max(csv.field_size_limit(), _MAX_CELL_CHARACTERS))
        sample = list(itertools.islice(read_lines(path, encoding), _SAMPLE_LINES))
        # Excel on a Mac ends rows with CR, and breaks the lines within a cell with LF.
        cr_ends_rows = 2 * sum(line.count("\r") for line in sample) > len(sample)
        file = cls(path, encoding, cr_ends_rows=cr_ends_rows)
        file = dataclasses.replace(file, separator=file._find_separator())
        return dataclasses.replace(file, is_quoted=file.separator != "\t" or file._is_quoted_tsv())

    def rows(self) -> Iterator[Row]:
        """Yields the rows that are not blank, with stripped cells."""
        for line, cells, _ in self._parse(self._lines()):
            stripped = [cell.replace(_HIDDEN_CR, "\r").strip() for cell in cells]
            if any(stripped):
                yield Row(line, stripped)

    def _lines(self) -> Iterator[str]:
        return ("" if _SEPARATOR_LINE.fullmatch(line) else line for line in self._all_lines())

    def _all_lines(self) -> Iterator[str]:
        for text in read_lines(self.path, self.encoding):
            for line in text.split("\r") if self.cr_ends_rows else [text.replace("\r", _HIDDEN_CR)]:
                yield line.removeprefix("\ufeff")  # Files that were joined keep their marks.

    def _parse(
        self, lines: Iterable[str], strict: bool = True
    ) -> Iterator[tuple[int, list[str], str]]:
        """Yields each row's first line, its cells, and its text as it is written."""
        if not self.is_quoted:
            yield from ((n, line.split(self.separator), line) for n, line in enumerate(lines, 1))
            return
        lines, consumed = itertools.tee(lines)
        ended = (line + "\n" for line in lines)
        reader = csv.reader(ended, delimiter=self.separator, strict=strict, skipinitialspace=True)
        start, plain_row = 1, ""
        try:
            for cells in reader:
                text = "\n".join(itertools.islice(consumed, reader.line_num + 1 - start))
                if strict and "\n" in text and self._swallows_rows(text, cells, plain_row):
                    raise csv.Error(f"lines {start} to {reader.line_num} look like separate rows")
                if len(cells) > 1 and '"' not in text and "".join(cells):
                    plain_row = min(plain_row or text, text, key=lambda t: t.count(self.separator))
                yield start, cells, text
                start = reader.line_num + 1
        except csv.Error as error:
            raise _QuotingError(
                f"{self.path}, line {start}: cannot tell where a quoted cell ends ({error}). In "
                'CSV, quotes enclose a whole cell, and a quote within it is doubled: "a ""b"" c".'
            ) from error

    def _swallows_rows(self, text: str, cells: list[str], plain_row: str) -> bool:
        """Whether a row of several lines is really rows between two stray quotes.

        `plain_row` is an earlier row without quotes, if there is one.
        """
        quoted = [_quoted(cell) for cell in cells]
        has_doubled_quotes = any('"' in c and q in text for c, q in zip(cells, quoted, strict=True))
        if has_doubled_quotes or (len(cells) > 1 and text == self.separator.join(quoted)):
            return False  # A program wrote it.
        separator = re.escape(self.separator)
        if self.separator != "\t" and (not plain_row or re.search(rf"{separator}\S", plain_row)):
            separator += _NO_PUNCTUATION
        wanted = max(1, min(len(cells) - 1, plain_row.count(self.separator) or len(cells)))
        lines = [line for line in text.split("\n") if line.strip()]
        rows = sum(len(re.findall(separator, line)) >= wanted for line in lines)
        if rows < 2 or 2 * rows <= len(lines):
            return False
        return (rows == len(lines) > _FEW_LINES) or not self._has_separators_in_text

    @functools.cached_property
    def _has_separators_in_text(self) -> bool:
        """Whether cells of one line hold separators with no space after, as in much Chinese."""
        pattern = re.compile(re.escape(self.separator) + _NO_PUNCTUATION)
        rows = self._parse(self._lines(), strict=False)
        return any("\n" not in text and any(map(pattern.search, cells)) for _, cells, text in rows)

    def _find_separator(self) -> str:
        sample = list(itertools.islice(self._all_lines(), _SAMPLE_LINES))
        if sample and (named := _SEPARATOR_LINE.fullmatch(sample[0])) and named[1] in _SEPARATORS:
            return named[1]
        if not any(line.strip() for line in sample):
            raise UserError(f"{self.path} is empty.")
        scores = {
            separator: max(
                dataclasses.replace(self, separator=separator, is_quoted=quoted)._regularity(sample)
                for quoted in {True, separator != "\t"}
            )
            for separator in _SEPARATORS
        }
        best = max(scores.values())
        if not best:
            raise UserError(f"{self.path} has no columns, with tabs, commas or semicolons between.")
        # Where several fit: text holds no tabs, and has a space after its punctuation.
        ranks = {
            one: (one == "\t", sum(one in line.replace(one + " ", "") for line in sample), score)
            for one, score in scores.items()
            if score >= 0.9 * best
        }
        first, *equals = [one for one, rank in ranks.items() if rank == max(ranks.values())]
        if equals:
            raise UserError(
                f"In {self.path}, either {first!r} or {equals[0]!r} could separate the columns. "
                f"Say which in a first line, such as: sep={equals[0]}"
            )
        return first

    def _regularity(self, sample: list[str]) -> float:
        """The share of rows with the most common number of cells, if most rows have several."""
        rows = [
            cells for _, cells, _ in self._parse(sample, strict=False) if "".join(cells).strip()
        ]
        widths = collections.Counter(len(cells) for cells in rows if len(cells) > 1)
        return max(widths.values()) / len(rows) if 2 * widths.total() >= len(rows) > 0 else 0.0

    def _is_quoted_tsv(self) -> bool:
        """Whether quotes enclose cells, as spreadsheets write them, or are text, as in corpora.

        A program quotes each cell that holds a quote, and others only if it quotes all text or
        the cell holds a separator or a line break.
        """
        has_needed = has_needless = has_bare_text = False
        try:
            for _, cells, text in self._parse(self._lines()):
                if '"' not in text:
                    has_bare_text = has_bare_text or any(map(str.isalpha, text))
                    continue
                for cell in cells:
                    if _quoted(cell) not in text:
                        if '"' in cell:
                            return False
                        has_bare_text = has_bare_text or any(map(str.isalpha, cell))
                    elif re.search('["\t\n]', cell):
                        has_needed = True
                    elif not re.search("[,;]", cell):
                        has_needless = True
        except _QuotingError:
            return False
        return has_needed or not (has_needless and has_bare_text)


def _quoted(cell: str) -> str:
    return '"' + cell.replace('"', '""') + '"'


class _QuotingError(UserError):
    """Quotes do not pair up as CSV has it."""
