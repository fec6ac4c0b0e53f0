"""What a checkpoint holds."""

import dataclasses
from typing import Any

import numpy as np


@dataclasses.dataclass
class Snapshot:
    step: int
    weights: dict[str, np.ndarray]
    # What only training needs, such as "adam/mean/<weight>".
    state: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    # The trainer's notes, such as the seed and the place in the data. They must be JSON.
    progress: dict[str, Any] = dataclasses.field(default_factory=dict)
