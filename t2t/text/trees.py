"""Constituency trees as a parser writes them, and as t2t prints them.

A tree is flat, `S NP d n /NP v /S`, or in parentheses, `(S (NP (D the) (N dog)) (V runs))`.
"""

import re
from collections.abc import Iterable, Iterator, Sequence, Set

OPEN, CLOSE, TAG = "(", ")", "t"  # What a token does. Closing parentheses have no label.
TAG_ID = -1  # Marks a tag in a table by id.
Event = tuple[str, str]

_UNKNOWN_LABEL = "X"  # The Penn Treebank's, for what cannot be bracketed.
_ESCAPES = str.maketrans({"(": "-LRB-", ")": "-RRB-"})
_PARENTHESIZED = re.compile(
    r"\(\s*+(?P<tag>[^\s()]++)\s++[^\s()]++\s*+\)|\(\s*+(?P<open>[^\s()]*+)|\)|(?P<bare>[^\s()]++)"
)


def phrase_labels(tokens: Iterable[str]) -> set[str]:
    """Only its closing token tells a phrase's label from a word's tag."""
    return {token[1:] for token in tokens if token.startswith("/") and token != "/"}


def flat_events(tokens: Iterable[str], phrases: Set[str]) -> Iterator[Event]:
    for token in tokens:
        if token.startswith("/") and token != "/":
            yield CLOSE, token[1:]
        else:
            yield OPEN if token in phrases else TAG, token


def events(tree: str, phrases: Set[str]) -> Iterator[Event]:
    """Reads a tree in either form, however ill-formed."""
    if not tree.lstrip().startswith("("):
        yield from flat_events(tree.split(), phrases)
        return
    for match in _PARENTHESIZED.finditer(tree):
        kind = {"open": OPEN, None: CLOSE}.get(match.lastgroup, TAG)
        yield kind, match[match.lastgroup] if match.lastgroup else ""


def with_words(tree: str, words: Sequence[str], phrases: Set[str] | None = None) -> str:
    """Returns one balanced tree in parentheses, in which each word stands once, under a tag.

    It drops surplus tags, stray closing tokens and empty phrases, and supplies what is missing.
    """
    if phrases is None:
        tokens = tree.split()
        has_small_tags = any(map(str.islower, tokens))
        phrases = phrase_labels(tokens) | {
            one for one in tokens if has_small_tags and one.isupper()
        }
    stack: list[list[str]] = [[_UNKNOWN_LABEL]]  # Each open phrase's label, and then its children.
    remaining = (word.translate(_ESCAPES) for word in words)

    def close() -> None:
        if len(phrase := stack.pop()) > 1:
            stack[-1].append(f"({' '.join(phrase)})")

    for kind, label in events(tree, phrases):
        label = label.translate(_ESCAPES)
        if kind == OPEN:
            stack.append([label or _UNKNOWN_LABEL * (len(stack) > 1)])
        elif kind == TAG:
            stack[-1] += [f"({label} {word})"] if (word := next(remaining, "")) else []
        else:
            depths = (n for n in range(len(stack) - 1, 0, -1) if label in ("", stack[n][0]))
            # The root stays open, for any words that follow it.
            for _ in range(len(stack) - max(next(depths, len(stack)), 2)):
                close()
    while len(stack) > 2:
        close()
    stack[-1] += [f"({_UNKNOWN_LABEL} {word})" for word in remaining]
    if len(stack) > 1:
        close()
    [[label, *children]] = stack
    return "".join(children) if len(children) < 2 else f"({label} {' '.join(children)})"
