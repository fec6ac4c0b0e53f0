"""Moved to `batches`."""

from t2t.pipeline.batches import DataPosition

__all__ = ["DataPosition"]
