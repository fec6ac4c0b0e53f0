"""Moved to `train_step`."""

from t2t.training.train_step import compute_gradients as summed_gradients
from t2t.training.train_step import reseed

__all__ = ["reseed", "summed_gradients"]
