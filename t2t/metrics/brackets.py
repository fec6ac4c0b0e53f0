"""Labelled bracket F1, as evalb computes it with COLLINS.prm, on trees that may be ill-formed."""

import collections
import re
from collections.abc import Iterable, Sequence

from t2t.text import trees

Bracket = tuple[str, int, int]  # A category, its first word, and the word after its last.

# Those of COLLINS.prm, and the two more that IcePaHC has for punctuation.
_UNCOUNTED_TAGS = frozenset({"-NONE-", ",", ":", "``", "''", ".", ";", '"'})
_UNCOUNTED_CATEGORIES = frozenset({"TOP", ""})
_SAME_CATEGORY = {"PRT": "ADVP"}


def bracket_f1(hypotheses: Sequence[str], references: Sequence[str]) -> float:
    """From 0 to 100, over the brackets of all trees together.

    evalb leaves out a tree that is ill-formed or has the wrong number of words. Here it counts.
    """
    tokens = (token for tree in [*hypotheses, *references] for token in tree.split())
    phrases = trees.phrase_labels(tokens)
    matched = total = 0
    for pair in zip(hypotheses, references, strict=True):
        found, wanted = (_brackets(trees.events(tree, phrases)) for tree in pair)
        matched += (found & wanted).total()
        total += found.total() + wanted.total()
    return 200 * matched / max(total, 1)


def _category(label: str) -> str:
    """Drops function tags and indices: NP-SBJ-1 is an NP."""
    category = re.split("[-=]", label, maxsplit=1)[0]
    return _SAME_CATEGORY.get(category, category)


def _brackets(events: Iterable[trees.Event]) -> collections.Counter[Bracket]:
    """An unclosed phrase ends with its parent. A closing token without a phrase is ignored."""
    brackets: collections.Counter[Bracket] = collections.Counter()
    stack: list[tuple[str, int]] = []
    open_counts: collections.Counter[str] = collections.Counter()
    position = 0

    def close() -> str:
        category, start = stack.pop()
        open_counts[category] -= 1
        if start < position and category not in _UNCOUNTED_CATEGORIES:
            brackets[category, start, position] += 1
        return category

    for kind, label in events:
        name = _category(label)
        if kind == trees.TAG:
            position += label not in _UNCOUNTED_TAGS
        elif kind == trees.OPEN:
            stack.append((name, position))
            open_counts[name] += 1
        elif stack and not label:
            close()
        elif open_counts[name]:
            while close() != name:
                pass
    while stack:
        close()
    return brackets
