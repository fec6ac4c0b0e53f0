"""Makes a language model's samples of Wikipedia's text: joins, mixes and blanks them."""

import collections
import itertools
import math
import random
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from t2t.data_generators import text_files
from t2t.data_generators.engine import session
from t2t.data_generators.problem import DatasetSplit
from t2t.io import mediawiki

T = TypeVar("T")

# In each period of articles, the second is for development and the third for testing. The period
# grows, so that a small dump has held-out articles and a whole Wikipedia not too many.
_FIRST_PERIOD, _LATER_PERIOD = 20, 2000
_HELD_OUT_POSITIONS = {1: DatasetSplit.EVAL, 2: DatasetSplit.TEST}


def concat_generator(
    filename: str, up_threshold: int, low_threshold: int = 10
) -> Iterator[dict[str, str]]:
    """Joins a file's lines into texts whose number of characters lies between the thresholds.

    The file's last text is left out, as in Tensor2Tensor, whose dev and test sets these are.
    """
    skipped = 0
    texts = _joined(text_files.txt_line_iterator(filename), up_threshold)
    for text, following in itertools.pairwise(itertools.chain(texts, [None])):
        if text and following is not None and low_threshold < len(text) < up_threshold:
            yield {"targets": text}
        elif text:
            skipped += 1
    session.report_skipped(filename, "too long, too short or last in a file", skipped)


def dump_generator(paths: Sequence[str], split: str, up_threshold: int) -> Iterator[dict[str, str]]:
    """Yields all the prose of a split's articles, in texts that never span two of them."""
    articles = itertools.chain.from_iterable(map(mediawiki.articles, paths))
    for index, article in enumerate(articles):
        position = index % (_FIRST_PERIOD if index < _LATER_PERIOD else _LATER_PERIOD)
        if _HELD_OUT_POSITIONS.get(position, DatasetSplit.TRAIN) == split:
            for text in _joined(_lines(article, up_threshold - 1), up_threshold):
                yield {"targets": text}


def mix_generators(generator_list: Iterable[Iterable[T]]) -> Iterator[T]:
    """Takes one item of each in turn, until all have ended."""
    waiting = collections.deque(map(iter, generator_list))
    while waiting:
        generator = waiting.popleft()
        for item in itertools.islice(generator, 1):
            yield item
            waiting.append(generator)


def random_deinterleave(text: str, separator_symbol: str = "X") -> tuple[str, str]:
    """Cuts a text at random spaces, and gives the runs of words to two texts in turn.

    Each has the symbol where the other has a run: "a b c" may give "a X c" and "X b X". The draws
    from the global generator are Tensor2Tensor's, so a seed gives the same blanks.
    """
    words = text.strip().split(" ")
    if len(words) < 2:
        return text, ""
    draws = int(math.exp(random.uniform(0, math.log(len(words)))))
    cuts = {random.randint(1, len(words) - 1) for _ in range(draws)}
    runs = itertools.pairwise([0, *sorted(cuts), len(words)])
    sides: tuple[list[str], list[str]] = ([], [])
    for turn, (start, stop) in enumerate(runs, start=random.randint(0, 1)):
        sides[turn % 2].append(separator_symbol)
        sides[1 - turn % 2].extend(words[start:stop])
    return " ".join(sides[0]), " ".join(sides[1])


def _joined(lines: Iterable[str], limit: int) -> Iterator[str]:
    """Joins lines with spaces while the text stays under `limit`. A longer line stands alone."""
    text = ""
    for line in lines:
        if text and len(text) + 1 + len(line) >= limit:
            yield text
            text = ""
        text = f"{text} {line}" if text else line
    if text:
        yield text


def _lines(article: mediawiki.Article, max_length: int) -> Iterator[str]:
    sections = [section for section in mediawiki.sections(article.wikitext) if section.text]
    lines = (line for one in sections for line in [one.title, *one.text.split("\n")] if line)
    for line in itertools.chain([article.title] if sections else [], lines):
        if len(line) <= max_length:
            yield line
        else:
            yield from textwrap.wrap(line, max_length, break_on_hyphens=False)
