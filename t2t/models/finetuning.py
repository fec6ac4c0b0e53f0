"""Training only a part of a model: low-rank adapters (LoRA), and freezing by pattern."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from t2t.errors import UserError
from t2t.hparams import HParams, keys

if TYPE_CHECKING:
    from t2t.models.model import Model

T = TypeVar("T")

_ADAPTER = "/lora/"


def prepare(model: "Model") -> None:
    """Adds the adapters, and freezes the weights, that the model's hparams ask for."""
    from t2t.layers import precision
    from t2t.layers.linear import Linear
    from t2t.models.weights import named_weights

    if not (model.hparams.get("lora_rank") or model.hparams.get("freeze")):
        return
    hparams = HParams(**keys.OPTIONAL | model.hparams.values())
    weights = named_weights(model)
    frozen = _matching("freeze", hparams.freeze, list(weights)) if hparams.freeze else []
    if rank := hparams.lora_rank:
        linears = {
            id(one.kernel): one for one in model._flatten_layers() if isinstance(one, Linear)
        }
        body = [name for name in weights if not model.is_head(name)]
        kernels = [name for name in body if id(weights[name]) in linears and name not in frozen]
        with precision.building_with(model.dtype_policy):
            for name in _matching("lora_targets", hparams.lora_targets, kernels):
                linears[id(weights[name])].add_adapter(rank, hparams.lora_alpha / rank)
        frozen += body
    for name in frozen:
        weights[name].trainable = False
    if not model.trainable_weights:
        raise UserError(f"freeze={hparams.freeze} leaves no weight to train.")


def without_adapters(hparams: HParams) -> HParams:
    """Returns the hparams of the model that takes `merged` weights."""
    return hparams.replace(lora_rank=0) if hparams.get("lora_rank") else hparams


def base_weights(weights: Mapping[str, T]) -> dict[str, T]:
    return {name: value for name, value in weights.items() if _ADAPTER not in name}


def merged(weights: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Adds each adapter to its kernel, and leaves the adapters out."""
    result = base_weights(weights)
    for layer in {name.partition(_ADAPTER)[0] for name in weights.keys() - result.keys()}:
        down, up, scale = (weights[layer + _ADAPTER + part] for part in ("down", "up", "scale"))
        result[f"{layer}/kernel"] = weights[f"{layer}/kernel"] + scale * down @ up
    return result


def _matching(key: str, pattern: str, names: list[str]) -> list[str]:
    if found := [name for name in names if re.search(pattern, name)]:
        return found
    examples = f", such as {names[0]} or {names[-1]}" if names else ", and this model has none"
    raise UserError(f"{key}={pattern} must match a part of the name of a weight{examples}.")
