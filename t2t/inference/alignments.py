"""Word alignments, read from the decoder's attention to the input."""

import bisect
import os
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from t2t.errors import UserError

Link = tuple[int, int]  # A word of the input and a word of the output, counted from 0.


def choose_layer(layers: Sequence[np.ndarray], number: int) -> np.ndarray:
    """`number` counts from 1. 0 is the first of the upper half; docs/decoding.md tells why."""
    if number > len(layers):
        raise UserError(f"alignment_layer is {number}, but the decoder has {len(layers)} layers.")
    return layers[number - 1 if number else len(layers) // 2]


def words_of_tokens(encoder: Any, ids: Sequence[int]) -> np.ndarray:
    """Returns [tokens, words]: 1 where a token spells a part of a word between white space.

    It compares what the first n ids decode to with the whole text, and so suits any encoder.
    """
    text = encoder.decode(list(ids))
    words = list(re.finditer(r"\S+", text))
    if getattr(encoder, "_reverse", False):  # A word list that reads from the end.
        return np.eye(len(ids), len(words))[::-1]
    starts, ends = (np.array([word.span()[side] for word in words]) for side in (0, 1))
    member = np.zeros((len(ids), len(words)))
    start = 0
    for token, row in enumerate(member):
        so_far = encoder.decode(list(ids[: token + 1]))
        end = max(start, len(os.path.commonprefix([so_far, text])))  # noqa: RUF071
        if len(so_far) > end:  # A part of a character: some of its bytes, or of its escape.
            row[np.flatnonzero(ends > end)[:1]] = 1
        else:  # A token that adds no text, such as the mark of a word's end, joins the last one.
            row[(starts < end) & (ends > min(start, end - 1))] = 1
        start = end
    return member


def link_words(weights: np.ndarray, source: np.ndarray, target: np.ndarray) -> list[Link]:
    """Links each output word to the input word on which it puts the most weight.

    `weights` is [heads, output tokens, input tokens], and may run on into EOS and padding.
    `source` and `target` are from `words_of_tokens`.
    """
    if not source.size:
        return []
    by_token = weights[:, : len(target), : len(source)].mean(axis=0)
    by_word = target.T @ by_token @ source  # [output words, input words]
    return sorted((int(best), word) for word, best in enumerate(by_word.argmax(axis=1)))


def joined(
    source: str, target: str, parts: Iterable[tuple[slice, slice, list[Link]]]
) -> list[Link]:
    """Takes the links within parts of two texts, and counts their words in the whole texts."""
    ends = [[word.end() for word in re.finditer(r"\S+", text)] for text in (source, target)]
    by_output: dict[int, int] = {}  # Without spaces, one word may run through several parts.
    for left, right, links in parts:
        first, second = bisect.bisect(ends[0], left.start), bisect.bisect(ends[1], right.start)
        for word, output in links:
            by_output.setdefault(second + output, first + word)
    return sorted((word, output) for output, word in by_output.items())


def pharaoh(links: Iterable[Link]) -> str:
    return " ".join(f"{source}-{target}" for source, target in links)
