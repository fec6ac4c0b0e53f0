"""GPT-2's settings and weights, as the `transformers` library names them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from t2t.models.family import Converted
from t2t.models.pretrained import hub_names
from t2t.models.pretrained.hub_names import Weights

MODEL_TYPES = ("gpt2",)

_BLOCK, _LAYER = r"h\.(\d+)\.", r"decoder/layer_\1/"
_FUSED = "query_key_value"
_LAYERS = {
    f"{_BLOCK}ln_1": f"{_LAYER}self_attention/pre/norm",
    rf"{_BLOCK}attn\.c_attn": f"{_LAYER}self_attention/attention/{_FUSED}",
    rf"{_BLOCK}attn\.c_proj": f"{_LAYER}self_attention/attention/output",
    f"{_BLOCK}ln_2": f"{_LAYER}feed_forward/pre/norm",
    rf"{_BLOCK}mlp\.c_fc": f"{_LAYER}feed_forward/network/hidden_0",
    rf"{_BLOCK}mlp\.c_proj": f"{_LAYER}feed_forward/network/output",
    "wpe": "decoder/positions/table",
    "ln_f": "decoder/final/norm",
}
_CAUSAL_MASKS = r"h\.\d+\.attn\.(masked_)?bias"


def convert(config: Mapping[str, Any], stored: Weights) -> Converted:
    hub_names.require(config, add_cross_attention=False, scale_attn_by_inverse_layer_idx=False)
    stored = {name.removeprefix("transformer."): value for name, value in stored.items()}
    is_tied = config.get("tie_word_embeddings") is not False
    weights = hub_names.token_tables(stored, r"wte\.weight", "targets", is_tied)
    for name, value in hub_names.renamed(stored, _LAYERS, _CAUSAL_MASKS, transposes=False).items():
        roles = _FUSED.split("_") if _FUSED in name else [""]
        for role, part in zip(roles, np.split(value, len(roles), axis=-1), strict=True):
            weights[name.replace(_FUSED, role)] = part
    positions = len(weights["decoder/positions/table"])
    hparams = {
        "hidden_size": config["n_embd"],
        "filter_size": config.get("n_inner") or 4 * config["n_embd"],
        "num_heads": config["n_head"],
        "num_hidden_layers": config["n_layer"],
        "max_positions": positions,
        "max_length": positions,
        "norm_epsilon": config.get("layer_norm_epsilon", 1e-5),
        "ffn_activation": hub_names.activation(config.get("activation_function", "gelu_new")),
        "scale_attention": config.get("scale_attn_weights", True),
    }
    start = config.get("bos_token_id")
    rows = [config.get("eos_token_id", 50256) if start is None else start]
    return Converted("gpt2_small", hparams, weights, rows)
