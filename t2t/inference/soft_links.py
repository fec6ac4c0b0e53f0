"""How each word of a translation spreads over the words of its source."""

import bisect
from collections.abc import Sequence

import numpy as np

from t2t.text.spelling import WORD

_LINKS_PER_WORD = 8


class SoftLinks:
    """Each of `blocks` has a part of the source, a part of the target, and their attention.

    That is [target words, source words]. Where it tells nothing, words link along the diagonal.
    """

    def __init__(
        self, source: str, target: str, blocks: Sequence[tuple[slice, slice, np.ndarray]]
    ) -> None:
        sources, targets = (list(WORD.finditer(one)) for one in (source, target))
        diagonal = (np.arange(len(targets)) + 0.5) * len(sources) // max(len(targets), 1)
        self._words = np.repeat(diagonal[:, None], _LINKS_PER_WORD, axis=1).astype(int)
        self._weights = np.full(self._words.shape, 1 / _LINKS_PER_WORD)
        starts = [[word.start() for word in words] for words in (sources, targets)]
        for left, right, block in blocks:
            first = bisect.bisect_left(starts[0], left.start)
            row = bisect.bisect_left(starts[1], right.start)
            block = block[: len(targets) - row, : len(sources) - first]
            given = [one[0].lower() for one in sources[first : first + block.shape[1]]]
            written = [one[0].lower() for one in targets[row : row + len(block)]]
            for number, weights in enumerate(_sharpened(block, given, written), row):
                best = np.argsort(-weights)[:_LINKS_PER_WORD]
                if total := weights[best].sum():
                    self._weights[number] = 0
                    self._weights[number, : len(best)] = weights[best] / total
                    self._words[number, : len(best)] = first + best

    def share(self, start: int, end: int) -> np.ndarray:
        """Returns the share of each target word that goes to these source words."""
        return (self._weights * ((start <= self._words) & (self._words < end))).sum(axis=1)


def _sharpened(attention: np.ndarray, sources: list[str], targets: list[str]) -> np.ndarray:
    """Discounts source words that all attend to, such as a full stop, and favours copied words."""
    is_copy = np.array(targets, object)[:, None] == np.array(sources, object)
    weights = attention * attention / np.maximum(attention.sum(axis=0), 1e-9)
    return (weights + 1e-6 * is_copy) * np.where(is_copy, 30, 1)
