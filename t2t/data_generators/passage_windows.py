"""Slides a window over a passage, with the question before it. Imports TensorFlow when called."""

from typing import Any, NamedTuple

from t2t.hparams import HParams
from t2t.text.text_encoder import EOS_ID
from t2t.text.wordpiece_encoder import SEPARATOR_ID


class Windows(NamedTuple):
    """A window's column c, counted with [CLS] as 0, holds the id `c + shift` of the whole."""

    ids: Any  # [windows, length]: the question, [SEP], a stretch of the passage, and an EOS.
    shifts: Any  # [windows]
    first: Any  # The passage's first column, and its last.
    last: Any


def windows(ids: Any, hparams: HParams) -> Windows:
    """Takes the question, [SEP], the whole passage and an EOS. The last window is full too."""
    import tensorflow as tf

    ids = tf.cast(ids, tf.int32)
    separator = tf.argmax(ids == SEPARATOR_ID, output_type=tf.int32)
    asked = tf.minimum(separator, min(hparams.max_question_length, hparams.max_length // 2))
    passage = ids[separator + 1 : -1]
    width = tf.minimum(hparams.max_length - asked - 2, tf.size(passage))
    spare, stride = tf.size(passage) - width, tf.clip_by_value(width, 1, hparams.doc_stride)
    starts = tf.minimum(tf.range(0, spare + stride, stride), spare)

    def in_each(part: Any) -> Any:
        return tf.tile([part], [tf.size(starts), 1])

    stretches = tf.gather(passage, starts[:, None] + tf.range(width))
    rows = [in_each(ids[:asked]), in_each([SEPARATOR_ID]), stretches, in_each([EOS_ID])]
    return Windows(tf.concat(rows, 1), starts + separator - asked - 1, asked + 2, asked + 1 + width)
