"""Puts a segment's markup into its translation, by the alignment of their words.

A pair of tags gets the span that keeps the most attention on its own side of them, as in Zenkel et
al. (2021).
"""

import bisect
import re

import numpy as np

from t2t.inference.segments import Content, Mark, Segment
from t2t.inference.soft_links import SoftLinks
from t2t.text.spelling import LETTER, WORD

# A word belongs inside a pair of tags if over this share of its attention goes to their words.
_INSIDE_SHARE = 0.5

Span = tuple[int, int]  # Of words: the first, and the one after the last.


class Placement:
    """`output` holds the stand-ins `present` once each, and `links` align it with the segment."""

    def __init__(self, segment: Segment, output: str, present: set[str], links: SoftLinks) -> None:
        self._segment, self._output, self._links = segment, output, links
        self._placed = {segment.stand_ins[name] for name in present}
        self._sources, self._words = (list(WORD.finditer(one)) for one in (segment.bare, output))
        self._source_ends = [word.end() for word in self._sources]
        self._source_starts = [word.start() for word in self._sources]

    def text(self) -> str:
        whole = 0, len(self._words)
        return self._filled(self._segment.content, (0, len(self._sources)), whole, True).strip()

    def _filled(self, content: Content, source: Span, room: Span, is_whole: bool = False) -> str:
        """Returns the words in `room`, which translate those in `source`, with the marks."""
        marks = [one for one in content if isinstance(one, Mark) and one not in self._placed]
        spans = self._spans([one for one in marks if one.closing], source, room)
        enclosed = list(spans.values())
        for mark in (one for one in marks if one not in spans):
            gap = self._gap(mark, source, room)
            gap = next((start for start, end in enclosed if start < gap < end), gap)
            spans[mark] = gap, gap
        # Tags that lack their partners keep their order, since a later line may hold the partners.
        lone = [one for one in marks if not (one.closing or one.is_word)]
        spans |= zip(lone, sorted(spans[one] for one in lone), strict=True)

        first, last = (0, len(self._output)) if is_whole else self._characters(room)
        text, at = "", first
        for mark in sorted(marks, key=spans.__getitem__):
            start, end = self._characters(spans[mark], self._clings_to_left(mark, spans[mark]))
            start, end = (min(max(one, at), last) for one in (start, end))
            text += self._segment.written(self._output[at:start])
            inner = (
                self._filled(mark.children, self._source_span(mark), spans[mark])
                if mark.closing
                else ""
            )
            whole = mark.text + inner + mark.closing
            if mark.is_spaced:
                whole = " " * bool(text and not re.match(r"[\s(\[„“«]", text[-1])) + whole
                whole += " " * bool(re.match(LETTER, self._output[end:last]))
            text, at = text + whole, end
        return text + self._segment.written(self._output[at:last])

    def _spans(self, pairs: list[Mark], source: Span, room: Span) -> dict[Mark, Span]:
        """The surest pair chooses first. One that finds no free word is left out."""
        gains = {pair: self._gains(self._source_span(pair), source, room) for pair in pairs}
        is_free, spans = np.ones(room[1] - room[0], bool), {}
        for pair in sorted(pairs, key=lambda one: -gains[one].max(initial=0)):
            if is_free.any():
                start, end = _best_span(np.where(is_free, gains[pair], -len(is_free) - 1))
                is_free[start:end] = False
                spans[pair] = room[0] + start, room[0] + end
        return spans

    def _gains(self, inside: Span, source: Span, room: Span) -> np.ndarray:
        """Returns, for each word in `room`, how much it belongs between the tags."""
        if inside == source:
            return np.ones(room[1] - room[0])
        return self._links.share(*inside)[slice(*room)] - _INSIDE_SHARE

    def _gap(self, mark: Mark, source: Span, room: Span) -> int:
        """Returns the word before which a mark without words goes."""
        following = self._source_span(mark)[0]
        if following <= source[0] or room[0] == room[1]:
            return room[0]
        if following >= source[1]:
            return room[1]
        # It parts the translations of the words before it from those of the words after it.
        later = self._links.share(following, source[1])[slice(*room)] - 0.5
        return room[0] + int(np.argmin(np.cumsum([0, *later])))

    def _source_span(self, mark: Mark) -> Span:
        start, end = self._segment.spans[mark]
        first = bisect.bisect(self._source_ends, start)
        return first, max(bisect.bisect_left(self._source_starts, end), first)

    def _clings_to_left(self, mark: Mark, span: Span) -> bool:
        """Whether a mark in a gap goes before the space there."""
        if mark.is_spaced:
            return span[0] == len(self._words) or not re.match(LETTER, self._words[span[0]][0])
        start = self._segment.spans[mark][0]
        return bool(self._segment.bare[start - 1 : start].strip())

    def _characters(self, span: Span, clings_to_left: bool = False) -> tuple[int, int]:
        start, end = span
        if start < end:
            return self._words[start].start(), self._words[end - 1].end()
        if start < len(self._words) and not clings_to_left:
            return (self._words[start].start(),) * 2
        return (self._words[start - 1].end() if start else 0,) * 2


def _best_span(gains: np.ndarray) -> Span:
    """Returns the span of at least one word with the highest sum."""
    totals = np.cumsum([0, *gains])
    end = 1 + int(np.argmax(totals[1:] - np.minimum.accumulate(totals[:-1])))
    return int(np.argmin(totals[:end])), end
