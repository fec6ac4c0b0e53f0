"""Shortens WordPiece inputs. Of a pair of texts, the longer loses its end first.

The result is that of `longest_first` in the `tokenizers` library. A back end is imported when used.
"""

from typing import Any

import numpy as np

from t2t.hparams import HParams
from t2t.text.text_encoder import EOS_ID, PAD_ID
from t2t.text.wordpiece_encoder import SEPARATOR_ID, WordPieceEncoder


def longest_first(ids: list[int], length: int) -> list[int]:
    """Takes a text or a pair without an EOS, and returns at most `length` ids."""
    if len(ids) <= length or SEPARATOR_ID not in ids or length < 1:
        return ids[:length]
    first = ids.index(SEPARATOR_ID)
    second, room = len(ids) - first - 1, length - 1
    kept = min(first, max(room - second, (room + (first > second)) // 2))
    return ids[:kept] + ids[first : first + length - kept]


def longest_first_batch(ids: Any, length: int) -> Any:
    """The same for int32 rows that end in an EOS and padding. `length` counts the EOS too."""
    from keras import ops

    from t2t import backend

    sizes = ops.sum(ids != PAD_ID, 1, keepdims=True)
    in_first = ops.cumsum(ops.cast(ids == SEPARATOR_ID, "int32"), 1) == 0
    first = ops.sum(in_first & (ids != PAD_ID), 1, keepdims=True)
    second, room = sizes - first - 2, length - 2
    half = (room + ops.cast(first > second, "int32")) // 2
    kept = ops.minimum(first, ops.maximum(room - second, half))
    dropped = ops.where((first < sizes) & (sizes > length), first - kept, 0)
    columns = ops.arange(ops.shape(ids[:, :length])[1])[None]
    rows = backend.gather_rows(ids, ops.where(columns < kept, columns, columns + dropped))
    return ops.where((columns == length - 1) & (sizes > length), EOS_ID, rows)


def input_limit(problem: Any, hparams: HParams, mode: str) -> int:
    """The length to which a classifier's WordPiece input is shortened, or 0.

    That is `max_input_seq_length`. A model with a fixed number of positions also trains on inputs
    over `max_length`, shortened as they are in decoding.
    """
    limits = [hparams.get("max_input_seq_length", 0)]
    if mode == "train" and "max_positions" in hparams:
        limits.append(hparams.max_length)
    length = min((limit for limit in limits if limit > 0), default=0)
    if not length:
        return 0
    encoder = problem.get_hparams(hparams).vocabulary.get("inputs")
    return length if isinstance(encoder, WordPieceEncoder) else 0


def fit_to_length(ids: Any, length: int) -> Any:
    """Shortens one input, an array or a TensorFlow tensor, and keeps its EOS."""
    if isinstance(ids, np.ndarray):
        if len(ids) <= length:
            return ids
        return np.array([*longest_first(ids[:-1].tolist(), length - 1), EOS_ID], ids.dtype)
    import tensorflow as tf

    ids = tf.cast(tf.reshape(ids, [-1]), tf.int64)
    fitted = tf.numpy_function(lambda one: fit_to_length(one, length), [ids], tf.int64, False)
    return tf.ensure_shape(fitted, [None])
