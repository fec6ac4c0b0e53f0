"""The names of Xception's weights in Tensor2Tensor, and in t2t."""

import re

import numpy as np

from t2t.data_generators.task import Task
from t2t.models.tf1_names import look_up

MARK = "body/xception/"

_EXIT = "xception_exit/conv_block_downsample/"
# Each chain of convolutions. The exit flow's are of one each, and t2t joins them in pairs.
_CHAINS = {
    "small_image_conv": "entry",
    r"xception_entry/conv(\d)": r"entry/stem_\1",
    r"xception_entry/block(\d)/sep_conv_block": r"entry/block_\1/main",
    r"xception_entry/block(\d)/res_conv0": r"entry/block_\1/shortcut",
    r"(layer_\d+)/residual_block": r"\1/main",
    _EXIT + "res_conv": "exit/block/shortcut",
    _EXIT + "conv[01]": "exit/block/main",
    _EXIT + "conv[23]": "exit/top",
}
_PARTS = {
    r"conv_block_(\d)_single/depthwise_kernel": r"conv_\1/depthwise",
    r"conv_block_(\d)_single/(?:pointwise_)?kernel": r"conv_\1/kernel",
    r"conv_block_norm_(\d)/layer_norm_(scale|bias)": r"norm_\1/\2",
}
_TABLE = {r"(layer_\d+)/lnorm/layer_norm_(scale|bias)": r"\1/norm/\2"}


def convert(tensors: dict[str, np.ndarray], task: Task) -> dict[str, np.ndarray]:
    return {_name(name.removeprefix(MARK)) or name: value for name, value in tensors.items()}


def _name(name: str) -> str | None:
    if len(pieces := name.rsplit("/", 2)) < 3:
        return None
    chain, part = look_up(_CHAINS, pieces[0]), look_up(_PARTS, "/".join(pieces[1:]))
    if not (chain and part):
        return look_up(_TABLE, name)
    is_second = re.fullmatch(_EXIT + "conv[13]", pieces[0])
    return f"{chain}/{part.replace('_0', '_1') if is_second else part}"
