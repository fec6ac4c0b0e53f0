"""Finds the pairs that are repeated, untranslated, misaligned or in another language."""

import array
import collections
import functools
import math
import os
import random
import statistics
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import regex

# What the summary and the manifest call each kind. A pair counts as the first that applies.
DUPLICATE = "duplicates"
COPY = "untranslated copies"
WRONG_LANGUAGE = "in the wrong language"
LENGTH_RATIO = "with an absurd length ratio"
KINDS = (DUPLICATE, COPY, WRONG_LANGUAGE, LENGTH_RATIO)

Pair = tuple[str, str]

SAMPLE_SIZE = 500
_MIN_SAMPLE = 20  # Fewer pairs say too little about a corpus's languages and lengths.

_MAX_RATIO, _MAX_DEVIATIONS = 2.5, 5
_SLACK_BYTES = 12  # Added to both lengths, since short lines differ freely.

_MIN_LETTER_BYTES = 20
_MAX_ODDS = 100  # How much likelier than the usual language another may be.
_MIN_USUAL_SHARE = 2 / 3
_MAX_KNOWN_WORDS, _KNOWN_SHARE = 50_000, 1 / 3
_SCREENED_WORDS, _IDENTIFIED_CHARACTERS = 16, 300
_NO_LANGUAGE = "zxx"

_HASHES_IN_MEMORY = 2**22

# Addresses, paths, identifiers, markup and placeholders belong to no language.
_CODE = regex.compile(r"<[^<>]*>|(?<![!-~])[!-~]*?(?:[@_\\{%]|//|\w\.[a-z]{2})[!-~]*", regex.ASCII)
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
# Where words are not spaced, two characters count as one.
_WORD = regex.compile(rf"[{_UNSPACED}]{{1,2}}|[[\p{{L}}\p{{M}}]--[{_UNSPACED}]]+", regex.V1)


class Profile:
    """What is usual in a corpus, learned from a random sample of its pairs."""

    def __init__(self, sample: Sequence[Pair]) -> None:
        pairs = [pair for pair in sample if not _is_same_text(*pair)]
        self._source = _Language(pairs)
        self._target = _Language([pair[::-1] for pair in pairs])
        self.languages = self._source.code, self._target.code
        # Between texts of one language, as in correcting them, a copy is often the right answer.
        self._translates = not self._source.code or self._source.code != self._target.code
        self._scale, self._limit = 1.0, math.log(2 * _MAX_RATIO)
        if len(pairs) >= _MIN_SAMPLE:
            self._scale = statistics.median(_size(target) / _size(one) for one, target in pairs)
            deviation = 1.4826 * statistics.median(self._imbalance(*pair) for pair in pairs)
            self._limit = max(math.log(_MAX_RATIO), _MAX_DEVIATIONS * deviation)

    def fault(self, source: str, target: str) -> str | None:
        if self._translates and _is_same_text(source, target):
            return COPY if _is_sentence(source) else None
        if self._source.is_foreign(source, target) or self._target.is_foreign(target, source):
            return WRONG_LANGUAGE
        return LENGTH_RATIO if self._imbalance(source, target) > self._limit else None

    def _imbalance(self, source: str, target: str) -> float:
        """The log of the ratio of the lengths, once the usual ratio is taken out."""
        root = math.sqrt(self._scale)
        expected, found = _size(source) * root, _size(target) / root
        return abs(math.log((found + _SLACK_BYTES) / (expected + _SLACK_BYTES)))


