"""Loads a subword vocabulary from a data folder, or builds and stores it."""

import itertools
import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from t2t.data_generators import corpora, sources
from t2t.data_generators.text_files import txt_line_iterator
from t2t.errors import UserError
from t2t.io import files, lines
from t2t.io.progress import track
from t2t.text.subword_encoder import SubwordTextEncoder

logger = logging.getLogger(__name__)


def get_or_generate_vocab_inner(
    data_dir: str | None,
    vocab_filename: str | None,
    vocab_size: int,
    generator: Iterable[str],
    max_subtoken_length: int | None = None,
    reserved_tokens: Sequence[str] | None = None,
) -> SubwordTextEncoder:
    """Returns the vocabulary in `data_dir`. If there is none, learns it from `generator`'s text."""
    path = os.path.join(data_dir, vocab_filename) if data_dir and vocab_filename else None
    if path and files.exists(path):
        return SubwordTextEncoder(path)
    texts = track(generator, "Counting words for the vocabulary", unit="lines")
    encoder = SubwordTextEncoder.build_from_generator(
        texts, vocab_size, max_subtoken_length, reserved_tokens
    )
    logger.info("Built a vocabulary of %s subwords.", f"{encoder.vocab_size:,}")
    if not path:
        return encoder
    encoder.store_to_file(path)
    return SubwordTextEncoder(path)


def get_or_generate_vocab(
    data_dir: str,
    tmp_dir: str,
    vocab_filename: str,
    vocab_size: int,
    sources: Iterable[Sequence[Any]],
    file_byte_budget: float = 1e6,
    max_subtoken_length: int | None = None,
) -> SubwordTextEncoder:
    texts = generate_lines_for_vocab(tmp_dir, sources, file_byte_budget)
    return get_or_generate_vocab_inner(
        data_dir, vocab_filename, vocab_size, texts, max_subtoken_length
    )


def get_or_generate_tabbed_vocab(
    data_dir: str,
    tmp_dir: str,
    source_filename: str,
    index: int,
    vocab_filename: str,
    vocab_size: int,
) -> SubwordTextEncoder:
    """Learns from what stands before (`index` 0) or after (1) the first tab of each line."""
    rows = txt_line_iterator(os.path.join(tmp_dir, source_filename))
    texts = (row.split("\t", 1)[index].strip() for row in rows if "\t" in row)
    return get_or_generate_vocab_inner(data_dir, vocab_filename, vocab_size, texts)


def get_or_generate_txt_vocab(
    data_dir: str, vocab_filename: str, vocab_size: int, filepatterns: str | Sequence[str]
) -> SubwordTextEncoder:
    def texts() -> Iterator[str]:
        for pattern in [filepatterns] if isinstance(filepatterns, str) else filepatterns:
            if not (paths := files.glob(pattern)):
                raise UserError(f"No file matches {pattern}, so no vocabulary can be built.")
            for path in paths:
                yield from txt_line_iterator(path)

    return get_or_generate_vocab_inner(data_dir, vocab_filename, vocab_size, texts())


def generate_lines_for_vocab(
    tmp_dir: str, sources: Iterable[Sequence[Any]], file_byte_budget: float = 1e6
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
    size = sum(len(pair["inputs"]) for pair in corpora.read_pairs(tmp_dir, url, names))
    stride = int(size / budget) + 1
    for pair in itertools.islice(corpora.read_pairs(tmp_dir, url, names), None, None, stride):
        yield from (pair["inputs"], pair["targets"])


def _spaced_lines(path: str, budget: float) -> Iterator[str]:
    # The stride and the budget are Tensor2Tensor's, since they decide the vocabulary.
    stride = int(lines.unpacked_size(path) / budget / 2) + 1
    for number, line in enumerate(lines.read_lines(path), start=1):
        if budget <= 0:
            return
        if number % stride == 0:
            budget -= len(line.strip())
            yield line
