"""The names of `basic_fc_relu`'s weights in Tensor2Tensor, and in t2t."""

import numpy as np

from t2t.data_generators.task import Task

MARK = "body/layer_0/kernel"


def renamed(tensors: dict[str, np.ndarray], task: Task) -> dict[str, np.ndarray]:
    return {name.removeprefix("body/"): value for name, value in tensors.items()}
