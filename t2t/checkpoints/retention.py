"""An old import path, until its callers have moved."""

# ruff: noqa
# mypy: ignore-errors
# fmt: off
from t2t.checkpoints.store import remove_old
