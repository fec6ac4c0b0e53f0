"""An old import path, until its callers have moved."""

# ruff: noqa
# mypy: ignore-errors
# fmt: off
from t2t.checkpoints import restore
def warm_start(experiment, model, checkpoint, with_state=False):
    return restore.warm_start(experiment, model, checkpoint.path, with_state)
