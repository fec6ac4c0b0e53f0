"""As much of a corpus as a library needs to learn a vocabulary from."""

import random
from collections.abc import Iterable

# Training takes time and memory in proportion to the text, and gains little beyond this.
_SAMPLE_CHARACTERS = 10_000_000
_LINE_CHARACTERS = 1000


def sample_lines(texts: Iterable[str]) -> list[str]:
    """Returns all the text in short lines or, if it is too much, a random half, quarter, ..."""
    draw = random.Random(0).random
    lines: list[str] = []
    size, share = 0, 1.0
    for text in texts:
        for start in range(0, len(text), _LINE_CHARACTERS):
            if draw() < share:
                lines.append(text[start : start + _LINE_CHARACTERS])
                size += len(lines[-1])
            if size > _SAMPLE_CHARACTERS:
                lines = [line for line in lines if draw() < 0.5]
                size, share = sum(map(len, lines)), share / 2
    return lines
