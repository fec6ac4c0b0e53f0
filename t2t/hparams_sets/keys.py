"""An old import path, until its callers have moved."""

# ruff: noqa
# mypy: ignore-errors
# fmt: off
from t2t.hparams.keys import *
