"""The attention view: one HTML page that needs no network."""

from t2t.visualization.attention_view import visualize
from t2t.visualization.page import AttentionPage

__all__ = ["AttentionPage", "visualize"]
