"""Refuses the weights of Tensor2Tensor's `next_frame_epva`."""

import numpy as np

from t2t.data_generators.task import Task
from t2t.errors import UserError

MARK = ".*timestep/predict/back_connect_init"


def renamed(tensors: dict[str, np.ndarray], task: Task) -> dict[str, np.ndarray]:
    raise UserError(
        "This is a next_frame_epva of Tensor2Tensor. It clipped every LSTM cell to zero, so its "
        "predictor never learned, and the frames that it showed were drawn from the true ones. "
        "Train the model again. See docs/models/next-frame.md."
    )
