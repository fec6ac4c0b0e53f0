"""An old import path, until its callers have moved."""

# ruff: noqa
# mypy: ignore-errors
# fmt: off
from t2t.models.common_hparams import basic_params1, basic_range1
