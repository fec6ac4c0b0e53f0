"""Texts that look alike to people, but not to a model."""

import math
import re
import unicodedata
from typing import Any

# Editors and web pages leave these between words. Beside digits and marks, they are meant.
_NO_BREAK_SPACE = re.compile(r"(?<=[^\W\d])\xa0(?=[^\W\d])")


def as_learned(text: str, encoder: Any) -> str:
    """Composes accents (NFC) and puts plain spaces between words, if the vocabulary agrees."""
    usual = _NO_BREAK_SPACE.sub(" ", unicodedata.normalize("NFC", text))
    if usual == text:
        return text

    def cost(form: str) -> tuple[bool, float]:
        try:
            ids = encoder.encode(form)
        except (ValueError, KeyError):
            return True, math.inf
        return encoder.decode(ids).split() != form.split(), len(ids)

    return min(usual, text, key=cost)
