"""Exact match and F1 of answers, as SQuAD's official script defines them."""

import collections
import itertools
import re
import string
from collections.abc import Iterable, Sequence

from t2t.metrics.tokenizers import Scripts, unicode_words

EXACT_MATCH, F1 = "exact_match", "f1"

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLE = re.compile(r"\b(?:a|an|the)\b")


def choose_tokenizer(wanted: Iterable[Sequence[str]]) -> str:
    """The official script knows only white space and ASCII's punctuation."""
    return Scripts.of(itertools.chain.from_iterable(wanted)).answer_tokenizer()


def answer_scores(
    found: Sequence[str], wanted: Sequence[Sequence[str]], tokenizer: str | None = None
) -> dict[str, float]:
    """Returns percentages. A question counts its best reference, and "" if it has none."""
    split = _words if (tokenizer or choose_tokenizer(wanted)) == "squad" else unicode_words
    exact = overlap = 0.0
    for answer, references in zip(found, wanted, strict=True):
        words, choices = split(answer), list(filter(None, map(split, references))) or [[]]
        exact += words in choices
        overlap += max(_f1(words, choice) for choice in choices)
    count = max(len(found), 1)
    return {EXACT_MATCH: 100 * exact / count, F1: 100 * overlap / count}


def _words(text: str) -> list[str]:
    return _ARTICLE.sub(" ", text.lower().translate(_NO_PUNCTUATION)).split()


def _f1(found: list[str], wanted: list[str]) -> float:
    if not (found and wanted):
        return float(found == wanted)
    shared = collections.Counter(found) & collections.Counter(wanted)
    return 2 * shared.total() / (len(found) + len(wanted))
