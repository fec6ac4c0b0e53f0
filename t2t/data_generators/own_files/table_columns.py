"""Finds a table's header, and which of its columns a problem reads."""

import collections
import dataclasses
import itertools
import logging
from collections.abc import Callable, Sequence

from t2t.data_generators.own_files import table_cells
from t2t.data_generators.own_files.table_cells import canonical, could_be_name, last_part, normal
from t2t.errors import UserError, did_you_mean
from t2t.io.delimited import Row
from t2t.io.json_records import ListCell
from t2t.io.tables import Table

logger = logging.getLogger(__name__)

_ROWS_BEFORE_HEADER = 10
_LISTED_COLUMNS = 12
_WORDS_IN_A_CAPTION = 3


@dataclasses.dataclass(frozen=True)
class Columns:
    header: Row | None
    names: list[str]  # Empty if the table has none.
    width: int
    indices: list[int]  # One per feature.

    @property
    def chosen(self) -> list[str]:
        """The features' columns, as --columns would give them."""
        return [(self.names and self.names[index]) or str(index + 1) for index in self.indices]


def choose(table: Table, wanted: Sequence[str], is_labeled: bool) -> Columns:
    """Returns the columns of a source and a target, or of one or two texts and a label.

    `wanted` holds their names or their numbers, or nothing to have them detected.
    """
    header = None if table.names else _find_header(table, wanted, is_labeled)
    layout = Layout.of(table, header, wanted, is_labeled)
    # The content shows which column has the labels, so without a header names can be ignored.
    is_plain = is_labeled and len(wanted) == 2
    if wanted and (layout.names or not is_plain or any(map(str.isdecimal, wanted))):
        indices = [layout.find(one) for one in wanted]
    else:
        indices = layout.guess()
    if len(set(indices)) < len(indices):
        raise UserError(f"--columns names one column of {table.path} twice. {layout.listing()}")
    if not layout.names and not wanted:
        _warn_of_possible_header(table.path, indices, table.head)
    return Columns(header, layout.names, len(layout.values), indices)


def _find_header(table: Table, wanted: Sequence[str], is_labeled: bool) -> Row | None:
    rows = [row for row in table.head[: _ROWS_BEFORE_HEADER + 1] if _filled(row) > 1]
    names = {normal(one) for one in wanted if not one.isdecimal()}
    for row in rows if names else []:
        if names <= set(map(normal, row.cells)):
            return row
    for number, row in enumerate(rows):
        if table_cells.is_header(row.cells) and _follows_no_data(row, rows[:number], table.head):
            return row
    if not rows:
        return None
    first = rows[0]
    has_names = all(could_be_name(cell) for cell in first.cells if cell)
    if has_names and names & set(map(normal, first.cells)):
        return first
    return first if is_labeled and _has_no_label(first, table.head, has_names) else None


def _filled(row: Row) -> int:
    return sum(map(bool, row.cells))


def _follows_no_data(header: Row, above: list[Row], head: list[Row]) -> bool:
    """Whether the rows above are a title or details such as "Exported: | May 3"."""
    full = [row for row in above if _filled(row) >= _filled(header)]
    if not full or (len(full) == 1 and header.line > full[0].line + 1):
        return True
    captions = (next(filter(None, row.cells)) for row in full)
    return is_only_row_of_names(header, head) and all(
        len(caption.split()) <= _WORDS_IN_A_CAPTION and caption[-1] not in ".!?。"
        for caption in captions
    )


def is_only_row_of_names(row: Row, head: list[Row]) -> bool:
    later = [one for one in head if one.line > row.line][:100]
    alike = sum(all(could_be_name(cell) for cell in one.cells if cell) for one in later)
    return 2 * alike < len(later)


def _has_no_label(first: Row, head: list[Row], has_names: bool) -> bool:
    """Whether a row stands out above a column of labels.

    A word above numbers is a header. Above other labels it may be a rare class, so those must all
    recur, and the row must look like names.
    """
    below = [row.cells for row in head if row.line > first.line and row.cells != first.cells]
    if not has_names and all(len(cells) != len(first.cells) for cells in below[:10]):
        return False  # An unquoted separator has moved text into the labels' column.
    for index, cell in enumerate(first.cells):
        labels = (label for cells in below for label in cells[index : index + 1])
        counts = collections.Counter(filter(None, labels))
        for marker in table_cells.MISSING:
            del counts[marker]
        if counts and cell not in {*counts, *table_cells.MISSING} and any(map(str.isalpha, cell)):
            recur = min(counts.values()) > 1 or normal(cell) in table_cells.LABEL
            are_classes = recur and len(counts) < counts.total()
            if all(map(table_cells.is_number, counts)) or (has_names and are_classes):
                return True
    return False


def _warn_of_possible_header(path: str, indices: list[int], head: list[Row]) -> None:
    first = next((row for row in head if len(row.cells) > max(indices)), head[0])
    cells = [cell for index in indices for cell in first.cells[index : index + 1]]
    if all(map(could_be_name, cells)) and is_only_row_of_names(first, head):
        logger.warning(
            "Reading line %d of %s as data. If it is a header, give --columns=%s",
            *(first.line, path, ",".join(cells)),
        )


