"""Reads a BERT or an ELECTRA as the `transformers` library stores it, from safetensors alone."""

import re
from typing import Any

import numpy as np

from t2t.errors import UserError
from t2t.io import files, hub
from t2t.text import pretrained_vocabulary
from t2t.text.wordpiece_encoder import SEPARATOR, SPECIAL_PIECES

_CONFIG = "config.json"
_HPARAMS = {
    "hidden_size": "hidden_size",
    "intermediate_size": "filter_size",
    "layer_norm_eps": "norm_epsilon",
    "max_position_embeddings": "max_positions",
    "num_attention_heads": "num_heads",
    "num_hidden_layers": "num_hidden_layers",
}
_REQUIRED = {
    "add_cross_attention": False,
    "hidden_act": "gelu",
    "is_decoder": False,
    "position_embedding_type": "absolute",
    "type_vocab_size": 2,
}
_SYNONYMS = {"gelu_python": "gelu"}
_THEIRS, _OURS = r"encoder\.layer\.(\d+)\.", r"encoder/stack/layer_\1/"
_LAYERS = {
    r"embeddings\.LayerNorm": "embeddings/norm",
    r"embeddings_project": "encoder/projection",
    _THEIRS + r"attention\.self\.(query|key|value)": _OURS + r"self_attention/attention/\2",
    _THEIRS + r"attention\.output\.dense": _OURS + "self_attention/attention/output",
    _THEIRS + r"attention\.output\.LayerNorm": _OURS + "self_attention/post/norm",
    _THEIRS + r"intermediate\.dense": _OURS + "feed_forward/network/hidden_0",
    _THEIRS + r"output\.dense": _OURS + "feed_forward/network/output",
    _THEIRS + r"output\.LayerNorm": _OURS + "feed_forward/post/norm",
    r"pooler\.dense": "pooler",
    r"cls\.predictions": "pieces",
    r"cls\.predictions\.transform\.dense": "pieces/hidden",
    r"cls\.predictions\.transform\.LayerNorm": "pieces/norm",
    r"discriminator_predictions\.dense": "detector/hidden",
    r"discriminator_predictions\.dense_prediction": "detector/output",
    r"qa_outputs": "spans",
}
_TABLES = {
    "embeddings.word_embeddings.weight": "embeddings/pieces",
    "embeddings.position_embeddings.weight": "embeddings/positions/table",
    "embeddings.token_type_embeddings.weight": "embeddings/segments",
}
_BY_PIECE = ("embeddings/pieces", "pieces/bias")


def architecture(source: str) -> dict[str, Any]:
    """Returns the hparams that the weights were trained with."""
    path = hub.find(source, _CONFIG)
    config = files.read_json(path) if path else None
    if not isinstance(config, dict):
        raise UserError(f"{source} has no {_CONFIG} that describes a model.")
    if (kind := config.get("model_type", "bert")) not in ("bert", "electra"):
        raise UserError(f"{source} is a model of the type {kind}. t2t reads bert and electra.")
    for key, required in _REQUIRED.items():
        if _SYNONYMS.get(str(config.get(key)), config.get(key, required)) != required:
            raise UserError(f"{source} has {key}={config[key]}, and t2t's bert has {required}.")
    hub.refuse_own_code(source, config, kind)
    config.setdefault("layer_norm_eps", 1e-12)
    if missing := sorted(_HPARAMS.keys() - config.keys()):
        raise UserError(f"{path} lacks {missing[0]}.")
    return {ours: config[theirs] for theirs, ours in _HPARAMS.items()} | {
        "embedding_size": config.get("embedding_size", 0),
        "layer_preprocess_sequence": "none",
        "layer_postprocess_sequence": "dan",
    }


def read_weights(source: str) -> dict[str, np.ndarray]:
    """Returns the weights under t2t's names, with the pieces in t2t's order.

    A classifier's last layer is left out, since its labels need not be the problem's.
    """
    stored = hub.read_weights(source)
    weights = {}
    for theirs, value in stored.items():
        short = re.sub(r"^(bert|electra)\.", "", theirs)
        if name := _name(short):
            value = value.T if name.endswith("kernel") else value
            weights[name] = value.astype("float32", copy=False)
        elif short.startswith(("embeddings.", "encoder.")) and not short.endswith("_ids"):
            raise UserError(f"{source} has the weight {theirs}, which t2t's bert lacks.")
    output = stored.get("cls.predictions.decoder.weight")
    table = weights.get("embeddings/pieces")
    if output is not None and table is not None and not np.array_equal(output, table):
        # Without tie_word_embeddings, this head was trained for a table that t2t's does not use.
        weights = {name: one for name, one in weights.items() if not name.startswith("pieces/")}

    entries = pretrained_vocabulary.read(source).entries
    pad, *special = (entries.index(piece) for piece in SPECIAL_PIECES)
    ordinary = [row for row, entry in enumerate(entries) if entry not in SPECIAL_PIECES]
    rows = [pad, entries.index(SEPARATOR), *special, *ordinary]
    for name in weights.keys() & _BY_PIECE:
        if len(weights[name]) < len(entries):
            raise UserError(
                f"{source} has {len(entries):,} pieces, but vectors for {len(weights[name]):,}."
            )
        weights[name] = weights[name][rows]
    return weights


def _name(theirs: str) -> str | None:
    layer, _, kind = theirs.rpartition(".")
    for pattern, ours in _LAYERS.items():
        if found := re.fullmatch(pattern, layer):
            # Older files call a norm's weights gamma and beta.
            own = "scale" if ours.endswith("norm") else "kernel"
            return f"{found.expand(ours)}/{'bias' if kind in ('bias', 'beta') else own}"
    return _TABLES.get(theirs)
