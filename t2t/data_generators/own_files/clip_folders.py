"""Superseded by `io.videos.clips_at`."""

from t2t.io.videos import clips_at as find

__all__ = ["find"]
