"""Samples from some columns of a user's table. Each row becomes a sample or is counted."""

import collections
import contextlib
import functools
import logging
import re
from collections.abc import Iterator, Sequence

from t2t.data_generators.engine import session
from t2t.data_generators.engine.session import format_counts
from t2t.data_generators.own_files import table_cells, table_columns
from t2t.data_generators.own_files.table_cells import canonical
from t2t.data_generators.own_files.table_languages import Languages
from t2t.data_generators.text_files import Sample
from t2t.errors import UserError
from t2t.io.delimited import Row
from t2t.io.json_records import ListCell
from t2t.io.tables import Table, open_table

logger = logging.getLogger(__name__)

# Crawled corpora have a stray tab here and there. More than this is a fault of the whole file.
_MAX_WIDE_SHARE = 0.05
_LONGEST_KNOWN_NAME = 24
_TOTAL = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt):?", re.IGNORECASE)

Counts = collections.Counter[str]  # The rows left out, by reason.


class TableSamples:
    """Can be iterated again and again. The last feature is "targets" or "label"."""

    def __init__(self, table: Table, features: tuple[str, ...], wanted: Sequence[str] = ()) -> None:
        self._table = table
        self._features = features
        self._languages = Languages(table, wanted) if table.is_by_language else None
        if self._languages:
            self._columns = table_columns.Columns(None, self._languages.tags, 2, [0, 1])
        else:
            self._columns = table_columns.choose(table, wanted, features[-1] == "label")
        self.counted_as = table.path  # Tells apart the skipped rows of a file that is given twice.
        self._warnings: set[str] = set()
        widths = collections.Counter(len(row.cells) for row in table.head)
        self._usual_width = max(widths, key=widths.__getitem__, default=0)
        self._labels = collections.Counter[str]()  # Those in the head.
        self.label_markers: set[str] | None = None  # None unless the table has labels.
        if features[-1] == "label":
            rows = self._select(iter(table.head), Counts(), is_whole=False)
            self._labels.update(row.cells[-1] for row in rows)
            self.label_markers = table_cells.missing_label_markers(set(self._labels))

    @property
    def path(self) -> str:
        return self._table.path

    @property
    def names(self) -> list[str]:
        """The names of the chosen columns, or nothing if the table has no names."""
        return self._columns.chosen if self._columns.names else []

    def describe(self) -> str:
        first = "text" if self._features[-1] == "label" else "source"
        names = {"inputs": first, "second": "second text", "targets": "target", "label": "label"}
        roles = [names[feature] for feature in self._features]
        chosen = zip(roles, self._columns.chosen, strict=True)
        header = self._columns.header
        where = f" Its header is on line {header.line}." if header else ""
        text = " and ".join(f"the {role} from column {name}" for role, name in chosen)
        return f"Reading {text} of {self._table.path}.{where}"

    def __iter__(self) -> Iterator[Sample]:
        path = self._table.path
        paths = dict.fromkeys(self._features, path)
        skipped = Counts({f"on the sheet {k!r}": n for k, n in self._table.other_sheets.items()})
        missing, doubtful = Counts(), Counts()
        for line, cells, _ in self._select(self._table.rows(), skipped):
            if self._labels and self._is_total(cells[0], cells[-1]):
                skipped["holding a total"] += 1
                continue
            if not table_cells.MISSING.isdisjoint(cells):
                if marker := table_cells.missing_marker(cells, self.label_markers):
                    missing[marker] += 1
                    continue
                doubtful.update(table_cells.DOUBTFUL.intersection(cells))
            sample = Sample(zip(self._features, cells, strict=True))
            sample.line, sample.paths = line, paths
            yield sample
        for reason, count in skipped.items():
            session.report_skipped(self.counted_as, reason, count)
        session.report_skipped(self.counted_as, "marked as missing", missing.total())
        if missing:
            self._warn(
                f"{path} has rows marked as missing, which are skipped: {format_counts(missing)}."
                " If one of these is a real label or text, spell it another way."
            )
        if doubtful:
            self._warn(
                f"{path} has cells that are read as they stand: {format_counts(doubtful)}. "
                "If they mark missing values, empty them."
            )

    def _is_total(self, text: str, label: str) -> bool:
        """Whether a row is the sum that a spreadsheet has below a column of numbers."""
        return self._labels[label] < 2 and label[-1:].isdigit() and bool(_TOTAL.fullmatch(text))

    def _select(self, rows: Iterator[Row], skipped: Counts, is_whole: bool = True) -> Iterator[Row]:
        """Yields the rows of data, with one cell per feature."""
        if self._languages:
            return self._languages.select(rows, skipped)
        if self._table.names:
            return self._select_by_key(rows)
        return self._select_by_index(rows, skipped, is_whole)

    def _select_by_key(self, rows: Iterator[Row]) -> Iterator[Row]:
        chosen = [self._columns.names[index] for index in self._columns.indices]
        for line, cells, keys in rows:
            record = dict(zip(keys or (), cells, strict=True))
            for key in chosen:
                if isinstance(record.get(key), ListCell):
                    raise UserError(
                        f"{self._table.path}, record {line}: {key!r} is a list. Each record needs "
                        "one text or one label there, since a model gives only one."
                    )
            yield Row(line, [record.get(key, "") for key in chosen])

    def _select_by_index(
        self, rows: Iterator[Row], skipped: Counts, is_whole: bool
    ) -> Iterator[Row]:
        header, columns = self._columns.header, self._columns
        longest = max([_LONGEST_KNOWN_NAME, *map(len, columns.names)])
        usual = self._usual_width
        count = wide = first_wide = 0
        for row in rows:
            line, cells, _ = row
            if header and line <= header.line:
                skipped["above the header"] += line < header.line
                continue
            if header and max(map(len, cells)) <= longest and (later := self._later_header(row)):
                skipped["repeating the header"] += 1
                columns = later
                continue
            count += 1
            # An unquoted separator moves text into a later column, even one that is not read.
            may_be_moved = len(cells) > max(columns.width, usual) > max(columns.indices) + 1
            if any(cells[columns.width :]) or may_be_moved:
                wide, first_wide = wide + 1, first_wide or line
                continue
            yield Row(line, [cells[i] if i < len(cells) else "" for i in columns.indices])
        skipped["with too many cells"] = wide
        if wide and is_whole:
            message = (
                f"{self._table.path}, line {first_wide}, has more than {columns.width} cells, as "
                f"{wide:,} of its {count:,} rows do. Quote any text that holds the separator, "
                "and name every column in a header."
            )
            if wide > _MAX_WIDE_SHARE * count:
                raise UserError(message)
            self._warn(message)

    def _later_header(self, row: Row) -> table_columns.Columns | None:
        """Returns the columns from here on, if the row is the header of an appended file."""
        first = self._columns
        chosen = [canonical(first.names[index]) for index in first.indices]
        cells = row.cells if len(row.cells) > 1 else re.split("[\t,;|]", row.cells[0])
        names = [canonical(cell) for cell in cells]
        if cells is row.cells:
            if names == [canonical(name) for name in first.names]:
                return first
            if all(name and names.count(name) == 1 for name in chosen):
                return table_columns.Columns(row, cells, len(cells), list(map(names.index, chosen)))
        if self._features[-1] == "label":
            is_related = not set(names).isdisjoint(chosen)
            is_entry = any(map(table_cells.is_language, names))  # The word "text" in "en".
        else:
            has_roles = set(names) & table_cells.SOURCE and set(names) & table_cells.TARGET
            is_related = bool(has_roles or set(names) & set(chosen))
            is_entry = bool(set(names) & table_cells.CODES_THAT_ARE_WORDS) and self._is_glossary
        if is_related and not is_entry and table_cells.is_header(cells):
            raise UserError(
                f"{self._table.path}, line {row.line}, is another header than the first: "
                f"{', '.join(row.cells)}. Give all its parts the same columns and separator."
            )
        return None

    @functools.cached_property
    def _is_glossary(self) -> bool:
        return not table_columns.is_only_row_of_names(self._table.head[0], self._table.head)

    def _warn(self, message: str) -> None:
        if message not in self._warnings:
            logger.warning("%s", message)
        self._warnings.add(message)


