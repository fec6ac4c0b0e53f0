"""A tokenizer that loses nothing: `decode(encode(text)) == text`.

Tokens are the runs of letters and digits, and the runs of everything else. One space between two
words is left out, since two words in a row imply it: "It's 5 °C" gives It, ', s, 5, " °", C.
"""

import collections
import functools
import itertools
import logging
import re
from collections.abc import Iterable, Iterator

import numpy as np

from t2t.errors import UserError
from t2t.io import files
from t2t.io.lines import read_lines
from t2t.text.characters import ALPHANUMERIC, WHITESPACE, regex_class
from t2t.text.token_table import tokenize_all

logger = logging.getLogger(__name__)

_ASTRAL = re.compile("[\U00010000-\U0010ffff]")


def encode(text: str) -> list[str]:
    """Splits `text` into tokens."""
    has_astral = not text.isascii() and _ASTRAL.search(text) is not None
    return _token_pattern(has_astral).findall(text)


def decode(tokens: Iterable[str]) -> str:
    """Joins tokens into the text that they came from."""
    pieces = []
    after_word = False
    for token in filter(None, tokens):
        is_word = _is_alphanumeric(token[0])
        pieces.append(" " + token if is_word and after_word else token)
        after_word = is_word
    return "".join(pieces)


def count_tokens(texts: Iterable[str]) -> collections.Counter[str]:
    """Counts the tokens of many texts, several times faster than `encode` would."""
    counts: dict[str, int] = {}
    for table in tokenize_all(texts):
        for token, count in zip(table.tokens, np.bincount(table.indices).tolist(), strict=True):
            counts[token] = counts.get(token, 0) + count
    return collections.Counter(counts)


def corpus_token_counts(
    text_filepattern: str, corpus_max_lines: int | None, split_on_newlines: bool = True
) -> collections.Counter[str]:
    """Counts the tokens in the first `corpus_max_lines` lines (0 or None: all) of some files.

    With `split_on_newlines`, each line is a text, less the white space around it. Without it,
    each file is one text, in which every line ends with a line feed.
    """
    lines = _numbered_lines(text_filepattern, corpus_max_lines)
    if split_on_newlines:
        return count_tokens(line.strip(WHITESPACE) for _, _, line in lines)
    by_file = itertools.groupby(lines, key=lambda entry: entry[0])
    return count_tokens("".join(line + "\n" for _, _, line in group) for _, group in by_file)


def vocab_token_counts(text_filepattern: str, max_lines: int | None) -> dict[str, int]:
    """Reads lines of the form `token,count`. The last count given for a token holds."""
    counts = {}
    for path, number, line in _numbered_lines(text_filepattern, max_lines):
        token, comma, count = line.strip(WHITESPACE).rpartition(",")
        if not comma:
            logger.warning("%s, line %d has no comma and is skipped: %r", path, number, line)
        elif re.fullmatch(r"[ \t]*\+?[0-9]{1,18}", count):
            counts[token] = int(count)
        else:
            raise UserError(f"{path}, line {number}: {count!r} is not a count. Write token,count.")
    if not counts:
        raise UserError(f"{text_filepattern} has no line of the form token,count.")
    return counts


def _numbered_lines(pattern: str, max_lines: int | None) -> Iterator[tuple[str, int, str]]:
    paths = files.glob(pattern)
    if not paths:
        raise UserError(f"No file matches {pattern}.")
    lines = (
        (path, number, line) for path in paths for number, line in enumerate(read_lines(path), 1)
    )
    return itertools.islice(lines, max_lines or None)


@functools.cache
def _token_pattern(with_astral: bool) -> re.Pattern[str]:
    # `re` looks the first 65,536 characters up in a bitmap, but tries later ranges one by one at
    # the end of each word. Most text can do without those.
    word = regex_class(span for span in ALPHANUMERIC if with_astral or span[0] <= 0xFFFF)
    return re.compile(f"[{word}]+|(?!(?<=.) [{word}])[^{word}]+")


@functools.cache
def _is_alphanumeric(character: str) -> bool:
    return any(first <= ord(character) <= last for first, last in ALPHANUMERIC)
