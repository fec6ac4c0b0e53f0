"""A model that finds answers in passages, as `t2t.load` returns it.

The model has `embeddings` and `span_logits`, as BERT does.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from keras import ops

from t2t.data_generators import array_ops
from t2t.data_generators.modality_type import ModalityType
from t2t.data_generators.own_files import passage_windows
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.inference.hypotheses import Hypothesis
from t2t.models.model import Model
from t2t.tasks.text.unbatched import UnbatchedModel
from t2t.tensors import Tensor
from t2t.text.wordpiece_encoder import SEPARATOR_ID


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
        (start, end), probability = best_answer(self.model, np.array(ids), self._in_windows)
        answer = text[offsets[start][0] : offsets[end - 1][1]] if start < end else ""
        return [Hypothesis(answer, float(probability))]


def best_answer(model: Model, ids: Any, in_windows: Callable[..., Any]) -> tuple[Any, Any]:
    """Takes a question, [SEP], a passage and an EOS, as an array or, in an export, as a tensor.

    Returns the answer's start and end among the ids, which are equal if there is none, and its
    probability in its window. As in BERT's own code, windows are compared by their logits, and
    "none" counts as in the window that is surest of an answer. `in_windows` runs a function on
    each window, as `UnbatchedModel._in_windows` does.
    """
    arrays, windows = array_ops.of(ids), passage_windows.windows(ids, model.hparams, decoding=True)
    spans, logits, probabilities = in_windows(
        _best_in_window, windows.ids, first=windows.first, last=windows.last
    )
    best, surest = arrays.argmax(logits[:, 0]), arrays.argmax(-logits[:, 1])
    may_decline = model.task.modalities["targets"] == ModalityType.SPAN_OR_NONE
    declines = logits[best, 0] <= (logits[surest, 1] if may_decline else -math.inf)
    span = arrays.where(declines, 0, spans[best] + windows.shifts[best])
    return span, arrays.where(declines, probabilities[surest, 1], probabilities[best, 0])


def _best_in_window(
    model: Model, window: Tensor, first: Tensor, last: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Returns the best span from column `first` to `last`. Its logit and probability come next.

    Each of those two is a pair, with that of "none" in second place.
    """
    ids = model.embeddings.add_special_tokens(window[None])
    starts, ends = ops.unstack(model.span_logits(ids)[0], 2)
    width = ops.shape(ids)[1]
    start, end = ops.arange(width)[:, None], ops.arange(width)
    allowed = (start >= first) & (start <= end) & (end <= last)
    allowed &= end - start < passage_windows.answer_length(model.hparams)
    logits = ops.reshape(ops.where(allowed, starts[:, None] + ends, -math.inf), [-1])
    best = ops.argmax(logits)
    choices = ops.stack([logits[best], starts[0] + ends[0]])
    probabilities = ops.exp(choices - ops.logsumexp(starts) - ops.logsumexp(ends))
    return ops.stack([best // width, best % width + 1]), choices, probabilities