class _Language:
    """The usual language of the first texts of `pairs`. `code` is None if they have none.

    The identifier takes 100 microseconds per line. So it sees only the lines that begin with few
    known words, and the words of the lines that it confirms become known.
    """

    def __init__(self, pairs: Sequence[Pair]) -> None:
        self.code: str | None = None
        self._known: set[str] = set()
        unspaced = sum(bool(regex.search(f"[{_UNSPACED}]", text)) for text, _ in pairs)
        self._is_spaced = 2 * unspaced <= len(pairs)
        texts = [own for pair in pairs if (own := _own_text(*pair))]
        if len(texts) < _MIN_SAMPLE:
            return
        found = [_identifier().classify(text)[0] for text in texts]
        usual = collections.Counter(found).most_common(1)[0][0]
        others = (text for text, code in zip(texts, found, strict=True) if code != usual)
        foreign = sum(_is_unlikely(text, usual) for text in others)
        if usual != _NO_LANGUAGE and foreign <= (1 - _MIN_USUAL_SHARE) * len(texts):
            self.code = usual
            for text, code in zip(texts, found, strict=True):
                if code == usual:
                    self._learn(text)

    def is_foreign(self, text: str, other_side: str) -> bool:
        if not self.code:
            return False
        words = (text.split(None, _SCREENED_WORDS) if self._is_spaced else text)[:_SCREENED_WORDS]
        if len(self._known.intersection(words)) > _KNOWN_SHARE * len(words):
            return False
        if _size(text) <= _MIN_LETTER_BYTES or not (own := _own_text(text, other_side)):
            return False
        if _identifier().classify(own)[0] != self.code:
            return _is_unlikely(own, self.code)
        self._learn(own)
        return False

    def _learn(self, text: str) -> None:
        if len(self._known) < _MAX_KNOWN_WORDS:
            words = text.split() if self._is_spaced else (c for c in text if not c.isascii())
            self._known.update(word for word in words if any(map(str.isalpha, word)))


class Duplicates:
    """Finds repeated keys among many. Their hashes wait in a file, so that memory stays flat."""

    def __init__(self, folder: str) -> None:
        self._path = os.path.join(folder, "hashes")
        self._waiting = array.array("q")

    def add(self, key: object) -> None:
        self._waiting.append(hash(key))
        if len(self._waiting) == _HASHES_IN_MEMORY:
            self._flush()

    def positions(self) -> Iterator[np.ndarray]:
        """Yields, in no order, the positions of the keys that equal an earlier one."""
        self._flush()
        starts = range(0, os.path.getsize(self._path) // 8, _HASHES_IN_MEMORY)
        for part in range(len(starts)):
            seen = np.zeros(0, np.int64)
            for start in starts:
                hashes = np.fromfile(self._path, np.int64, _HASHES_IN_MEMORY, offset=8 * start)
                own = np.flatnonzero(hashes % len(starts) == part)
                known = len(seen)
                seen, firsts = np.unique(np.append(seen, hashes[own]), return_index=True)
                yield start + np.delete(own, firsts[firsts >= known] - known)

    def _flush(self) -> None:
        with open(self._path, "ab") as file:
            self._waiting.tofile(file)
        del self._waiting[:]


def random_sample(pairs: Iterable[Pair]) -> tuple[list[Pair], int]:
    """Returns a uniform sample, since files are often sorted, and the number of all pairs."""
    draw = random.Random(0).random
    sample: list[Pair] = []
    count = 0
    for count, pair in enumerate(pairs, start=1):
        if count <= SAMPLE_SIZE:
            sample.append(pair)
        elif (slot := int(draw() * count)) < SAMPLE_SIZE:
            sample[slot] = pair
    return sample, count


def _size(text: str) -> int:
    """In UTF-8, a Chinese character has the weight of three letters, so names count in scale."""
    return len(text.encode("utf-8", "replace"))


def _is_same_text(source: str, target: str) -> bool:
    """Case, spacing and punctuation after the first few characters make no difference."""
    if source[:4].lower() != target[:4].lower():
        return False
    return _WORD.findall(source.casefold()) == _WORD.findall(target.casefold())


def _is_sentence(text: str) -> bool:
    """A name, a number, an address or a word or two may well be the same in both languages."""
    words = _WORD.findall(_CODE.sub(" ", text[:_IDENTIFIED_CHARACTERS]))
    common = sum(not word[0].isupper() for word in words)
    return 2 * common > len(words) >= 3 or (len(words) >= 6 and common >= 2)


def _own_text(text: str, other_side: str) -> str:
    """Leaves out what both sides share, such as names. Returns "" if too little is left."""
    shared = set(_WORD.findall(other_side.casefold()))
    text = _CODE.sub(" ", text[:_IDENTIFIED_CHARACTERS])
    text = _WORD.sub(lambda word: "" if word[0].casefold() in shared else word[0], text)
    return text if _size("".join(filter(str.isalpha, text))) >= _MIN_LETTER_BYTES else ""


def _is_unlikely(text: str, code: str) -> bool:
    probabilities = dict(_identifier().rank(text))
    del probabilities[_NO_LANGUAGE]
    return max(probabilities.values()) > _MAX_ODDS * probabilities.get(code, 1)


@functools.cache
def _identifier() -> Any:
    from py3langid import langid

    return langid.LanguageIdentifier.from_model_file(langid.MODEL_FILE, norm_probs=True)
