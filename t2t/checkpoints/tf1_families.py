"""Chooses the table of names for a checkpoint of Tensor2Tensor, by the names in it."""

import re
from types import ModuleType

import numpy as np

from t2t.data_generators.task import Task
from t2t.models.basic_fc import tf1_names as tf1_basic_fc
from t2t.models.cycle_gan import tf1_names as tf1_cycle_gan
from t2t.models.epva import tf1_names as tf1_epva
from t2t.models.glow import tf1_names as tf1_glow
from t2t.models.image_transformer import tf1_names as tf1_image_transformer
from t2t.models.next_frame import tf1_names as tf1_next_frame
from t2t.models.resnet import tf1_names as tf1_resnet
from t2t.models.revnet import tf1_names as tf1_revnet
from t2t.models.xception import tf1_names as tf1_xception

# Each has a `MARK`, a pattern that only its family's names match, and `renamed(tensors, task)`.
# That raises a `UserError` for weights that mean something else in t2t.
_TABLES: tuple[ModuleType, ...] = (
    tf1_basic_fc,
    tf1_cycle_gan,
    tf1_epva,
    tf1_glow,
    tf1_image_transformer,
    tf1_next_frame,
    tf1_resnet,
    tf1_revnet,
    tf1_xception,
)


def renamed(tensors: dict[str, np.ndarray], task: Task) -> dict[str, np.ndarray]:
    """Translates the names of a family's own. Those of symbols and classes are left to `tf1_names`.

    The tensors are the weights, or one optimizer slot of each trainable weight, by its name.
    """
    for table in _TABLES:
        if any(re.match(table.MARK, name) for name in tensors):
            return table.renamed(tensors, task)
    return tensors
