"""Converts the last layer of Tensor2Tensor's `transformer_regressor`."""

import re

import numpy as np

from t2t.data_generators.task import Task
from t2t.models.tf1_names import Tensors

MARK = r".*reg_top_ffn/model_top/"
_UNREAD = r".*_loss_modality/targets_bottom/"  # It embedded the targets, which no layer read.


def convert(tensors: Tensors, task: Task) -> Tensors:
    """It predicted one number for all of a problem's targets, so each gets a copy of the layer."""
    converted = {}
    for name, value in tensors.items():
        if found := re.match(MARK, name):
            copies = np.repeat(value, max(task.real_targets, 1), axis=-1)
            converted[f"targets/regressor/{name[found.end() :]}"] = copies
        elif not re.match(_UNREAD, name):
            converted[name] = value
    return converted
