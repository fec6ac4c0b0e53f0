"""Tensor2Tensor's notebook interface to the attention view."""

import importlib
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from t2t import loading
from t2t.errors import UserError
from t2t.inference.decode_hparams import decode_hparams
from t2t.inference.loaded_model import LoadedModel
from t2t.visualization.attention_view import tokens
from t2t.visualization.page import MAX_TOKENS, AttentionPage

_KINDS = ("encoder", "decoder", "cross")

Layers = Sequence[np.ndarray]  # Each is [batch, heads, queries, keys].


class AttentionVisualizer:
    def __init__(
        self,
        hparams_set: str,
        model_name: str,
        data_dir: str,
        problem_name: str,
        beam_size: int = 1,
    ) -> None:
        self._names: dict[str, Any] = {
            "hparams_set": hparams_set,
            "model": model_name,
            "data_dir": data_dir,
            "problem": problem_name,
        }
        self._options = decode_hparams(beam_size=beam_size)
        self._models: dict[Any, LoadedModel] = {}

    def get_vis_data_from_string(
        self, sess: Any, input_string: str
    ) -> tuple[str, list[str], list[str], tuple[Layers, ...]]:
        """Returns the output, each side's tokens and the weights. `sess` is now a run folder."""
        if not isinstance(sess, str | os.PathLike):
            raise UserError("There are no sessions any more. Pass the run folder in its place.")
        if sess not in self._models:
            self._models[sess] = loading.load(sess, **self._names)
        model = self._models[sess]
        found = model.attend(input_string, None, self._options, MAX_TOKENS)
        encoders = model.experiment.encoders
        return (
            found.output,
            tokens(encoders["inputs"], found.inputs) if found.inputs else [],
            tokens(encoders["targets"], found.targets),
            tuple([layer[None] for layer in found.weights.get(kind, [])] for kind in _KINDS),
        )


def show(
    inp_text: Sequence[str],
    out_text: Sequence[str],
    enc_atts: Layers,
    dec_atts: Layers,
    encdec_atts: Layers,
) -> None:
    """Displays the first example of a batch in a notebook."""
    weights = {
        kind: [np.reshape(layer, (-1, *np.shape(layer)[-3:]))[0] for layer in layers]
        for kind, layers in zip(_KINDS, (enc_atts, dec_atts, encdec_atts), strict=True)
        if len(layers)
    }
    # Tensor2Tensor's notebooks crop the weights, but not the tokens.
    if "encoder" in weights:
        inp_text = inp_text[: weights["encoder"][0].shape[-1]]
    if "decoder" in weights:
        out_text = out_text[: weights["decoder"][0].shape[-1]]
    page = AttentionPage.build(inp_text, out_text, weights, " ".join(inp_text), " ".join(out_text))
    importlib.import_module("IPython.display").display(page)
