"""Reads the weights of a SavedModel that t2t wrote, without TensorFlow."""

import os

from t2t.errors import UserError
from t2t.io import tensor_bundle
from t2t.models import weights
from t2t.models.model import Model

# How a checkpoint of TensorFlow names the variable `root.weights[name]`.
_KEY_START, _KEY_END = "weights/", "/.ATTRIBUTES/VARIABLE_VALUE"


def restore(model: Model, folder: str) -> None:
    """Refuses missing and surplus weights, as a checkpoint's `restore` does."""
    prefix = os.path.join(folder, "variables", "variables")
    try:
        stored = tensor_bundle.read(prefix, lambda key: key.startswith(_KEY_START))
    except tensor_bundle.DamagedBundle as error:
        raise UserError(
            f"The variables of {folder} are damaged ({error}). Export again."
        ) from error
    values = {_weight_name(key): value for key, value in stored.items()}
    weights.assign(weights.named_weights(model), values, folder)


def _weight_name(key: str) -> str:
    escaped = key.removeprefix(_KEY_START).removesuffix(_KEY_END)
    return ".".join(part.replace(".S", "/") for part in escaped.split(".."))
