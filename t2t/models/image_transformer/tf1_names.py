"""The names of the Image Transformer's weights in Tensor2Tensor, and in t2t."""

import math

import numpy as np

from t2t.data_generators.task import Task
from t2t.models.tf1_names import fill_in

MARK = "body/output_conv/"

_LAYER = r"body/decoder_layer_(?P<layer>\d+)/"
_ATTENTION = _LAYER + "(?:local_1d_self_att|masked_dilated_1d)/self_attention/"
_PIXELS = "(?:.*/)?image_modality/"
_NORM = "/layer_norm/layer_norm_(?P<kind>scale|bias)"
_KIND = "/(?P<kind>kernel|bias)"
_ROWS, _COLUMNS = "body/dec_pos/dec_pos_0", "body/dec_pos/dec_pos_1"

_NAMES = {
    r"(?:class_label_modality_\d+_\d+/)+embedding/kernel": "inputs/table",
    _PIXELS + "rgb_target_emb_input_bottom": "targets/table",
    _PIXELS + "output_bottom/conv_input" + _KIND: "targets/{kind}",
    "body/output_conv" + _KIND: "targets/head/{kind}",
    _ROWS: "decoder/positions/rows",
    _COLUMNS: "decoder/positions/columns",
    "body/layer_prepostprocess" + _NORM: "decoder/final/norm/{kind}",
    # TensorFlow numbered the two processings of a layer.
    _LAYER + "layer_(?P<side>prepost|post)process(?P<part>_1|)" + _NORM: (
        "decoder/layer_{layer}/{part}/{side}/norm/{kind}"
    ),
    _ATTENTION + "(?P<role>q|k|v|output_transform)(?:_single)?" + _KIND: (
        "decoder/layer_{layer}/self_attention/attention/{role}/{kind}"
    ),
    _ATTENTION + r"\w+/relative_embeddings": (
        "decoder/layer_{layer}/self_attention/attention/relative/keys"
    ),
    _LAYER + "ffn/(?P<role>conv[12])" + _KIND: (
        "decoder/layer_{layer}/feed_forward/network/{role}/{kind}"
    ),
}
_WORDS = {
    "": "self_attention",
    "_1": "feed_forward",
    "prepost": "pre",
    "q": "query",
    "k": "key",
    "v": "value",
    "output_transform": "output",
    "conv1": "hidden_0",
    "conv2": "output",
}


def convert(tensors: dict[str, np.ndarray], task: Task) -> dict[str, np.ndarray]:
    if _ROWS in tensors and "targets" in task.shapes:
        tensors = tensors | _used_positions(tensors, task.shapes["targets"])
    return {fill_in(_NAMES, _WORDS, name): value for name, value in tensors.items()}


def _used_positions(
    tensors: dict[str, np.ndarray], shape: tuple[int, ...]
) -> dict[str, np.ndarray]:
    """Both tables had `max_length` vectors, of which an image reaches a few."""
    rows, columns = tensors[_ROWS], tensors[_COLUMNS]
    is_mixture = any("/conv_input/" in name for name in tensors)
    if columns.shape[2] == rows.shape[1]:  # One slot of Adafactor has no axis of positions.
        columns = columns[:, :, : shape[1] if is_mixture else math.prod(shape[1:])]
    return {_ROWS: rows[:, : shape[0]], _COLUMNS: columns}
