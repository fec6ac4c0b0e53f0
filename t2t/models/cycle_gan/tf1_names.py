"""Refuses the weights of Tensor2Tensor's `cycle_gan`."""

import numpy as np

from t2t.data_generators.task import Task
from t2t.errors import UserError

MARK = "body/cycle_gan/"


def renamed(tensors: dict[str, np.ndarray], task: Task) -> dict[str, np.ndarray]:
    raise UserError(
        "This is a cycle_gan of Tensor2Tensor. Its generators were trained with the wrong sign, "
        "both towards the targets, and its output layer was never trained, so the weights hold "
        "no translation. Train the model again. See docs/models/cycle-gan.md."
    )
