"""Slides a window over a passage, with the question before it."""

from typing import Any, NamedTuple

from t2t.data_generators import array_ops
from t2t.hparams import HParams
from t2t.text.text_encoder import EOS_ID
from t2t.text.wordpiece_encoder import SEPARATOR_ID

USUAL_ANSWER_LENGTH = 30  # In pieces, as in BERT's own code.


class Windows(NamedTuple):
    """A window's column c, counted with [CLS] as 0, holds the id `c + shift` of the whole."""

    ids: Any  # [windows, length]: the question, [SEP], a part of the passage, and an EOS.
    shifts: Any  # [windows]
    first: Any  # The passage's first column, and its last.
    last: Any


def answer_length(hparams: HParams) -> int:
    return hparams.max_answer_length or USUAL_ANSWER_LENGTH


def question_limit(hparams: HParams) -> int:
    """The limit on a question's pieces in decoding. The passage needs the other positions."""
    return (hparams.max_positions - 1) // 2


def windows(ids: Any, hparams: HParams, *, decoding: bool = False) -> Windows:
    """Takes the question, [SEP], the whole passage and an EOS. The last window is full too.

    The ids are a NumPy array or a TensorFlow tensor, and so are the results. In decoding, windows
    grow beyond `max_length` where a whole question needs that.
    """
    ops = array_ops.of(ids)
    ids, length = ops.as_int32(ids), hparams.max_length
    separator = ops.argmax(ids == SEPARATOR_ID)
    limit = question_limit(hparams) if decoding else min(hparams.max_question_length, length // 2)
    question_length = ops.minimum(separator, limit)
    passage = ids[separator + 1 : -1]
    width = ops.minimum(
        ops.maximum(length, 2 * question_length) - question_length - 2, ops.size(passage)
    )
    # Windows overlap by an answer's length, up to half of their own, so that one holds it whole.
    max_stride = ops.maximum(width - answer_length(hparams) + 1, width // 2)
    spare, stride = (
        ops.size(passage) - width,
        ops.minimum(ops.maximum(max_stride, 1), hparams.doc_stride),
    )
    starts = ops.minimum(ops.arange(0, spare + stride, stride), spare)

    def in_each(part: Any) -> Any:
        return ops.tile([part], [ops.size(starts), 1])

    parts = ops.take(passage, starts[:, None] + ops.arange(width))
    rows = [in_each(ids[:question_length]), in_each([SEPARATOR_ID]), parts, in_each([EOS_ID])]
    return Windows(
        ops.as_int32(ops.concatenate(rows, 1)),
        starts + separator - question_length - 1,
        question_length + 2,
        question_length + 1 + width,
    )
