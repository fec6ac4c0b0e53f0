"""Optimizers whose state has explicit names, so that checkpoints can store and import it."""

from t2t.training.optimizers.build import build_optimizer
from t2t.training.optimizers.optimizer import Optimizer, Variables

__all__ = ["Optimizer", "Variables", "build_optimizer"]
