"""Pairs recordings with their transcripts, which stand in a file beside each or in tables."""

import collections
import functools
import logging
import os
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import cast

from t2t.data_generators.engine import session
from t2t.data_generators.own_files import table_cells, table_columns
from t2t.data_generators.speech_recognition import Utterance
from t2t.errors import UserError
from t2t.io import audio, compression, files, images, tables
from t2t.io.delimited import Row
from t2t.io.lines import read_lines

logger = logging.getLogger(__name__)

_BESIDE_RECORDING = (".txt", ".lab")
_TABLES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".xlsx", ".xls", ".ods", ".txt")
# The first of these that a table has is its column of transcripts.
_TRANSCRIPT_NAMES = ("transcript", "transcription", "sentence", "text", "words", "label")
_FILE_NAMES = (
    "file_name", "filename", "file", "path", "audio", "audio_filepath", "wav_filename", "wav", "id",
)  # fmt: skip
# Other marks of a missing value are words too, as "null" is in German.
_NO_TEXT = {"NA", "NaN", *(mark for mark in table_cells.MISSING if not mark.isalpha())}
_USAGE = "Put a.txt beside a.wav, or add a table whose rows have a file's name and its transcript."

Entry = tuple[str, str, str]  # A recording, its transcript, and where that stands.


def read(source: str, columns: Sequence[str] = (), encoding: str | None = None) -> list[Utterance]:
    """`source` is a table, or a folder that holds the recordings and their transcripts."""
    if not files.exists(source):
        raise UserError(
            f"{source} does not exist. Give a folder of recordings, or a table of them."
        )
    if not files.is_dir(source):
        folder = os.path.dirname(source) or "."
        entries = list(_Listing(source, _Recordings(folder), columns, encoding).entries())
        if not entries:
            raise UserError(f"{source} names no recording that exists. Paths start from {folder}.")
        return _one_each(entries, folder)

    recordings, entries, faults = _Recordings(source), [], []
    by_stem = collections.defaultdict(list)
    for path in audio.recordings_at(source):
        for name in (path, os.path.splitext(path)[0]):  # a.wav.txt and a.txt
            by_stem[_key(name)].append(path)
    for path in images.visible_files(source):
        stem, extension = os.path.splitext(_key(path))
        if extension in _BESIDE_RECORDING and stem in by_stem:
            text = " ".join(read_lines(path, encoding))
            entries += [(recording, text, path) for recording in by_stem[stem]]
        elif compression.plain_extension(path) in _TABLES or os.path.basename(path) == "text":
            try:
                entries += list(_Listing(path, recordings, columns, encoding).entries())
            except UserError as error:  # It matters only if transcripts are missing.
                faults.append((path, error))
    utterances = _one_each(entries, source)
    known = {files.absolute(one.path) for one in utterances}
    lacking = [path for path in recordings.paths if files.absolute(path) not in known]
    if lacking and (errors := [one for path, one in faults if not _is_note(path)]):
        raise errors[0]
    if not utterances:
        raise UserError(f"No recording in {source} has a transcript. {_USAGE}")
    _report(source, "without a transcript", lacking)
    return utterances


class _Recordings:
    """Finds a recording by its path or by the end of it, with or without the extension."""

    def __init__(self, folder: str) -> None:
        self._folder = folder

    @functools.cached_property
    def paths(self) -> list[str]:
        return list(filter(audio.is_named_as_audio, images.visible_files(self._folder)))

    @functools.cached_property
    def _by_name(self) -> dict[str, list[tuple[str, str]]]:
        index = collections.defaultdict(list)
        for path in self.paths:
            for name in (_key(path), os.path.splitext(_key(path))[0]):
                index[os.path.basename(name)].append((f"/{name}", path))
        return index

    def find(self, name: str, folder: str) -> list[str]:
        """Returns the candidates. Those in or below the table's `folder` come before any others."""
        name = name.replace("\\", "/").removeprefix("./")
        if audio.is_named_as_audio(name) and files.is_file(path := os.path.join(folder, name)):
            return [path]
        ending = f"/{_key(name)}"
        alike = self._by_name.get(os.path.basename(ending), [])
        found = [path for whole, path in alike if whole.endswith(ending)]
        return [path for path in found if path.startswith(os.path.join(folder, ""))] or found


