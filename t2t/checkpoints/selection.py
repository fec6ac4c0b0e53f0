"""An old import path, until its callers have moved."""

# ruff: noqa
# mypy: ignore-errors
# fmt: off
from t2t.checkpoints.checkpoint import read_selection as read, update_selection as update
MODELS_WITHOUT_MEASURE = ("cycle_gan",)