def open_tables(
    train: str | None,
    dev: str | None,
    features: tuple[str, ...],
    columns: str | None,
    encoding: str | None,
) -> tuple[TableSamples | None, TableSamples | None]:
    """Opens the tables that are given. `columns` is the flag's value."""
    first = open_samples(train, features, columns, encoding) if train else None
    second = open_samples(dev, features, columns, encoding, like=first) if dev else None
    if first and second:
        second.label_markers = first.label_markers
        if not columns:
            check_same_languages(first, second)
    for samples in filter(None, [first, second]):
        logger.info("%s", samples.describe())
    return first, second


def open_samples(
    path: str,
    features: tuple[str, ...],
    columns: str | None,
    encoding: str | None,
    like: TableSamples | None = None,
) -> TableSamples:
    """The table may have the columns that are read from `like`, in another order."""
    wanted = [name.strip() for name in columns.split(",")] if columns else []
    if columns and (len(wanted) != len(features) or not all(wanted)):
        third = " For pairs of texts, it takes first,second,label." * (features[-1] == "label")
        raise UserError(
            f"--columns takes two names or numbers, such as en,de, not {columns!r}.{third}"
        )
    table, samples = open_table(path, encoding), None
    if like and like.names and all(map(str.isdecimal, wanted)):
        with contextlib.suppress(UserError):
            samples = TableSamples(table, features, like.names)
    if not (samples and samples.names):
        samples = TableSamples(table, features, wanted)
    table.forget_head()
    return samples


def check_same_languages(first: TableSamples, second: TableSamples) -> None:
    ours, theirs = (list(map(table_cells.language, one.names)) for one in (first, second))
    if ours and theirs and all(ours + theirs) and ours != theirs:
        raise UserError(
            f"{first.path} translates {' to '.join(first.names)}, but {second.path} translates "
            f"{' to '.join(second.names)}. Give their columns the same names."
        )