@dataclasses.dataclass(frozen=True)
class Layout:
    table: Table
    names: list[str]
    values: list[list[str]]  # Each column's cells in the table's head, without the empty ones.
    is_labeled: bool

    @classmethod
    def of(
        cls, table: Table, header: Row | None, wanted: Sequence[str], is_labeled: bool
    ) -> "Layout":
        body = [row for row in table.head if not header or row.line > header.line]
        if not any(row.cells for row in body):
            raise UserError(f"{table.path} has no rows of data.")
        by_key = collections.defaultdict[str | int, list[str]](list)
        for row in body:
            columns: Sequence[str | int] = row.keys or range(len(row.cells))
            for key, cell in zip(columns, row.cells, strict=True):
                by_key[key] += [cell] * bool(cell)
        if table.names:
            names = list(table.names)
            for name in itertools.filterfalse(str.isdecimal, wanted):  # A key may first occur late.
                name_forms = {normal(name), canonical(name)}
                keys = (k for k in table.all_names() if name_forms & {last_part(k), canonical(k)})
                names += [key for key in [next(keys, None)] if key and key not in names]
            return cls(table, names, [by_key[name] for name in names], is_labeled)
        names = header.cells if header else []
        widths = collections.Counter(len(row.cells) for row in body if len(row.cells) > 1)
        width = len(names) or max(widths, key=widths.__getitem__, default=1)
        return cls(table, names, [by_key[index] for index in range(width)], is_labeled)

    def find(self, wanted: str) -> int:
        if wanted.isdecimal() and len(wanted) < 9 and 1 <= int(wanted) <= len(self.values):
            return int(wanted) - 1
        name_forms: list[Callable[[str], str]] = [str, normal, last_part, canonical]
        for to_form in name_forms:
            name = normal(wanted) if to_form is last_part else to_form(wanted)
            if len(indices := self._named({name}, to_form)) == 1:
                return indices[0]
            if indices:
                raise self.error(wanted, "several columns")
        raise self.error(wanted, "no column")

    def error(self, wanted: str, found: str) -> UserError:
        hint = did_you_mean(wanted, self.names) * (found == "no column")
        return UserError(f"{self.table.path} has {found} {wanted!r}.{hint} {self.listing()}")

    def guess(self) -> list[int]:
        roles = (
            (table_cells.TEXT, table_cells.LABEL)
            if self.is_labeled
            else (table_cells.SOURCE, table_cells.TARGET)
        )
        for to_form in (last_part, table_cells.role):
            by_role = [self._named(names, to_form) for names in roles]
            if all(len(indices) == 1 for indices in by_role):
                return [indices[0] for indices in by_role]
        indices = self._candidates()
        if len(indices) != 2:
            what = "the text and the label" if self.is_labeled else "the source and the target"
            raise UserError(
                f"Cannot tell which columns of {self.table.path} are {what}. {self.listing()}"
            )
        if self.is_labeled:  # Labels recur, and are shorter.
            indices.sort(key=lambda i: -sum(map(len, set(self.values[i]))))
        elif self.table.names and not self.table.is_by_language:
            first, second = (self.names[index] for index in indices)
            logger.warning(
                "The keys of %s do not tell which is the source, so %s is, as it comes first. "
                "For the other direction, give --columns=%s,%s",
                *(self.table.path, first, second, first),
            )
        return indices

    def listing(self) -> str:
        shown = (
            f"\n  {i + 1}: {self.names[i] + ', ' if self.names and self.names[i] else ''}"
            + ("a list" if self._is_list(i) else f"such as {cells[0][:40]!r}" if cells else "empty")
            for i, cells in enumerate(self.values[:_LISTED_COLUMNS])
        )
        more = "\n  ..." * (len(self.values) > _LISTED_COLUMNS)
        how = "by name or by number" if self.names else "by number, as it has no header"
        how += " (or a pair of texts and its label with A,B,C)" * (
            self.is_labeled and len(self.values) > 2
        )
        return f"Choose two with --columns=A,B, {how}:{''.join(shown)}{more}"

    def _candidates(self) -> list[int]:
        """The columns that hold something other than the rows' numbers."""
        indices = [i for i, cells in enumerate(self.values) if cells]
        # A list that may have been meant as a text or as labels stays, so that it is reported.
        if not self.is_labeled:
            indices = [i for i in indices if not self._is_list(i) or self._has_known_name(i)]
        if not self.names or (len(indices) == 2 and not self.is_labeled):
            return indices
        indices = [i for i in indices if last_part(self.names[i]) not in table_cells.ROW_NUMBER]
        languages = [i for i in indices if table_cells.is_language(last_part(self.names[i]))]
        return languages if len(languages) == 2 and not self.is_labeled else indices

    def _is_list(self, index: int) -> bool:
        return any(isinstance(cell, ListCell) for cell in self.values[index][:1])

    def _has_known_name(self, index: int) -> bool:
        name = last_part(self.names[index])
        roles = table_cells.SOURCE | table_cells.TARGET
        return table_cells.is_language(name) or not roles.isdisjoint({name, name[:-1]})

    def _named(self, names: set[str] | frozenset[str], to_form: Callable[[str], str]) -> list[int]:
        return [i for i, name in enumerate(self.names) if to_form(name) in names]