class _Listing:
    """A table, or lines of a recording's name, a space and its transcript, as Kaldi has them."""

    def __init__(
        self, path: str, recordings: _Recordings, columns: Sequence[str], encoding: str | None
    ) -> None:
        self._path, self._columns, self._encoding = path, columns, encoding
        folder = os.path.dirname(path) or "."
        self._find = functools.partial(recordings.find, folder=folder)

    def entries(self) -> Iterator[Entry]:
        """Yields nothing if the file names no recording."""
        missing = []
        for line, name, text in self._spaced_lines() or self._table_rows():
            place, found = f"{self._path}, line {line}", self._find(name)
            if len(found) > 1:
                raise UserError(
                    f"{place}: {name} could be {found[0]} or {found[1]}. Give its path."
                )
            if found:
                yield found[0], "" if text in _NO_TEXT else text, place
            else:
                missing.append(f"{name!r} in {place}")
        _report(self._path, "without a recording", missing)

    def _spaced_lines(self) -> list[tuple[int, str, str]]:
        if compression.plain_extension(self._path) not in ("", ".txt"):
            return []
        lines = list(read_lines(self._path, self._encoding))
        words = [(n, line.split(maxsplit=1)) for n, line in enumerate(lines, 1) if line.strip()]
        rows = [(n, name, "".join(text).strip()) for n, (name, *text) in words]
        is_table = any("\t" in text or text.startswith(("|", ",", ";")) for _, _, text in rows)
        return rows if not is_table and any(self._find(name) for _, name, _ in rows) else []

    def _table_rows(self) -> Iterator[tuple[int, str, str]]:
        table = tables.open_table(self._path, self._encoding)
        votes = collections.Counter(
            (audio.is_named_as_audio(cell), column)
            for row in table.head
            for column, cell in zip(row.keys or range(len(row.cells)), row.cells, strict=True)
            if self._find(cell)
        )
        if not votes:
            return
        header = None if table.names else self._header(table.head)
        layout = table_columns.Layout.of(table, header, self._columns, is_labeled=False)
        if self._columns:
            indices = list(map(layout.find, self._columns))
        else:
            # A row's number or a word may match a name too, but only without its extension.
            _, best = max(votes, key=lambda vote: (vote[0], votes[vote]))
            names = layout.names.index(best) if isinstance(best, str) else cast(int, best)
            indices = [names, self._transcript_column(layout, names)]
        for row in table.rows():
            if header and (row.line < header.line or row.cells == header.cells):
                continue
            if row.keys is None and any(row.cells[len(layout.values) :]):
                raise UserError(
                    f"{self._path}, line {row.line}: there are more cells than columns. Put a "
                    "transcript that holds the separator in quotes."
                )
            cells = dict(zip(row.keys or range(len(row.cells)), row.cells, strict=True))
            name, text = (cells.get(layout.names[i] if table.names else i, "") for i in indices)
            yield row.line, name, text

    def _header(self, rows: Iterable[Row]) -> Row | None:
        """The last row with a column's name, above the first that names a recording."""
        known = {*_TRANSCRIPT_NAMES, *_FILE_NAMES, *map(table_cells.normal, self._columns)}
        header = None
        for row in rows:
            if any(audio.is_named_as_audio(cell) or self._find(cell) for cell in row.cells):
                break
            names = [table_cells.normal(cell).replace(" ", "_") for cell in row.cells if cell]
            if len(names) > 1 and not known.isdisjoint(
                {*names, *map(table_cells.normal, row.cells)}
            ):
                header = row
        return header

    def _transcript_column(self, layout: table_columns.Layout, names: int) -> int:
        others = [index for index, cells in enumerate(layout.values) if cells and index != names]
        titles = {table_cells.last_part(layout.names[i]): i for i in others if layout.names}
        if known := [titles[title] for title in _TRANSCRIPT_NAMES if title in titles]:
            return known[0]
        # Numbers may be durations or speakers, even below a header that was not recognized.
        below_first = {i: layout.values[i][1:] or layout.values[i] for i in others}
        texts = [i for i in others if not all(map(table_cells.is_number, below_first[i]))]
        if len(texts) == 1:
            logger.info("The transcripts are column %d of %s.", texts[0] + 1, self._path)
            return texts[0]
        raise UserError(
            f"Cannot tell which columns of {self._path} are the recording and its transcript. "
            + layout.listing()
        )


def _one_each(entries: Iterable[Entry], folder: str) -> list[Utterance]:
    chosen: dict[str, Entry] = {}
    for path, text, place in entries:
        text = " ".join(unicodedata.normalize("NFC", text).split())
        _, first, first_place = chosen.setdefault(files.absolute(path), (path, text, place))
        if text != first:
            raise UserError(
                f"{path} has two transcripts: {first[:40]!r} in {first_place}, and {text[:40]!r} "
                f"in {place}. Remove one, or give the right table as --source."
            )
    return sorted(
        Utterance(path, text, os.path.relpath(path, folder)) for path, text, _ in chosen.values()
    )


def _is_note(path: str) -> bool:
    """Such a file, when it is no table, is a README or a recording's transcript."""
    return path.lower().endswith(".txt")


def _key(name: str) -> str:
    """Windows and macOS ignore case, and macOS stores accents apart from their letters."""
    return unicodedata.normalize("NFC", name).casefold()


def _report(source: str, reason: str, skipped: Sequence[str]) -> None:
    if skipped:
        logger.warning("Skipping %s %s, such as %s.", f"{len(skipped):,}", reason, skipped[0])
    session.report_skipped(source, reason, len(skipped))
