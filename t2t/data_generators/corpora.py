"""Reads the corpora of a translation problem, each of which is a URL and the files behind it."""

import itertools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from t2t.data_generators import cleaning, sources, text_files
from t2t.data_generators.engine import session
from t2t.data_generators.own_files.table_samples import TableSamples
from t2t.errors import UserError
from t2t.io import tables
from t2t.io.lines import read_lines, unpacked_size

# [url, (source_file, target_file)], [url, ("tsv", source_column, target_column, glob_pattern)],
# [url, ("tmx", file)] or [url, ("tmx", file, source_language, target_language)]
Corpus = Sequence[Any]
Pairs = Iterable[dict[str, Any]]

KINDS = ("txt", "tsv", "tmx")

# ParaCrawl escaped much of its text twice, and its tokenizer put spaces into the escapes.
_ESCAPE = re.compile(r"&(?: ?amp;)?(?: ?(apos|quot|lt|gt);)?")
_ESCAPED = {"apos": "'", "quot": '"', "lt": "<", "gt": ">", None: "&"}


def aligned(url: str, pattern: str, *sides: str) -> Corpus:
    """Returns the row of two files, whose names are `pattern` with each side in place of `{}`."""
    return [url, tuple(map(pattern.format, sides))]


def kind(names: Sequence[Any]) -> str:
    match list(names):
        case ["tmx", _] | ["tmx", _, str(), str()]:
            return "tmx"
        case ["tsv", int(), int(), str()]:
            return "tsv"
        case [_, _]:
            return "txt"
    raise UserError(
        f"Cannot read the corpus {names!r}. Give (source_file, target_file), "
        '("tsv", source_column, target_column, pattern) or ("tmx", file).'
    )


def patterns(names: Sequence[Any]) -> list[str]:
    """Returns the names or glob patterns of a corpus's files."""
    chosen = {"txt": names, "tsv": names[3:], "tmx": names[1:2]}[kind(names)]
    return list(map(os.fspath, chosen))


def read_pairs(tmp_dir: str, url: str, names: Sequence[Any], is_cleaned: bool = False) -> Pairs:
    """Finds a corpus's files now, and returns its pairs to be read later."""
    found = [sources.locate(tmp_dir, url, pattern) for pattern in patterns(names)]
    pairs: Pairs
    if kind(names) == "tmx":
        pairs = _tmx_pairs(found[0], names[2:])
    elif kind(names) == "tsv":
        pairs = _tsv_pairs(found[0], names[1], names[2])
    else:
        pairs = text_files.paired_samples(found[0][0], found[1][0])
    pairs = text_files.without_empty_sides(pairs, str(names))
    return _cleaned(pairs, str(names)) if is_cleaned else pairs


def _tsv_pairs(paths: list[str], source: int, target: int) -> Iterator[dict[str, Any]]:
    for path in paths:
        skipped = 0
        for line in read_lines(path):
            cells = line.split("\t")
            if len(cells) > max(source, target, 1):
                yield {"inputs": cells[source].strip(), "targets": cells[target].strip()}
            else:
                skipped += 1
        session.report_skipped(path, "with too few columns", skipped)


def _tmx_pairs(paths: list[str], languages: Sequence[str]) -> Iterator[dict[str, Any]]:
    for path in paths:
        table = tables.open_tmx(path)
        if not languages and len(table.names or ()) > 2:
            raise UserError(
                f"{path} has the languages {', '.join(table.names or ())}. "
                'Name two in its row: ("tmx", file, source, target).'
            )
        for pair in TableSamples(table, ("inputs", "targets"), languages):
            yield {side: _ESCAPE.sub(lambda m: _ESCAPED[m[1]], pair[side]) for side in pair}


def _cleaned(pairs: Pairs, source: str) -> Iterator[dict[str, Any]]:
    skipped = 0
    for pair in pairs:
        kept = cleaning.cleaned(pair["inputs"], pair["targets"])
        skipped += not kept
        yield from ({"inputs": english, "targets": other} for english, other in kept)
    session.report_skipped(source, "by the cleaning filters", skipped)


def generate_lines_for_vocab(
    tmp_dir: str, sources: Iterable[Corpus], file_byte_budget: float = 1e6
) -> Iterator[str]:
    """Yields evenly spaced lines of each file, about `file_byte_budget` characters of each."""
    for url, names, *_ in sources:
        if names[0] == "tmx":
            yield from _spaced_units(tmp_dir, url, names, file_byte_budget)
            continue
        for path, columns in _text_files(tmp_dir, url, names):
            for line in _spaced_lines(path, file_byte_budget):
                if columns is None:
                    yield line.strip()
                elif len(cells := line.split("\t")) > max(columns):
                    yield from (cells[column].strip() for column in columns)


def _text_files(
    tmp_dir: str, url: str, names: Sequence[Any]
) -> list[tuple[str, Sequence[int] | None]]:
    if names[0] == "tsv":
        return [(path, names[1:3]) for path in sources.locate(tmp_dir, url, names[3])]
    return [(path, None) for name in names for path in sources.locate(tmp_dir, url, name)]


def _spaced_units(tmp_dir: str, url: str, names: Sequence[Any], budget: float) -> Iterator[str]:
    size = sum(len(pair["inputs"]) for pair in read_pairs(tmp_dir, url, names))
    stride = int(size / budget) + 1
    for pair in itertools.islice(read_pairs(tmp_dir, url, names), None, None, stride):
        yield from (pair["inputs"], pair["targets"])


def _spaced_lines(path: str, budget: float) -> Iterator[str]:
    # The stride and the budget are Tensor2Tensor's, since they decide the vocabulary.
    stride = int(unpacked_size(path) / budget / 2) + 1
    for number, line in enumerate(read_lines(path), start=1):
        if budget <= 0:
            return
        if number % stride == 0:
            budget -= len(line.strip())
            yield line
