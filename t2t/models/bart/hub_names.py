"""The settings and weights of BART, Marian and M2M-100, as `transformers` names them."""

from collections.abc import Mapping
from typing import Any

from t2t.models.family import Converted
from t2t.models.pretrained import hub_names
from t2t.models.pretrained.hub_names import Weights

# The hparams set of each type, and its activation and embedding scale if the config has none.
_FORMS = {
    "bart": ("bart_base", "gelu", False),
    "marian": ("marian_base", "gelu", False),
    "m2m_100": ("m2m_100_418m", "relu", True),
}
MODEL_TYPES = tuple(_FORMS)

_BLOCK, _LAYER = r"(encoder|decoder)\.layers\.(\d+)\.", r"\1/layer_\2/"
_ATTENTIONS = {"self_attn": "self_attention", "encoder_attn": "cross_attention"}
_ROLES = {"q": "query", "k": "key", "v": "value", "out": "output"}
_LAYERS = {
    **{
        rf"{_BLOCK}{theirs}\.{short}_proj": f"{_LAYER}{ours}/attention/{role}"
        for theirs, ours in _ATTENTIONS.items()
        for short, role in _ROLES.items()
    },
    f"{_BLOCK}fc1": f"{_LAYER}feed_forward/network/hidden_0",
    f"{_BLOCK}fc2": f"{_LAYER}feed_forward/network/output",
    r"(\w+)\.embed_positions": r"\1/positions/table",
    r"(\w+)\.layernorm_embedding": r"\1/first/norm",
    r"(encoder|decoder)\.layer_norm": r"\1/final/norm",
}
_EMBEDDINGS = r"(shared|(en|de)coder\.embed_tokens)\.weight"
_UNUSED_POSITIONS = 2  # BART's first rows, as fairseq kept them for padding.


def convert(config: Mapping[str, Any], stored: Weights) -> Converted:
    kind = config["model_type"]
    hparams_set, activation, is_scaled = _FORMS[kind]
    hub_names.require(
        config,
        decoder_attention_heads=config["encoder_attention_heads"],
        decoder_ffn_dim=config["encoder_ffn_dim"],
        share_encoder_decoder_embeddings=True,
    )
    stored = {name.removeprefix("model."): value for name, value in stored.items()}
    is_tied = config.get("tie_word_embeddings") is not False
    weights = hub_names.token_tables(stored, _EMBEDDINGS, "inputs", is_tied)
    if (bias := stored.pop("final_logits_bias", None)) is not None and bias.any():
        weights["targets/bias"] = bias.ravel()
    place = "pre" if kind == "m2m_100" else "post"
    sublayers = _ATTENTIONS | {"final": "feed_forward"}
    norms = {f"{_BLOCK}{a}_layer_norm": f"{_LAYER}{b}/{place}/norm" for a, b in sublayers.items()}
    unused = r".*\.version" + r"|.*\.embed_positions\..*" * (kind != "bart")
    weights |= hub_names.renamed(stored, _LAYERS | norms, unused)
    hparams = {
        "hidden_size": config["d_model"],
        "filter_size": config["encoder_ffn_dim"],
        "num_heads": config["encoder_attention_heads"],
        "num_hidden_layers": config["encoder_layers"],
        "num_decoder_layers": config["decoder_layers"],
        "ffn_activation": hub_names.activation(config.get("activation_function", activation)),
        "multiply_embedding_mode": "sqrt_depth" if config.get("scale_embedding", is_scaled) else "",
    }
    if kind == "bart":
        for name in ("encoder/positions/table", "decoder/positions/table"):
            weights[name] = weights[name][_UNUSED_POSITIONS:]
        positions = len(weights[name])
        hparams |= {"max_positions": positions, "max_length": positions - 1}
    elif kind == "m2m_100":
        hparams["position_offset"] = config.get("pad_token_id", 1) + 1
    start = [config.get("decoder_start_token_id", 2), config.get("forced_bos_token_id")]
    rows = [row for row in start if row is not None]
    return Converted(hparams_set, hparams, weights, rows, translates=kind != "bart")
