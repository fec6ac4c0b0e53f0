"""The names of ResNet's weights in Tensor2Tensor, and in t2t.

Keras numbered the layers in the order of their creation, so the blocks are inferred from the sizes.
"""

import re

import numpy as np

from t2t.data_generators.task import Task

MARK = r"body/batch_normalization(_\d+)?/gamma"
BATCH_NORM = {
    "gamma": "scale",
    "beta": "offset",
    "moving_mean": "mean",
    "moving_variance": "variance",
}

# For each kind of block: the sizes of its kernels, its convolutions and its batch norms. The first
# block of a stage has a shortcut, whose size is 1.
_BASIC = "33", ("shortcut/conv", "first/conv", "second"), ("norm", "shortcut/norm", "first/norm")
_BOTTLENECK = (
    "131",
    ("shortcut/conv", "first/conv", "second/conv", "third/conv"),
    ("shortcut/norm", "first/norm", "second/norm", "third/norm"),
)


def convert(tensors: dict[str, np.ndarray], task: Task) -> dict[str, np.ndarray]:
    convolutions, norms = _numbered(tensors, "conv2d"), _numbered(tensors, "batch_normalization")
    sizes = "".join(str(len(tensors[f"{layer}/kernel"])) for layer in convolutions[1:])
    pattern, *parts = _BASIC if sizes.startswith("133") else _BOTTLENECK
    own: tuple[list[str], list[str]] = ["stem/conv"], ["stem/norm"]
    stage = number = -1
    for shortcut in re.findall(f"(1??){pattern}", sizes):
        stage, number = (stage + 1, 0) if shortcut else (stage, number + 1)
        for names, of_block in zip(own, parts, strict=True):
            kept = (part for part in of_block if shortcut or "shortcut" not in part)
            names += [f"stage_{stage}_block_{number}/{part}" for part in kept]

    layers = dict(zip(convolutions, own[0], strict=False)) | dict(zip(norms, own[1], strict=False))
    layers["body/logits"] = "targets/classifier"
    found = {}
    for name, value in tensors.items():
        layer, _, weight = name.rpartition("/")
        if layer in layers:
            name = f"{layers[layer]}/{BATCH_NORM.get(weight, weight)}"
        found[name] = value
    return found


def _numbered(tensors: dict[str, np.ndarray], kind: str) -> list[str]:
    matches = filter(None, (re.match(rf"body/{kind}(?:_(\d+))?(?=/)", name) for name in tensors))
    numbers = {found[0]: int(found[1] or 0) for found in matches}
    return sorted(numbers, key=numbers.__getitem__)
