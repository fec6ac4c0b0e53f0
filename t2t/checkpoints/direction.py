"""Tells data from the same data with its sides swapped, which a shared vocabulary does not."""

import collections
import itertools

from t2t.data_generators import inspection
from t2t.data_generators.problem import Problem

_SIDES = ("inputs", "targets")
_EXAMPLES, _MOST_IDS, _RATIO = 1000, 20, 10

TypicalIds = dict[str, list[int]]


def typical_ids(problem: Problem, data_dir: str) -> TypicalIds:
    """Returns, for each side, its commonest ids among those that the other side seldom has."""
    counts = {side: collections.Counter[int]() for side in _SIDES}
    for example in itertools.islice(
        inspection.stored_examples(problem, data_dir, "train"), _EXAMPLES
    ):
        for side in _SIDES:
            counts[side].update(example.get(side) or [])
    typical = {}
    for side, other in (_SIDES, _SIDES[::-1]):
        ids = [i for i, n in counts[side].most_common() if n > _RATIO * (counts[other][i] + 0.5)]
        typical[side] = ids[:_MOST_IDS]
    return typical


def is_swapped(before: TypicalIds, after: TypicalIds) -> bool:
    def shared(sides: tuple[str, ...]) -> int:
        return sum(len({*before[a]} & {*after[b]}) for a, b in zip(_SIDES, sides, strict=True))

    fewest = min(sum(map(len, ids.values())) for ids in (before, after))
    return shared(_SIDES[::-1]) > max(2 * shared(_SIDES), fewest / 4)
