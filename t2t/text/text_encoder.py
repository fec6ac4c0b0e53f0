"""Reserved ids, and what all encoders between text and ids have in common."""

import logging
import math
import random
import re
import unicodedata
from collections.abc import Container, Iterable
from typing import Any

from t2t.errors import UserError
from t2t.io import files
from t2t.io.lines import read_lines
from t2t.text.characters import WHITESPACE

logger = logging.getLogger(__name__)

PAD = "<pad>"
EOS = "<EOS>"
PAD_ID = 0
EOS_ID = 1
RESERVED_TOKENS = [PAD, EOS]
NUM_RESERVED_TOKENS = len(RESERVED_TOKENS)

_WORD = re.compile(f"[^{WHITESPACE}]+")
# Editors and web pages leave these between words. Others are meant, as in "5 km" or "Dr. No".
_NO_BREAK_SPACE = re.compile(r"(?<=[^\W\d]|[,;:!?])\xa0(?=[^\W\d])")
# Learning a vocabulary takes time and memory in proportion to the text, and gains little from more.
_SAMPLE_CHARACTERS = 10_000_000
_LINE_CHARACTERS = 1000


def strip_ids(ids: Iterable[int], ids_to_strip: Container[int]) -> list[int]:
    """Returns `ids` without the run of `ids_to_strip` at their end."""
    kept = list(ids)
    end = len(kept)
    while end and kept[end - 1] in ids_to_strip:
        end -= 1
    return kept[:end]


def as_text(value: str | bytes) -> str:
    """Reads bytes as UTF-8, leaving out what is not valid, and passes text through."""
    return value.decode("utf-8", "ignore") if isinstance(value, bytes) else value


def split_words(text: str | bytes) -> list[str]:
    return _WORD.findall(as_text(text))


def placeholder(id_: int) -> str:
    """What an id decodes to when the vocabulary has no entry for it."""
    return f"ID_{int(id_)}"


def reserved_name(id_: int) -> str:
    return RESERVED_TOKENS[id_] if id_ < NUM_RESERVED_TOKENS else placeholder(id_)


class TextEncoder:
    """The base of encoders. By itself it reads and writes integers: "3 0" is the ids [5, 2]."""

    def __init__(self, num_reserved_ids: int = NUM_RESERVED_TOKENS) -> None:
        self._num_reserved_ids = num_reserved_ids

    @property
    def num_reserved_ids(self) -> int:
        return self._num_reserved_ids

    @property
    def vocab_size(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} does not define vocab_size.")

    def encode(self, s: str) -> list[int]:
        """Returns the ids of a text, without an EOS."""
        words = split_words(s)
        for word in words:
            if not re.fullmatch("[+-]?[0-9]{1,18}", word):
                raise UserError(f"Expected integers with spaces between them, but got {word!r}.")
        return [int(word) + self._num_reserved_ids for word in words]

    def encode_batch(self, texts: Iterable[str]) -> list[list[int]]:
        return [self.encode(text) for text in texts]

    def decode(self, ids: Iterable[int], strip_extraneous: bool = False) -> str:
        """Returns the text of any ids. `strip_extraneous` drops reserved ids from their end."""
        return " ".join(self.decode_list(self._strip(ids) if strip_extraneous else ids))

    def decode_list(self, ids: Iterable[int]) -> list[Any]:
        """Returns what each id stands for, by itself."""
        reserved = self._num_reserved_ids
        return [reserved_name(i) if 0 <= i < reserved else str(i - reserved) for i in map(int, ids)]

    def _strip(self, ids: Iterable[int]) -> list[int]:
        return strip_ids(map(int, ids), range(self._num_reserved_ids or 0))


def normalize_for(text: str, encoder: Any) -> str:
    """Composes accents (NFC) and puts plain spaces between words, if that encodes no worse."""
    normalized = _NO_BREAK_SPACE.sub(" ", unicodedata.normalize("NFC", text))
    if normalized == text:
        return text

    def cost(form: str) -> tuple[bool, float]:
        try:
            ids = encoder.encode(form)
        except (ValueError, KeyError):
            return True, math.inf
        return encoder.decode(ids).split() != form.split(), len(ids)

    return min(normalized, text, key=cost)


def read_vocabulary(path: files.PathLike) -> list[str]:
    """Returns one entry per id. As in Tensor2Tensor, empty lines count and CRs are dropped."""
    entries = [line.replace("\r", "") for line in read_lines(path, "utf-8")]
    if not any(entries):
        raise UserError(f"The vocabulary {path} is empty.")
    if blank := [number for number, entry in enumerate(entries, 1) if not entry.strip(" \t")]:
        logger.warning(
            "%s has %d blank lines, from line %d on. Each takes an id, as in Tensor2Tensor. Remove "
            "them, unless data or a model already depends on them.",
            *(path, len(blank), blank[0]),
        )
    return entries


def read_tokens(path: files.PathLike) -> list[str]:
    return [entry.strip(WHITESPACE) for entry in read_vocabulary(path)]


def write_vocabulary(path: files.PathLike, entries: Iterable[str]) -> None:
    files.write_text(path, "".join(entry + "\n" for entry in entries))


def sample_lines(texts: Iterable[str]) -> list[str]:
    """Returns short lines to learn a vocabulary from: all of the text, or a random sample."""
    draw = random.Random(0).random
    lines: list[str] = []
    size, share = 0, 1.0
    for text in texts:
        for start in range(0, len(text), _LINE_CHARACTERS):
            if draw() < share:
                lines.append(text[start : start + _LINE_CHARACTERS])
                size += len(lines[-1])
            if size > _SAMPLE_CHARACTERS:
                lines = [line for line in lines if draw() < 0.5]
                size, share = sum(map(len, lines)), share / 2
    return lines
