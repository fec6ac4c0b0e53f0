"""The names of the Image Transformers' weights in Tensor2Tensor, and in t2t."""

import math

import numpy as np

from t2t.data_generators.task import Task
from t2t.models.tf1_names import fill_in

MARK = "body/output_conv/"

_LAYER = r"body/(?P<stack>encoder|decoder)_layer_(?P<layer>\d+)/"
_ATTENTION = (
    _LAYER + "(?:(?:local_[12]d_self_att|masked_dilated_1d)/self_attention|self_att/self_att)/"
)
_PROJECTION = "(?P<role>q|k|v|output_transform)(?:_single)?/(?P<kind>kernel|bias)"
_PIXELS = "(?:.*/)?(?:image|identity)_modality/"
_TABLE = "rgb_target_emb_input_bottom"
_NORM = "/layer_norm/layer_norm_(?P<kind>scale|bias)"
_KIND = "/(?P<kind>kernel|bias)"
# TensorFlow numbered the processings of a layer, and the final ones of the stacks.
_PROCESSING = "layer_(?P<side>prepost|post)process"
_OWN = "{stack}/layer_{layer}/"

_NAMES = {
    r"(?:class_label_modality_\d+_\d+/)+embedding/kernel": "inputs/table",
    _PIXELS + "(?:targets_bottom/)?" + _TABLE: "targets/table",
    _PIXELS + "output_bottom/conv_input" + _KIND: "targets/{kind}",
    "body/output_conv" + _KIND: "targets/head/{kind}",
    r"body/(?P<stack>enc|dec)_pos/\w+_0": "{stack}/positions/rows",
    r"body/(?P<stack>enc|dec)_pos/\w+_1": "{stack}/positions/columns",
    "body/layer_prepostprocess(?:_1)?" + _NORM: "decoder/final/norm/{kind}",
    _LAYER + _PROCESSING + _NORM: _OWN + "self_attention/{side}/norm/{kind}",
    _LAYER + _PROCESSING + "_[12]" + _NORM: _OWN + "feed_forward/{side}/norm/{kind}",
    _ATTENTION + _PROJECTION: _OWN + "self_attention/attention/{role}/{kind}",
    _ATTENTION + r"\w+/relative_embeddings": _OWN + "self_attention/attention/relative/keys",
    _LAYER + "ffn/(?P<role>conv[12])" + _KIND: _OWN + "feed_forward/network/{role}/{kind}",
}
# With an encoder, these take precedence.
_ENCODER_NAMES = {
    _PIXELS + _TABLE: "inputs/table",
    "body/layer_prepostprocess" + _NORM: "encoder/final/norm/{kind}",
    r"body/decoder_layer_(?P<layer>\d+)/" + _PROCESSING + "_1" + _NORM: (
        "decoder/layer_{layer}/cross_attention/{side}/norm/{kind}"
    ),
    _LAYER + "encdec_attention/encdec_attention/" + _PROJECTION: (
        _OWN + "cross_attention/attention/{role}/{kind}"
    ),
}
_WORDS = {
    "enc": "encoder",
    "dec": "decoder",
    "prepost": "pre",
    "q": "query",
    "k": "key",
    "v": "value",
    "output_transform": "output",
    "conv1": "hidden_0",
    "conv2": "output",
}


def convert(tensors: dict[str, np.ndarray], task: Task) -> dict[str, np.ndarray]:
    if any("/encdec_attention/" in name for name in tensors):
        tensors = {fill_in(_ENCODER_NAMES, _WORDS, name): one for name, one in tensors.items()}
    tensors = {fill_in(_NAMES, _WORDS, name): one for name, one in tensors.items()}
    for stack, feature in [("encoder", "inputs"), ("decoder", "targets")]:
        if f"{stack}/positions/rows" in tensors and feature in task.shapes:
            tensors |= _used_positions(tensors, stack, task.shapes[feature])
    return tensors


def _used_positions(
    tensors: dict[str, np.ndarray], stack: str, shape: tuple[int, ...]
) -> dict[str, np.ndarray]:
    """Both tables had `max_length` vectors, of which an image reaches a few."""
    names = f"{stack}/positions/rows", f"{stack}/positions/columns"
    rows, columns = (tensors[name] for name in names)
    is_mixture = stack == "decoder" and "targets/kernel" in tensors
    if columns.shape[2] == rows.shape[1]:  # One slot of Adafactor has no axis of positions.
        columns = columns[:, :, : shape[1] if is_mixture else math.prod(shape[1:])]
    return dict(zip(names, (rows[:, : shape[0]], columns), strict=True))
