"""A masked language model as `t2t.load` returns it.

The model has `embeddings`, `piece_states` and `piece_head`, as BERT does.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from keras import ops

from t2t import backend
from t2t.data_generators import array_ops
from t2t.hparams import HParams
from t2t.inference.hypotheses import Hypothesis
from t2t.layers.precision import full
from t2t.models.model import Model
from t2t.tasks.text.unbatched import UnbatchedModel
from t2t.tensors import Features, Tensor
from t2t.text.wordpiece_encoder import FIRST_PIECE_ID, MASK, MASK_ID


class MaskFiller(UnbatchedModel):
    """Returns a text with each [MASK] replaced by a piece, and the rest as it was typed."""

    purpose = f"fills in {MASK}"

    def stored_texts(self, split_name: str) -> Iterator[tuple[str, list[str]]]:
        """Yields each text with its middle piece masked, and the text itself."""
        for example in self.split(split_name).unpacked_examples():
            ids = example["targets"].tolist()
            text = self._pieces.decode(ids)
            if ordinary := [n for n, id_ in enumerate(ids) if id_ >= FIRST_PIECE_ID]:
                ids[ordinary[len(ordinary) // 2]] = MASK_ID
            yield self._pieces.decode(ids), [text]

    def _decode(
        self, text: str, ids: list[int], offsets: list[Any], options: HParams
    ) -> list[Hypothesis]:
        count = options.beam_size if options.return_beams else 1
        pieces, log_probs = (
            self._likeliest_pieces(np.array(ids), count) if MASK_ID in ids else ([], [])
        )
        parts = text.split(MASK, len(pieces))
        best = [Hypothesis(parts[0], 0.0)]
        for some, scores, rest in zip(pieces, log_probs, parts[1:], strict=True):
            longer = [
                Hypothesis(
                    _joined(start, self._pieces.as_written(id_)) + rest, total + float(score)
                )
                for start, total in best
                for id_, score in zip(some, scores, strict=True)
            ]
            best = sorted(longer, key=lambda one: -one.score)[:count]
        return best

    def _likeliest_pieces(self, ids: np.ndarray, count: int) -> tuple[Any, Any]:
        masks = np.flatnonzero(ids == MASK_ID)
        starts, width = windows_around(self.model, ids, masks)
        distinct, numbers = np.unique(starts, return_inverse=True)
        windows = np.stack([np.append(ids[start : start + width], ids[-1]) for start in distinct])
        states = self._in_windows(window_states, windows)[numbers, masks - starts + 1]
        if backend.HAS_STATIC_SHAPES:
            states = np.resize(states, (1 << (len(masks) - 1).bit_length(), states.shape[1]))

        def score(given: Features) -> tuple[Tensor, Tensor]:
            vectors = backend.ensure_shape(given["states"], [None, states.shape[1]])
            return likeliest_pieces(self.model, vectors, count)

        pieces, log_probs = self.engine.run(("pieces", count), score, {"states": states})
        return pieces[: len(masks)], log_probs[: len(masks)]


def windows_around(model: Model, ids: Any, positions: Any) -> tuple[Any, Any]:
    """Takes one text with its EOS. Returns the start of each position's window, and their width.

    A text beyond the model's positions is read in windows, and each mask in the one that it is
    most central to. The arguments are NumPy arrays or, in an export, TensorFlow's tensors.
    """
    arrays = array_ops.of(ids)
    size = arrays.size(ids) - 1
    width = arrays.minimum(size, model.embeddings.length - 2)
    stride = arrays.maximum(width // 2, 1)
    starts = arrays.maximum((positions - width // 4) // stride * stride, 0)
    return arrays.minimum(starts, size - width), width


def window_states(model: Model, window: Tensor) -> Tensor:
    """Takes ids that end in an EOS. Returns a vector for [CLS], and then one for each id."""
    return full(model.piece_states(model.embeddings.add_special_tokens(window[None]))[0])


def likeliest_pieces(model: Model, states: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Returns ids and log-probabilities, [masks, count], for the masks' vectors."""
    log_probs = ops.log_softmax(model.piece_head(states, model.embeddings.pieces))
    ordinary = log_probs[:, FIRST_PIECE_ID:]
    best, indices = ops.top_k(ordinary, min(count, ordinary.shape[1]))
    return indices + FIRST_PIECE_ID, best


def _joined(text: str, written: str) -> str:
    """Appends a piece. One that continues a word takes no space before it."""
    return text + written[1:] if written.startswith(" ") else text.rstrip(" ") + written
