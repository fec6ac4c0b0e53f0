"""Runs a model on a text, and makes the page of its attention."""

from collections.abc import Sequence
from typing import Any

from t2t import runtime
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.inference.decode_hparams import decode_hparams
from t2t.inference.loaded_model import LoadedModel
from t2t.visualization.page import MAX_TOKENS, AttentionPage


def visualize(
    model: LoadedModel,
    text: str,
    target: str | None = None,
    *,
    backend: str | None = None,
    **options: Any,
) -> AttentionPage:
    """Shows how `model` attends as it turns `text` into `target`, or into its own output.

    `model` is from `t2t.load`, and `backend` must be its own. Other keywords are decode hparams.
    """
    runtime.choose_backend(backend)
    return page_of(model, text, target, decode_hparams("", model.defaults, **options))


def page_of(model: LoadedModel, text: str, target: str | None, options: HParams) -> AttentionPage:
    if not isinstance(text, str) or not isinstance(target, str | None) or not text.strip():
        raise UserError('Give one text to show, such as "A dog runs.".')
    found = model.attend(text, target, options, MAX_TOKENS)
    encoders, weights = model.experiment.encoders, found.weights
    inputs = tokens(encoders["inputs"], found.inputs) if "encoder" in weights else []
    outputs = tokens(encoders["targets"], found.targets) if "decoder" in weights else []
    return AttentionPage.build(inputs, outputs, weights, text, found.output)


def tokens(encoder: Any, ids: Sequence[int]) -> list[str]:
    """Returns the vocabulary's entry for each id."""
    if getattr(encoder, "_reverse", False):  # Its `decode_list` turns the order round.
        ids = ids[::-1]
    return [
        piece.decode("utf-8", "backslashreplace") if isinstance(piece, bytes) else str(piece)
        for piece in encoder.decode_list(ids)
    ]
