"""The few shapes that batches are padded to, where each new shape takes seconds to compile.

A batch's shape depends on that batch alone, so that its results repeat exactly.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from t2t.inference.engine import Request, Search

ROWS_PER_BATCH = 256

_ROWS_PER_ACCELERATED_BATCH = 2048
_SLOTS_PER_ROW = 96  # A longer cache makes a batch of fewer rows.
# All sentences of ordinary length share one shape for their second try.
_RETRY_WIDTH, _RETRY_STEPS = 64, 192


class Shape(NamedTuple):
    rows: int  # Requests, each with its beams.
    width: int  # Of inputs, prefixes and given targets.
    steps: int = 0  # The most tokens that a search can add.


class Padding:
    def __init__(self, is_accelerated: bool) -> None:
        # An accelerator takes hardly longer for some padding, but longer to compile.
        self.rows_per_batch = _ROWS_PER_ACCELERATED_BATCH if is_accelerated else ROWS_PER_BATCH
        self._min_rows, self._min_width = (16, 64) if is_accelerated else (1, 16)

    def for_search(
        self, requests: Sequence[Request], search: Search, outgrown: Shape | None = None
    ) -> Shape:
        """Returns the shape for a first try, or for the try after `outgrown`.

        Each step attends over the whole cache, and most outputs are far below their limit. So the
        first try has room for a little more than the inputs' length. The requests may need several
        batches of the shape.
        """
        width, limit = self._width(requests), max(one.limit for one in requests)
        steps, min_rows = width + max(width // 2, 16), self._min_rows
        if outgrown:
            width, min_rows = max(width, _RETRY_WIDTH), 4 * min_rows
            steps = max(min(4 * outgrown.steps, _round_up(limit, _RETRY_STEPS, 2)), _RETRY_STEPS)
        elif not search.stop_at_eos:
            steps = _round_up(limit, 16, 2)
        slots = steps + width * any(one.prefix for one in requests)
        usual = max(self.rows_per_batch // search.beam_size, 1)
        # Only a user's batch_size gives more requests than usual.
        most = usual if len(requests) <= usual else _round_up(len(requests), 1, 2)
        most = max(most * _SLOTS_PER_ROW // max(slots, _SLOTS_PER_ROW), 1)
        return Shape(min(_round_up(len(requests), min_rows, 4), most), width, steps)

    def for_one_pass(
        self, requests: Sequence[Request], targets: Sequence[list[int]] | None = None
    ) -> Shape:
        """Returns the shape for scoring or classifying, which has room for all the requests."""
        width = self._width(requests, targets)
        min_rows = max(self._min_rows * self._min_width // width, 1)
        return Shape(_round_up(len(requests), _round_up(min_rows, 1, 2), 2), width)

    def _width(
        self, requests: Sequence[Request], targets: Sequence[list[int]] | None = None
    ) -> int:
        pairs = zip(requests, targets or [[]] * len(requests), strict=True)
        longest = max(max(len(one.inputs), len(one.prefix) + len(ids)) for one, ids in pairs)
        return _round_up(longest, self._min_width, 2)


def padded_terms(rows: Sequence[Sequence[Sequence[int]]], to_few_shapes: bool) -> np.ndarray:
    """Returns [requests, terms, length]."""
    sizes = [max(map(len, rows)), max((len(ids) for terms in rows for ids in terms), default=0)]
    sizes = [_round_up(size, 4, 4) if to_few_shapes else max(size, 1) for size in sizes]
    patterns = np.zeros((len(rows), *sizes), "int32")
    for row, terms in zip(patterns, rows, strict=True):
        for pattern, ids in zip(row, terms, strict=False):
            pattern[: len(ids)] = ids
    return patterns


def _round_up(size: int, smallest: int, factor: int) -> int:
    """Returns the first of `smallest`, `smallest * factor` and so on that is at least `size`."""
    while smallest < size:
        smallest *= factor
    return smallest
