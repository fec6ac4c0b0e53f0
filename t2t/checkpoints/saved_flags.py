"""An old import path, until its callers have moved."""

# ruff: noqa
# mypy: ignore-errors
# fmt: off
from t2t.checkpoints.run_folder import GIN_FILE, OPERATIVE_GIN_FILE, gin_path, read_flags as read, read_original_flags as read_original
