"""The names of the weights of the four basic video models in Tensor2Tensor, and in t2t."""

import re

import numpy as np

from t2t.data_generators.task import Task

MARK = "body/inputs_embed/"

# These are a policy's weights, the state between two predictions, a bias that a softmax cancels,
# and the embeddings of the target frames' actions and rewards, which a world model never used.
_UNUSED = re.compile(
    r"body/policy/.*|(.*/)?clean_scope_for_internal_state/.*|.*/mean_attn/bias|.*/target_emb/.*"
)
_SYMBOLS = re.compile(
    r"symbol_modality_(?P<size>\d+)_\d+/(?P<role>input_emb|softmax)/(?P<shard>.+)"
)
_PRIOR = "predict_bits_with_lstm/"
_POOLING = "discriminator/mean_with_attention"
# The names of layers, without `body/`. The patterns apply one after the other.
_LAYERS = {
    "^inputs_embed": "embedding",
    "^state_conv": "memory/gates",
    "^downstride": "encoder/level_",
    "^upstride": "decoder/level_",
    r"^layer(\d+)/conv2d": r"middle/conv_\1",
    r"^layer(\d+)/layer_norm": r"middle/norm_\1",
    "^conv_lstm_cell": "middle/lstm_0/gates",
    "^logits": "pixels/logits",
    "^reward_pred": "reward/hidden",
    "conv2d(_transpose)?$": "conv",
    "layer_norm$": "norm",
    # The Gaussian latent
    "^latent/latent_conv1": "latent/conv_0",
    "^latent/latent_conv2": "latent/conv_1",
    "^latent/latent_conv3": "latent/conv_2",
    "^latent/LayerNorm$": "latent/norm_0",
    "^latent/LayerNorm": "latent/norm",
    "^latent/latent_mean": "latent/mean",
    "^latent/latent_std": "latent/log_variance",
    "^latent_mask": "latent/projection",
    # The discrete latent
    "^latent_embed": "latent/embedding",
    "^action_enc_latent": "latent/action_enc",
    "^discriminator/conv1": "latent/summary/conv_0",
    "^discriminator/conv2": "latent/summary/conv_1",
    _POOLING + "1": "latent/summary/pooling_0",
    _POOLING + "2": "latent/summary/pooling_1",
    "mean_attn$": "scores",
    "mean_attn_final": "result",
    "^tanh_discrete_bottleneck": "latent/scores",
    "^unbottleneck_mul": "latent/bits/scale",
    "^unbottleneck_add": "latent/bits/shift",
    _PRIOR + "istate": "latent/prior/first_input",
    _PRIOR + "cstate": "latent/prior/first_cell",
    _PRIOR + "mstate": "latent/prior/first_hidden",
    _PRIOR + "lstm_cell": "latent/prior/gates",
    _PRIOR + "discrete_embed": "latent/prior/embedding",
    _PRIOR + "discrete_predict": "latent/prior/logits",
    # Actions, wherever they enter
    "action_enc(_mul)?$": "action/scale",
    "action_enc_add": "action/shift",
    "action_enc/enc_dense": "action/plane",
}
_KINDS = {
    "biases": "bias",
    "beta": "bias",
    "gamma": "scale",
    "layer_norm_bias": "bias",
    "layer_norm_scale": "scale",
}


def convert(tensors: dict[str, np.ndarray], task: Task) -> dict[str, np.ndarray]:
    # With `small_mode` the tower lacks its second convolution. Without `complex_addn` the layer
    # that is named for multiplying adds.
    amends = {}
    if "body/latent/latent_conv2/kernel" not in tensors:
        amends["latent/conv_2"] = "latent/conv_1"
    if "body/unbottleneck_add/kernel" not in tensors:
        amends["latent/bits/scale"] = "latent/bits/shift"
    names = {name: _name(name, amends, task) for name in tensors}
    return {new: tensors[old] for old, new in names.items() if new}


def _name(name: str, amends: dict[str, str], task: Task) -> str | None:
    if _UNUSED.fullmatch(name):
        return None
    if table := _SYMBOLS.fullmatch(name):
        if table["role"] == "softmax":
            return f"reward/softmax/table/{table['shard']}"
        is_of_actions = int(table["size"]) == task.vocab_sizes.get("input_action")
        return f"actions/embedding/table/{table['shard']}" if is_of_actions else None
    layer, _, kind = name.removeprefix("body/").rpartition("/")
    for pattern, replacement in _LAYERS.items():
        layer = re.sub(pattern, replacement, layer)
    return f"{amends.get(layer, layer)}/{_KINDS.get(kind, kind)}"
