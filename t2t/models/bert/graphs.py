"""From ids to answers and to the pieces under masks, for decoding and exports alike."""

import math

import tensorflow as tf

from t2t.data_generators.modality_type import ModalityType
from t2t.data_generators.own_files import passage_windows
from t2t.models.bert.model import Bert
from t2t.tensors import Tensor
from t2t.text.wordpiece_encoder import FIRST_PIECE_ID, MASK_ID

_WINDOWS_AT_ONCE = 4


def likeliest_pieces(model: Bert, ids: Tensor, count: Tensor) -> tuple[Tensor, Tensor]:
    """Takes one text with its EOS. Returns ids and log-probabilities, [masks, count].

    A text beyond the positions is read in windows, and each mask in the one that it is most
    central to.
    """
    size = tf.size(ids) - 1
    width = tf.minimum(size, model.embeddings.length - 2)
    # Some kernels fail on no rows, so [CLS] is scored too, at -1.
    places = tf.pad(tf.cast(tf.where(ids == MASK_ID)[:, 0], tf.int32), [[1, 0]], constant_values=-1)
    stride = tf.maximum(width // 2, 1)
    starts = tf.clip_by_value((places - width // 4) // stride * stride, 0, size - width)
    distinct, windows = tf.unique(starts)

    def read(start: Tensor) -> Tensor:
        window = tf.concat([ids[start : start + width], ids[-1:]], 0)
        return model.piece_states(model.embeddings.framed(window[None]))[0]

    states = tf.map_fn(
        read,
        distinct,
        fn_output_signature=model.compute_dtype,
        parallel_iterations=_WINDOWS_AT_ONCE,
    )
    at_masks = tf.gather_nd(states, tf.stack([windows, places - starts + 1], axis=1))
    logits = model.piece_head(at_masks, model.embeddings.pieces)[1:]
    log_probs = tf.nn.log_softmax(logits)[:, FIRST_PIECE_ID:]
    best = tf.math.top_k(log_probs, tf.minimum(count, tf.shape(log_probs)[1]))
    return best.indices + FIRST_PIECE_ID, best.values


def best_answer(model: Bert, ids: Tensor) -> tuple[Tensor, Tensor]:
    """Takes a question, [SEP], a passage and an EOS.

    Returns the answer's start and end among the ids, which are equal if there is none, and its
    probability in its window. As in BERT's own code, windows are compared by their logits, and
    "none" counts as in the window that is surest of an answer.
    """
    windows = passage_windows.windows(ids, model.hparams, decoding=True)

    def in_window(row: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        starts, ends = tf.unstack(model.span_logits(model.embeddings.framed(row[None]))[0], 2)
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
