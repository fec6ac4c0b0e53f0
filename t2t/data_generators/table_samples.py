"""Samples from some columns of a user's table."""

import contextlib
import logging
from collections.abc import Iterator, Sequence

from t2t.data_generators import session, table_columns
from t2t.data_generators.text_files import Sample
from t2t.errors import UserError
from t2t.io.tables import Table, open_table

logger = logging.getLogger(__name__)

# Crawled corpora have a stray tab here and there. More than this is a fault of the whole file.
_MAX_WIDE_SHARE = 0.05


class TableSamples:
    """Can be iterated again and again. The last feature is "targets" or "label"."""

    def __init__(self, table: Table, features: tuple[str, ...], wanted: Sequence[str] = ()) -> None:
        self._table = table
        self._features = features
        self._columns = table_columns.choose(table, wanted, is_labeled=features[-1] == "label")
        self._has_warned = False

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
        path, header, width = self._table.path, self._columns.header, self._columns.width
        paths = dict.fromkeys(self._features, path)
        places = list(zip(self._features, self._columns.places, strict=True))
        count = wide = first_wide = headers = 0
        for line, cells in self._table.rows():
            if header and (line <= header.line or cells == header.cells):
                headers += line > header.line
                continue
            count += 1
            if any(cells[width:]):
                wide, first_wide = wide + 1, first_wide or line
                continue
            cells = cells + [""] * (width - len(cells))
            sample = Sample(
                (name, next((cells[i] for i in tried if cells[i]), "")) for name, tried in places
            )
            sample.line, sample.paths = line, paths
            yield sample
        session.report_skipped(path, "repeating the header", headers)
        session.report_skipped(path, "with too many cells", wide)
        if wide:
            self._complain(wide, first_wide, count)

    def _complain(self, wide: int, first_line: int, count: int) -> None:
        message = (
            f"{self._table.path}, line {first_line}, has more than {self._columns.width} cells, "
            f"as {wide:,} of its {count:,} rows do. Quote any text that holds the separator."
        )
        if wide > _MAX_WIDE_SHARE * count:
            raise UserError(message)
        if not self._has_warned:
            logger.warning("%s", message)
        self._has_warned = True


def open_tables(
    train: str | None,
    dev: str | None,
    features: tuple[str, ...],
    columns: str | None,
    encoding: str | None,
) -> tuple[TableSamples | None, TableSamples | None]:
    """Opens the tables that are given. `columns` is the flag's value."""
    wanted = [name.strip() for name in columns.split(",")] if columns else []
    if columns and (len(wanted) != len(features) or not all(wanted)):
        third = " For pairs of texts, it takes first,second,label." * (features[-1] == "label")
        raise UserError(
            f"--columns takes two names or numbers, such as en,de, not {columns!r}.{third}"
        )
    first = TableSamples(open_table(train, encoding), features, wanted) if train else None
    second = None
    if dev:
        table = open_table(dev, encoding)
        if first and first.names and not wanted:  # The dev file may have them in another order.
            with contextlib.suppress(UserError):
                second = TableSamples(table, features, first.names)
        second = second or TableSamples(table, features, wanted)
    for samples in filter(None, [first, second]):
        logger.info("%s", samples.describe())
    return first, second
