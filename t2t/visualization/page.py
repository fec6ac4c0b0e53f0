"""Tokens and attention weights as one self-contained HTML page."""

import base64
import dataclasses
import hashlib
import html
import json
import string
import unicodedata
from collections.abc import Mapping, Sequence
from importlib import resources
from typing import Any, Self

import numpy as np

from t2t.errors import UserError
from t2t.io import files

MAX_TOKENS = 256  # On each side. The page grows with the square of that.

_UNSEEN = ("Cc", "Cf", "Cs", "Zl", "Zp")  # Controls, marks of direction, line separators.
_JOINERS = "\u200c\u200d"  # Persian and emoji are spelled with these.
_PIXELS_PER_TOKEN, _PIXELS_OF_CONTROLS, _MAX_PIXELS = 22, 300, 900


@dataclasses.dataclass(frozen=True)
class AttentionPage:
    """A notebook shows this by itself. Elsewhere, `save` it and open the file."""

    html: str = dataclasses.field(repr=False)
    output: str  # The model's output, or the given target.
    _rows: int = dataclasses.field(repr=False)

    def save(self, path: files.PathLike) -> None:
        files.write_text(files.user_path(path), self.html)

    def _repr_html_(self) -> str:
        # A frame keeps the styles and the scripts of several pages in one notebook apart.
        height = min(_PIXELS_OF_CONTROLS + _PIXELS_PER_TOKEN * self._rows, _MAX_PIXELS)
        return (
            f'<iframe title="Attention" sandbox="allow-scripts" srcdoc="{html.escape(self.html)}" '
            f'style="width: 100%; height: {height}px; border: 0; resize: vertical"></iframe>'
        )

    @classmethod
    def build(
        cls,
        inputs: Sequence[str],
        outputs: Sequence[str],
        weights: Mapping[str, Sequence[np.ndarray]],
        text: str,
        output: str,
    ) -> Self:
        """`weights` are as in `loaded_model.Attention`, and may run on into padding."""
        inputs, outputs = _without_padding(inputs), _without_padding(outputs)
        if max(len(inputs), len(outputs)) > MAX_TOKENS:
            raise UserError(f"The view shows at most {MAX_TOKENS} tokens on each side.")
        sides = {
            "encoder": (inputs, inputs),
            "cross": (outputs, inputs),
            "decoder": (outputs, outputs),
        }
        data = {
            "text": _visible(text),
            "output": _visible(output),
            "inputs": list(map(_visible, inputs)),
            "outputs": list(map(_visible, outputs)),
            "weights": {
                kind: _packed(weights[kind], len(queries), len(keys))
                for kind, (queries, keys) in sides.items()
                if kind in weights and queries and keys
            },
        }
        if not data["weights"]:
            raise UserError("There is no attention to show.")
        return cls(_render(data), output, max(len(inputs), len(outputs)))


def _without_padding(tokens: Sequence[str]) -> list[str]:
    kept = list(tokens)
    while kept and kept[-1] in ("<pad>", "<pad>_"):
        kept.pop()
    return kept


def _visible(text: str) -> str:
    """Spells out characters that would be invisible, or would reorder their neighbours."""
    return "".join(
        ascii(one)[1:-1] if unicodedata.category(one) in _UNSEEN and one not in _JOINERS else one
        for one in text
    )


def _packed(layers: Sequence[np.ndarray], queries: int, keys: int) -> dict[str, Any]:
    """Cuts to the tokens, makes each row sum to 1, and keeps each weight in 16 bits."""
    weights = np.nan_to_num(np.stack(layers)[..., :queries, :keys])
    if weights.ndim != 4 or weights.shape[2:] != (queries, keys):
        raise UserError(f"Attention of shape {weights.shape} lacks {queries} x {keys} tokens.")
    weights = weights / np.maximum(weights.sum(axis=-1, keepdims=True), 1e-30)
    stored = np.rint(weights * 65535).astype("<u2")
    return {"shape": weights.shape, "base64": base64.b64encode(stored.tobytes()).decode()}


def _render(data: Mapping[str, Any]) -> str:
    folder = resources.files(__package__)
    page, style, script = (
        (folder / f"page.{kind}").read_text("utf-8") for kind in ("html", "css", "js")
    )
    return string.Template(page).substitute(
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data=json.dumps(data).replace("<", "\\u003c"),  # No token can end the element.
    )
