"""The signatures of a masked language model."""

import tensorflow as tf

from t2t.exporting import graph_requests
from t2t.exporting.graph_text import rows
from t2t.tasks.masks.mask_filler import likeliest_pieces, window_states, windows_around
from t2t.tasks.text.unbatched_signatures import WINDOWS_AT_ONCE, UnbatchedSignatures
from t2t.tensors import Features, Tensor
from t2t.text.wordpiece_encoder import MASK, MASK_ID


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
        pieces, log_probs = likeliest_pieces(self._model, self._states_at_masks(ids), 1)
        filled = tf.tensor_scatter_nd_update(ids[:-1], tf.where(ids == MASK_ID), pieces[1:, 0])
        return tf.pad(filled, [[0, width - tf.size(filled)]]), tf.reduce_sum(log_probs[1:])

    def _states_at_masks(self, ids: Tensor) -> Tensor:
        """Some kernels fail on no rows, so the first is that of [CLS], at -1."""
        masks = tf.cast(tf.where(ids == MASK_ID)[:, 0], tf.int32)
        positions = tf.pad(masks, [[1, 0]], constant_values=-1)
        starts, width = windows_around(self._model, ids, positions)
        distinct, windows = tf.unique(starts)

        def read(start: Tensor) -> Tensor:
            return window_states(self._model, tf.concat([ids[start : start + width], ids[-1:]], 0))

        states = tf.map_fn(
            read, distinct, fn_output_signature=tf.float32, parallel_iterations=WINDOWS_AT_ONCE
        )
        return tf.gather_nd(states, tf.stack([windows, positions - starts + 1], axis=1))
