"""T5's settings and weights, as the `transformers` library names them."""

from collections.abc import Mapping
from typing import Any

from t2t.models.family import Converted
from t2t.models.pretrained import hub_names
from t2t.models.pretrained.hub_names import Weights

MODEL_TYPES = ("t5", "mt5")

_BLOCK, _LAYER = r"(encoder|decoder)\.block\.(\d+)\.layer\.", r"\1/layer_\2/"
_ROLES = {"q": "query", "k": "key", "v": "value", "o": "output"}
_NETWORK = {"wi(?:_0)?": "hidden_0", "wi_1": "gated", "wo": "output"}
_LAYERS = {
    **{
        rf"{_BLOCK}0\.SelfAttention\.{a}": f"{_LAYER}self_attention/attention/{b}"
        for a, b in _ROLES.items()
    },
    **{
        rf"{_BLOCK}1\.EncDecAttention\.{a}": f"{_LAYER}cross_attention/attention/{b}"
        for a, b in _ROLES.items()
    },
    **{
        rf"{_BLOCK}\d\.DenseReluDense\.{a}": f"{_LAYER}feed_forward/network/{b}"
        for a, b in _NETWORK.items()
    },
    rf"{_BLOCK}0\.layer_norm": f"{_LAYER}self_attention/pre/norm",
    r"(decoder)\.block\.(\d+)\.layer\.1\.layer_norm": f"{_LAYER}cross_attention/pre/norm",
    rf"{_BLOCK}[12]\.layer_norm": f"{_LAYER}feed_forward/pre/norm",
    r"(\w+)\.block\.0\.layer\.0\.SelfAttention\.relative_attention_bias": r"\1_distances/table",
    r"(\w+)\.final_layer_norm": r"\1/final/norm",
}
_EMBEDDINGS = r"(shared|(en|de)coder\.embed_tokens)\.weight"
_UNUSED = r".*EncDecAttention\.relative_attention_bias\.weight"


def convert(config: Mapping[str, Any], stored: Weights) -> Converted:
    is_mt5 = config["model_type"] == "mt5"
    is_tied = config.get("tie_word_embeddings") is not False
    weights = hub_names.token_tables(stored, _EMBEDDINGS, "inputs", is_tied)
    weights |= hub_names.renamed(stored, _LAYERS, _UNUSED)
    network = config.get("feed_forward_proj", "gated-gelu" if is_mt5 else "relu")
    activation = "gelu_new" if network == "gated-gelu" else network.removeprefix("gated-")
    hparams = {
        "hidden_size": config["d_model"],
        "filter_size": config["d_ff"],
        "num_heads": config["num_heads"],
        "attention_key_channels": config["num_heads"] * config["d_kv"],
        "attention_value_channels": config["num_heads"] * config["d_kv"],
        "num_hidden_layers": config["num_layers"],
        "num_decoder_layers": config.get("num_decoder_layers") or 0,
        "norm_epsilon": config.get("layer_norm_epsilon", 1e-6),
        "relative_buckets": config.get("relative_attention_num_buckets", 32),
        "max_relative_position": config.get("relative_attention_max_distance", 128),
        "ffn_activation": hub_names.activation(activation),
        "gated_ffn": network.startswith("gated-"),
        "scale_outputs": config.get("scale_decoder_outputs", is_tied and not is_mt5),
    }
    return Converted("t5_small", hparams, weights, [config.get("decoder_start_token_id") or 0])
