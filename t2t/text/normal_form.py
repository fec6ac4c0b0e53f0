"""Superseded by `text_encoder.normalize_for`."""

from t2t.text.text_encoder import normalize_for as as_learned

__all__ = ["as_learned"]
