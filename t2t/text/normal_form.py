"""Accents may be stored with their letters or apart. Both look alike, but not to a model."""

import math
import unicodedata
from typing import Any


def as_learned(text: str, encoder: Any) -> str:
    """Returns the text in Unicode's form NFC, unless the vocabulary knows it better as it is."""
    composed = unicodedata.normalize("NFC", text)
    if composed == text:
        return text

    def cost(form: str) -> tuple[bool, float]:
        try:
            ids = encoder.encode(form)
        except (ValueError, KeyError):
            return True, math.inf
        return encoder.decode(ids).split() != form.split(), len(ids)

    return min(composed, text, key=cost)
