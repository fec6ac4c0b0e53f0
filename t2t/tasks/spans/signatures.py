"""The signatures of a model that finds answers in passages."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from t2t.data_generators.own_files import passage_windows
from t2t.exporting import graph_requests
from t2t.exporting.graph_text import rows
from t2t.exporting.graph_text.rows import Rows
from t2t.tasks.spans.answer_finder import best_answer
from t2t.tasks.text.unbatched_signatures import WINDOWS_AT_ONCE, UnbatchedSignatures
from t2t.tensors import Features, Tensor
from t2t.text.wordpiece_encoder import SEPARATOR_ID


class AnswerSignatures(UnbatchedSignatures):
    def from_examples(self, examples: Tensor) -> Features:
        ids, key = self._parse(examples, "inputs")
        separators = ids.select(ids.values == SEPARATOR_ID).lengths()
        message = "No [SEP] follows the question in the Example at index"
        rows.refuse(tf.range(ids.size), separators == 0, message)
        spans, scores = self._predict(ids)
        start, end = tf.unstack(tf.gather(spans, ids.row_ids), 2, axis=1)
        answers = ids.select((ids.columns() >= start) & (ids.columns() < end))
        outputs = answers.padded(graph_requests.longest(answers.lengths()) + 1)
        outputs = graph_requests.with_eos(outputs, answers.lengths())
        spans = tf.ensure_shape(spans, [None, 2])
        return key | {"outputs": outputs, "scores": scores, "spans": spans}

    def from_texts(self, texts: Tensor) -> Features:
        texts = self._valid(texts)
        ids, starts, ends = self._pieces.encode_with_offsets(texts)
        spans, scores = self._predict(ids)
        firsts = tf.cumsum(ids.lengths(), exclusive=True)
        is_found = spans[:, 0] < spans[:, 1]

        def character(offsets: Tensor, piece: Tensor) -> Tensor:
            return tf.gather(tf.pad(offsets, [[1, 0]]), tf.where(is_found, firsts + piece + 1, 0))

        start, end = character(starts, spans[:, 0]), character(ends, spans[:, 1] - 1)
        outputs = tf.strings.substr(texts, start, end - start, unit="UTF8_CHAR")
        return {"outputs": outputs, "scores": tf.where(ids.lengths() > 0, scores, 0.0)}

    def _predict(self, ids: Rows) -> tuple[Tensor, Tensor]:
        ids, max_length = self._fitted(ids), passage_windows.question_limit(self._model.hparams)
        is_separator = (ids.values == SEPARATOR_ID) & (ids.columns() <= max_length)
        separators = ids.select(is_separator).lengths()
        message = f"A question has more than the limit of {max_length} tokens. Its index is"
        rows.refuse(tf.range(ids.size), (ids.lengths() > 0) & (separators == 0), message)
        return super()._predict(ids)

    def _predict_one(self, ids: Tensor, width: Tensor) -> tuple[Tensor, Tensor]:
        def in_windows(function: Callable[..., Any], windows: Tensor, **integers: Tensor) -> Any:
            return tf.map_fn(
                lambda window: function(self._model, window, **integers),
                windows,
                fn_output_signature=(tf.int32, tf.float32, tf.float32),
                parallel_iterations=WINDOWS_AT_ONCE,
            )

        span, probability = best_answer(self._model, ids, in_windows)
        return tf.ensure_shape(span, [2]), probability
