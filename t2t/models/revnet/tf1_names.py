"""The names of RevNet's weights in Tensor2Tensor, and in t2t."""

import re

import numpy as np

from t2t.data_generators.task import Task
from t2t.errors import UserError
from t2t.models.resnet.tf1_names import BATCH_NORM
from t2t.models.tf1_names import look_up

MARK = "body/RevNet/"

_LAYERS = {
    "init/conv2d": "stem",
    "init/batch_normalization": "stem_norm",
    "final_block/batch_normalization": "final_norm",
    r"unit_(\d+)/downsampling/x1/h/conv2d": r"stage_\1/f_shortcut",
    r"unit_(\d+)/downsampling/x2/h/conv2d": r"stage_\1/g_shortcut",
}
# Each holds a residual function, whose layers TensorFlow numbered by their kind.
_RESIDUALS = {
    r"unit_(\d+)/downsampling/x1/f": r"stage_\1/f",
    r"unit_(\d+)/downsampling/x2/f": r"stage_\1/g",
    r"unit_(\d+)/full_block/revblock/revlayer_(\d+)/([fg])/f": r"stage_\1/block_\2_\3",
}


def convert(tensors: dict[str, np.ndarray], task: Task) -> dict[str, np.ndarray]:
    if not any("/downsampling/x1/h/conv2d/" in name for name in tensors):
        raise UserError(
            "This is a RevNet of Tensor2Tensor with bottleneck=False. Its units discarded their "
            "first convolution, which t2t uses, so the weights do not carry over. Train it again."
        )
    names = {}
    for name in tensors:
        layer, _, weight = name.removeprefix(MARK).rpartition("/")
        if name.startswith(MARK) and (own := _layer_name(layer, tensors)):
            names[name] = f"{own}/{BATCH_NORM.get(weight, weight)}"
    return {names.get(name, name): value for name, value in tensors.items()}


def _layer_name(layer: str, tensors: dict[str, np.ndarray]) -> str | None:
    if name := look_up(_LAYERS, layer):
        return name
    scope, _, last = layer.rpartition("/")
    kind = re.fullmatch(r"(conv2d|batch_normalization)(?:_(\d))?", last)
    if not (kind and (residual := look_up(_RESIDUALS, scope))):
        return None
    number = int(kind[2] or 0)
    if kind[1] == "conv2d":
        return f"{residual}/conv_{number}"
    # t2t numbers a norm by the convolution after it, and the first convolution may have none.
    lacks_first = f"{MARK}{scope}/batch_normalization_2/gamma" not in tensors
    return f"{residual}/norm_{number + lacks_first}"
