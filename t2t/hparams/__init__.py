"""Hyperparameters: typed values, their `a=1,b=[2,3]` grammar, and ranges to tune."""

from t2t.hparams.grammar import merge_assignments, parse_assignments
from t2t.hparams.hparam import HParams, UnknownNameError
from t2t.hparams.ranged import Range, RangedHParams

__all__ = [
    "HParams",
    "Range",
    "RangedHParams",
    "UnknownNameError",
    "merge_assignments",
    "parse_assignments",
]
