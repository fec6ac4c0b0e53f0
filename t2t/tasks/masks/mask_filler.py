"""A masked language model as `t2t.load` returns it, and as an export serves it.

The model has `embeddings`, `piece_states` and `piece_head`, as BERT does.
"""

from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from t2t.export import graph_requests
from t2t.export.graph_text import rows
from t2t.hparams import HParams
from t2t.inference.loaded_model import Hypothesis
from t2t.models.model import Model
from t2t.tasks.text.unbatched import UnbatchedModel, UnbatchedSignatures
from t2t.tensors import Features, Tensor
from t2t.text.wordpiece_encoder import FIRST_PIECE_ID, MASK, MASK_ID

_WINDOWS_AT_ONCE = 4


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
        pieces, log_probs = self._call(likeliest_pieces, ids=ids, count=count)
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


class MaskSignatures(UnbatchedSignatures):
    def from_examples(self, examples: Tensor) -> Features:
        ids, key = self._parse(examples, "targets")
        ids = self._fitted(ids)
        filled, scores = self._predict(ids)
        outputs = graph_requests.with_eos(tf.pad(filled, [[0, 0], [0, 1]]), ids.lengths())
        return key | {"outputs": outputs, "scores": scores}

    def from_texts(self, texts: Tensor) -> Features:
        texts = self._valid(texts)
        ids = self._pieces.encode(texts)
        filled, scores = self._predict(self._fitted(ids))
        # The nth mask of a text follows its nth part. Those past max_input_size stay masks.
        parts = rows.split(texts, MASK)
        cells = tf.stack([ids.row_ids, ids.columns()], axis=1)[ids.values == MASK_ID]
        width = graph_requests.longest(ids.lengths())
        whole = tf.pad(filled, [[0, 0], [0, width]], constant_values=MASK_ID)
        is_followed = parts.row_ids == rows.after(parts.row_ids, -1)
        written = tf.tensor_scatter_nd_update(
            tf.fill(tf.shape(parts.values), " "),
            tf.where(is_followed),
            self._pieces.as_written(
                tf.where(cells[:, 1] < self._limit - 1, tf.gather_nd(whole, cells), MASK_ID)
            ),
        )
        joined = tf.where(
            tf.strings.substr(written, 0, 1) == " ",
            parts.values + tf.strings.regex_replace(written, "^ ", ""),
            tf.strings.regex_replace(parts.values, " +$", "") + written,
        )
        outputs = tf.where(rows.strip(texts) == "", "", parts.with_values(joined).joined())
        return {"outputs": outputs, "scores": scores}

    def _predict_one(self, ids: Tensor, width: Tensor) -> tuple[Tensor, Tensor]:
        pieces, log_probs = likeliest_pieces(self._model, ids, 1)
        filled = tf.tensor_scatter_nd_update(ids[:-1], tf.where(ids == MASK_ID), pieces[:, 0])
        return tf.pad(filled, [[0, width - tf.size(filled)]]), tf.reduce_sum(log_probs)


def likeliest_pieces(model: Model, ids: Tensor, count: Tensor) -> tuple[Tensor, Tensor]:
    """Takes one text with its EOS. Returns ids and log-probabilities, [masks, count].

    A text beyond the positions is read in windows, and each mask in the one that it is most
    central to.
    """
    size = tf.size(ids) - 1
    width = tf.minimum(size, model.embeddings.length - 2)
    masks = tf.cast(tf.where(ids == MASK_ID)[:, 0], tf.int32)
    # Some kernels fail on no rows, so [CLS] is scored too, at -1.
    positions = tf.pad(masks, [[1, 0]], constant_values=-1)
    stride = tf.maximum(width // 2, 1)
    starts = tf.clip_by_value((positions - width // 4) // stride * stride, 0, size - width)
    distinct, windows = tf.unique(starts)

    def read(start: Tensor) -> Tensor:
        window = tf.concat([ids[start : start + width], ids[-1:]], 0)
        return model.piece_states(model.embeddings.add_special_tokens(window[None]))[0]

    states = tf.map_fn(
        read,
        distinct,
        fn_output_signature=model.compute_dtype,
        parallel_iterations=_WINDOWS_AT_ONCE,
    )
    at_masks = tf.gather_nd(states, tf.stack([windows, positions - starts + 1], axis=1))
    logits = model.piece_head(at_masks, model.embeddings.pieces)[1:]
    log_probs = tf.nn.log_softmax(logits)[:, FIRST_PIECE_ID:]
    best = tf.math.top_k(log_probs, tf.minimum(count, tf.shape(log_probs)[1]))
    return best.indices + FIRST_PIECE_ID, best.values


def _joined(text: str, written: str) -> str:
    """Appends a piece. One that continues a word takes no space before it."""
    return text + written[1:] if written.startswith(" ") else text.rstrip(" ") + written
