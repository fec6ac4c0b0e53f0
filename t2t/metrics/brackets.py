"""Labelled bracket F1, as evalb computes it with COLLINS.prm, on trees that may be ill-formed.

A tree is flat, `S NP d n /NP v /S`, or in parentheses, `(S (NP (D the) (N dog)) (V runs))`.
"""

import collections
import re
from collections.abc import Iterable, Iterator, Sequence, Set

Bracket = tuple[str, int, int]  # A category, its first word, and the word after its last.
_Event = tuple[str, str | None]
_OPEN, _WORD, _CLOSE = "open", "word", "close"

# Those of COLLINS.prm, and the two more that IcePaHC has for punctuation.
_UNCOUNTED_TAGS = frozenset({"-NONE-", ",", ":", "``", "''", ".", ";", '"'})
_UNCOUNTED_CATEGORIES = frozenset({"TOP", ""})
_SAME_CATEGORY = {"PRT": "ADVP"}
_PARENTHESIZED = re.compile(
    r"\(\s*+(?P<word>[^\s()]++)\s++[^\s()]++\s*+\)|\(\s*+(?P<open>[^\s()]*+)|\)|(?P<bare>[^\s()]++)"
)


def bracket_f1(hypotheses: Sequence[str], references: Sequence[str]) -> float:
    """From 0 to 100, over the brackets of all trees together.

    evalb leaves out a tree that is ill-formed or has the wrong number of words. Here it counts.
    """
    # Only its closing token tells a phrase's label from a word's tag.
    tokens = (token for tree in [*hypotheses, *references] for token in tree.split())
    phrases = {token[1:] for token in tokens if token.startswith("/") and token != "/"}
    matched = total = 0
    for pair in zip(hypotheses, references, strict=True):
        is_flat = not pair[1].lstrip().startswith("(")
        found, wanted = (
            _brackets(_flat_events(tree, phrases) if is_flat else _parenthesized_events(tree))
            for tree in pair
        )
        matched += (found & wanted).total()
        total += found.total() + wanted.total()
    return 200 * matched / max(total, 1)


def _flat_events(tree: str, phrases: Set[str]) -> Iterator[_Event]:
    for token in tree.split():
        if token in phrases:
            yield _OPEN, _category(token)
        elif token.startswith("/") and token != "/":
            yield _CLOSE, _category(token[1:])
        else:
            yield _WORD, token


def _parenthesized_events(tree: str) -> Iterator[_Event]:
    for match in _PARENTHESIZED.finditer(tree):
        if match.lastgroup == "open":
            yield _OPEN, _category(match["open"])
        else:
            yield (_WORD, match[match.lastgroup]) if match.lastgroup else (_CLOSE, None)


def _category(label: str) -> str:
    """Drops function tags and indices: NP-SBJ-1 is an NP."""
    category = re.split("[-=]", label, maxsplit=1)[0]
    return _SAME_CATEGORY.get(category, category)


def _brackets(events: Iterable[_Event]) -> collections.Counter[Bracket]:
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

    for kind, name in events:
        if name is None:
            if stack:
                close()
        elif kind == _WORD:
            position += name not in _UNCOUNTED_TAGS
        elif kind == _OPEN:
            stack.append((name, position))
            open_counts[name] += 1
        elif open_counts[name]:
            while close() != name:
                pass
    while stack:
        close()
    return brackets
