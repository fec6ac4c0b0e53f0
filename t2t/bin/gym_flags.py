"""Superseded by `data_flags.GYM_FLAGS`."""

from t2t.bin.data_flags import GYM_FLAGS as FLAGS

__all__ = ["FLAGS"]
