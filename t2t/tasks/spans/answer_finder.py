"""A model that finds answers in passages, as `t2t.load` returns it and as an export serves it.

The model has `embeddings` and `span_logits`, as BERT does.
"""

import math
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from t2t.data_generators.modality_type import ModalityType
from t2t.data_generators.own_files import passage_windows
from t2t.errors import UserError
from t2t.export import graph_requests
from t2t.export.graph_text import rows
from t2t.export.graph_text.rows import Rows
from t2t.hparams import HParams
from t2t.inference.loaded_model import Hypothesis
from t2t.models.model import Model
from t2t.tasks.text.unbatched import UnbatchedModel, UnbatchedSignatures
from t2t.tensors import Features, Tensor
from t2t.text.wordpiece_encoder import SEPARATOR_ID

_WINDOWS_AT_ONCE = 4


class AnswerFinder(UnbatchedModel):
    """Takes a question, a tab and a passage. Returns a span of the passage, or "" for none."""

    purpose = "finds answers"

    def stored_texts(self, split_name: str) -> Iterator[tuple[str, list[str]]]:
        """A question that decoding would refuse is shortened, so that it still counts."""
        max_length = passage_windows.question_limit(self.experiment.hparams)
        for text, answers in self.experiment.problem.cases(self.experiment.data_dir, split_name):
            question, _, passage = text.partition("\t")
            _, offsets = self._pieces.encode_with_offsets(f"{question}\t")
            kept = question[: offsets[max_length][0]] if len(offsets) > max_length + 1 else question
            yield f"{kept}\t{passage}", answers

    def _check(self, ids: list[int], line: int) -> None:
        max_length = passage_windows.question_limit(self.experiment.hparams)
        if len(ids) > 1 and SEPARATOR_ID not in ids[: max_length + 1]:
            raise UserError(
                f"The question on line {line + 1} leaves no room for its passage. It may have "
                f"{max_length} tokens, and fewer than max_input_size."
            )

    def _decode(
        self, text: str, ids: list[int], offsets: list[Any], options: HParams
    ) -> list[Hypothesis]:
        (start, end), probability = self._call(best_answer, ids=ids)
        answer = text[offsets[start][0] : offsets[end - 1][1]] if start < end else ""
        return [Hypothesis(answer, float(probability))]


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
        return best_answer(self._model, ids)


def best_answer(model: Model, ids: Tensor) -> tuple[Tensor, Tensor]:
    """Takes a question, [SEP], a passage and an EOS.

    Returns the answer's start and end among the ids, which are equal if there is none, and its
    probability in its window. As in BERT's own code, windows are compared by their logits, and
    "none" counts as in the window that is surest of an answer.
    """
    windows = passage_windows.windows(ids, model.hparams, decoding=True)

    def in_window(row: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        starts, ends = tf.unstack(
            model.span_logits(model.embeddings.add_special_tokens(row[None]))[0], 2
        )
        first, last = tf.range(tf.size(starts))[:, None], tf.range(tf.size(starts))
        allowed = (first >= windows.first) & (first <= last) & (last <= windows.last)
        allowed &= last - first < passage_windows.answer_length(model.hparams)
        logits = tf.reshape(tf.where(allowed, starts[:, None] + ends, -math.inf), [-1])
        best = tf.argmax(logits, output_type=tf.int32)
        span = tf.stack([best // tf.size(starts), best % tf.size(starts) + 1])
        choices = tf.stack([logits[best], starts[0] + ends[0]])
        return span, choices, choices - tf.reduce_logsumexp(starts) - tf.reduce_logsumexp(ends)

    spans, logits, log_probs = tf.map_fn(
        in_window,
        windows.ids,
        fn_output_signature=(tf.int32, tf.float32, tf.float32),
        parallel_iterations=_WINDOWS_AT_ONCE,
    )
    best, surest = tf.argmax(logits[:, 0]), tf.argmin(logits[:, 1])
    may_decline = model.task.modalities["targets"] == ModalityType.SPAN_OR_NONE
    declines = logits[best, 0] <= (logits[surest, 1] if may_decline else -math.inf)
    span = tf.where(declines, 0, spans[best] + windows.shifts[best])
    log_prob = tf.where(declines, log_probs[surest, 1], log_probs[best, 0])
    return tf.ensure_shape(span, [2]), tf.exp(log_prob)
