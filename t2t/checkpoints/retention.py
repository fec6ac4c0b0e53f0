"""Removes old checkpoints."""

from t2t.checkpoints import selection
from t2t.checkpoints.checkpoint import list_checkpoints, read_best
from t2t.io import files


def remove_old(folder: str, keep_newest: int, keep_every_hours: float | None = None) -> None:
    """Keeps the newest (0 means all), each dev set's best, one per period, and the original's."""
    native = [found for found in list_checkpoints(folder) if found.is_native]
    best = read_best(folder)
    kept = [*selection.read(folder).kept_steps, *([best.step] if best else [])]
    last_milestone = -float("inf")
    for checkpoint in native[:-keep_newest] if keep_newest else []:
        written = files.modified_time(checkpoint.path)
        if keep_every_hours and written - last_milestone >= keep_every_hours * 3600:
            last_milestone = written
        elif checkpoint.step not in kept:
            files.remove(checkpoint.path)
