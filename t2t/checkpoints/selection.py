"""How a run's best checkpoint was chosen, and whether that choice still holds."""

import dataclasses
import os
from typing import Any

from t2t.errors import UserError
from t2t.io import files, full_disk

FILE = "selection.json"
# The built-in models whose `headline_metric` is None, for code that does not import TensorFlow.
MODELS_WITHOUT_MEASURE = ("cycle_gan",)


@dataclasses.dataclass(frozen=True)
class Selection:
    """The defaults describe a folder that has no such file."""

    # The dev set and all else that the score in `best.json` depends on. Empty if that is unknown.
    setup: dict[str, Any] = dataclasses.field(default_factory=dict)
    first_step: int = 0  # The evaluations from this step on have that setup.
    # Whether later steps were trained without being compared with the best.
    is_outdated: bool = False
    kept_steps: list[int] = dataclasses.field(default_factory=list)  # The best on earlier dev sets.


def read(folder: str) -> Selection:
    path = os.path.join(folder, FILE)
    if not files.exists(path):
        return Selection()
    match files.read_json(path):
        case {
            "setup": dict(setup),
            "first_step": int(first_step),
            "is_outdated": bool(is_outdated),
            "kept_steps": list(kept_steps),
        }:
            return Selection(setup, first_step, is_outdated, kept_steps)
    raise UserError(f"{path} is damaged. Remove it, and the best checkpoint is scored again.")


def update(folder: str, **changes: Any) -> None:
    before = read(folder)
    if (after := dataclasses.replace(before, **changes)) != before:
        with full_disk.tolerated(FILE):
            files.write_json(os.path.join(folder, FILE), dataclasses.asdict(after))
