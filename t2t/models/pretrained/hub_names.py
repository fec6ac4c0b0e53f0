"""What the families' readers of `transformers`' checkpoints share."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from t2t.errors import UserError

Weights = dict[str, np.ndarray]

_ACTIVATIONS = {
    **dict.fromkeys(("gelu", "gelu_python"), "gelu"),
    **dict.fromkeys(("gelu_new", "gelu_fast", "gelu_pytorch_tanh"), "gelu_tanh"),
    **dict.fromkeys(("swish", "silu"), "swish"),
    "relu": "relu",
}


def activation(name: str) -> str:
    if name not in _ACTIVATIONS:
        raise UserError(f"it has the activation {name}, which t2t lacks")
    return _ACTIVATIONS[name]


def require(config: Mapping[str, Any], **values: Any) -> None:
    """Refuses a config in which any of these keys has another value."""
    for key, value in values.items():
        if config.get(key, value) != value:
            raise UserError(f"it has {key}={config[key]}, and t2t's model has {value}")


def renamed(
    stored: Weights, layers: Mapping[str, str], ignored: str, transposes: bool = True
) -> Weights:
    """`layers` maps a pattern for a layer's name to t2t's name. Any other weight is refused."""
    weights = {}
    for theirs, value in stored.items():
        if re.fullmatch(ignored, theirs):
            continue
        layer, _, kind = theirs.rpartition(".")
        matches = ((re.fullmatch(pattern, layer), ours) for pattern, ours in layers.items())
        name = next((found.expand(ours) for found, ours in matches if found), None)
        if name is None:
            raise UserError(f"it has the weight {theirs}, which t2t's model lacks")
        if kind == "weight":
            kind = "scale" if name.endswith("/norm") else "kernel"
        if name.endswith("/table"):
            weights[name] = value
        else:
            weights[f"{name}/{kind}"] = value.T if kind == "kernel" and transposes else value
    return weights


def token_tables(stored: Weights, embeddings: str, owner: str, is_tied: bool) -> Weights:
    """Takes the tables of tokens out of `stored`. A file may keep a tied one under any name."""
    head = stored.pop("lm_head.weight", None)
    tables = [stored.pop(name) for name in list(stored) if re.fullmatch(embeddings, name)]
    table = tables[0] if tables else head
    if table is None or (head is None and not is_tied):
        raise UserError("it lacks a table of tokens, so it is no model that writes text")
    if not all(np.array_equal(table, other) for other in tables):
        raise UserError("its encoder and its decoder have different embeddings")
    weights = {f"{owner}/embedding/table": table}
    if head is not None and not np.array_equal(head, table):
        weights["targets/softmax/table"] = head
    return weights
