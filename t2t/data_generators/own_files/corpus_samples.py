"""Reads the corpora of `parallel_text`, with the same columns in tables that go together."""

import dataclasses
import logging
from collections.abc import Iterator, Sequence

from t2t.data_generators import text_files
from t2t.data_generators.own_files import table_cells, table_samples
from t2t.data_generators.own_files.corpus_files import CorpusFiles
from t2t.data_generators.own_files.own_text import Rereadable
from t2t.data_generators.own_files.table_samples import TableSamples
from t2t.data_generators.text2text import Samples
from t2t.errors import UserError

logger = logging.getLogger(__name__)

_SIDES = ("inputs", "targets")


@dataclasses.dataclass(frozen=True)
class Corpus:
    """A training corpus, a dev set or a test set, with the values of the flags that apply to it."""

    files: CorpusFiles
    prefix: str
    columns: str | None


class Reader:
    """Open the training corpora first. Later tables follow the names of their columns."""

    def __init__(self, encoding: str | None) -> None:
        self._encoding = encoding
        self._first_tables: list[tuple[Corpus, TableSamples]] = []
        self._opened = 0

    def open(self, corpus: Corpus, is_training: bool) -> Samples:
        tables: list[TableSamples] = []
        for path in corpus.files.tables:
            if tables:
                tables.append(self._table(path, corpus, tables[0]))
                self._check_languages(corpus, tables[0], tables[-1])
            else:
                tables.append(self._first_table(path, corpus, is_training))
            logger.info("%s", tables[-1].describe())
        self._opened += 1
        key = self._opened  # A file may be in several corpora.
        for table in tables:
            table.counted_as = f"{key} {table.path}"

        def read() -> Iterator[dict[str, object]]:
            for table in tables:
                yield from text_files.without_empty_sides(table, table.counted_as)
            for source, target in corpus.files.aligned:
                samples = text_files.paired_samples(source, target, self._encoding)
                yield from text_files.without_empty_sides(samples, f"{key} {source}")

        aligned = corpus.files.aligned
        holders = (
            f"{' and '.join(aligned[0])} hold"
            if len(aligned) == 1
            else f"{corpus.files.name} holds"
        )
        return Rereadable(read, f"{holders} no pair of texts.")

    def _first_table(self, path: str, corpus: Corpus, is_training: bool) -> TableSamples:
        alike = [
            table
            for other, table in self._first_tables
            if (other.prefix, other.columns) == (corpus.prefix, corpus.columns)
        ]
        if alike and not is_training:
            # With several source languages, it may go with any of them.
            candidates = [self._table(path, corpus, like) for like in alike]
            for like, table in zip(alike, candidates, strict=True):
                if _languages(like.names) == _languages(table.names):
                    return table
            self._check_languages(corpus, alike[0], candidates[0])
            return candidates[0]
        table = self._table(path, corpus, alike[0] if alike else None)
        if is_training:
            if not (alike or corpus.columns):
                self._check_direction(table)
            self._first_tables.append((corpus, table))
        return table

    def _table(self, path: str, corpus: Corpus, like: TableSamples | None) -> TableSamples:
        return table_samples.open_samples(path, _SIDES, corpus.columns, self._encoding, like)

    def _check_languages(self, corpus: Corpus, first: TableSamples, second: TableSamples) -> None:
        if not corpus.columns:
            table_samples.check_same_languages(first, second)

    def _check_direction(self, table: TableSamples) -> None:
        """Under another prefix, it may be the opposite direction, or be back-translated text."""
        for _, other in self._first_tables:
            if table.names and _languages(table.names) == _languages(other.names)[::-1]:
                raise UserError(
                    f"{other.path} translates {' to '.join(other.names)}, and {table.path} has "
                    "those columns in the opposite order. Say which is its source, with one "
                    "--columns=SOURCE,TARGET for each corpus or one for all."
                )


def _languages(names: Sequence[str]) -> list[str]:
    return [table_cells.language(name) or table_cells.canonical(name) for name in names]
