"""Superseded by `io.images.images_at`."""

from t2t.io.images import visible_files as below

__all__ = ["below"]
