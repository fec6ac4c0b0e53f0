"""Reads and checks requests, and shapes responses, inside the graph of a signature."""

from collections.abc import Sequence

import tensorflow as tf

from t2t.exporting.graph_text import rows
from t2t.exporting.graph_text.rows import Rows
from t2t.inference.engine import sample_seeds
from t2t.tensors import Features, Tensor
from t2t.text.text_encoder import EOS_ID, PAD_ID

BYTES_PER_ID = 64  # A text with more bytes per permitted id is not even encoded.
_KEY = "batch_prediction_key"


def parse_examples(examples: Tensor, feature: str, spec: object) -> tuple[Tensor, Features]:
    """Returns a feature of serialized Examples, and the key that the response repeats."""
    specs = {feature: spec, _KEY: tf.io.FixedLenFeature([1], tf.int64, [0])}
    parsed = tf.io.parse_example(examples, specs)
    return parsed[feature], {_KEY: tf.cast(parsed[_KEY], tf.int32)}


def parse_ids(examples: Tensor, feature: str) -> tuple[Rows, Features]:
    """Returns each Example's ids before any EOS, and its key."""
    sparse, key = parse_examples(examples, feature, tf.io.VarLenFeature(tf.int64))
    ids = Rows(sparse.values, tf.cast(sparse.indices[:, 0], tf.int32), tf.size(examples))
    if feature == "inputs":  # A prompt may be empty.
        message = f"The feature {feature} is missing or empty in the Example at index"
        rows.refuse(tf.range(ids.size), ids.lengths() == 0, message)
    return without_padding(before_eos(ids)), key


def within_vocabulary(ids: Rows, size: int) -> Rows:
    """Refuses ids outside a vocabulary of that size, and returns them as int32."""
    is_outside = (ids.values < 0) | (ids.values >= size)
    rows.refuse(ids.values, is_outside, f"An id is outside the vocabulary of {size} ids:")
    # The assertion runs concurrently with what follows, which must not fail first.
    inside = tf.where(is_outside, tf.zeros_like(ids.values), ids.values)
    return ids.with_values(tf.cast(inside, tf.int32))


def within_limit(ids: Rows, limit: int) -> Rows:
    """Refuses rows that leave no room for an EOS."""
    message = f"An input has more than the limit of {limit} tokens. Its index is"
    rows.refuse(tf.range(ids.size), ids.lengths() >= limit, message)
    # The assertion runs concurrently with what follows, which must not exhaust the memory.
    return ids.select(tf.gather(ids.lengths() < limit, ids.row_ids))


def valid_texts(texts: Tensor, max_ids: int) -> Tensor:
    """Refuses texts that are too long to be worth encoding."""
    are_long = tf.strings.length(texts) > min(BYTES_PER_ID * max_ids, tf.int32.max)
    message = f"An input has too many bytes for the limit of {max_ids} tokens. Its index is"
    rows.refuse(tf.range(tf.size(texts)), are_long, message)
    return rows.valid_utf8(tf.where(are_long, "", texts))


def before_eos(ids: Rows) -> Rows:
    indices = tf.range(tf.size(ids.row_ids))
    ends = tf.where(ids.values == EOS_ID, indices, tf.int32.max)
    firsts = tf.math.unsorted_segment_min(ends, ids.row_ids, ids.size)
    return ids.select(indices < tf.gather(firsts, ids.row_ids))


def without_padding(ids: Rows) -> Rows:
    """Drops the zeros at the end of each row."""
    indices = tf.range(tf.size(ids.row_ids))
    lasts = tf.math.unsorted_segment_max(
        tf.where(ids.values != PAD_ID, indices, -1), ids.row_ids, ids.size
    )
    return ids.select(indices <= tf.gather(lasts, ids.row_ids))


def longest(lengths: Tensor) -> Tensor:
    """At least 1, even in an empty batch."""
    return tf.maximum(tf.reduce_max(lengths), 1)


def with_eos(ids: Tensor, lengths: Tensor) -> Tensor:
    """Puts an EOS after each row. The rows must be padded with at least one zero."""
    return ids + EOS_ID * tf.one_hot(lengths, tf.shape(ids)[1], dtype=tf.int32)


def seeds(seed: int, count: Tensor) -> Tensor:
    """Returns one per request. With a `seed`, each request gets the decoder's first sample."""
    if seed >= 0:
        return tf.fill([count], sample_seeds(seed, 1)[0])
    # Unlike tf.random.uniform, this ignores the seed of a training.
    return tf.raw_ops.RandomUniformInt(shape=[count], minval=0, maxval=2**31 - 1)


def ranked_classes(probabilities: Tensor, classes: int, return_all: bool) -> Features:
    """A classifier's response, with the likeliest class or with all classes in order."""
    scores, ids = tf.math.top_k(probabilities, classes)
    if not return_all:
        scores, ids = scores[:, 0], ids[:, 0]
    return {"outputs": ids, "scores": scores, "probabilities": probabilities}


def with_labels(response: Features, labels: Sequence[str]) -> Features:
    """Turns the ids of `ranked_classes` into names."""
    classes = tf.tile([labels], [tf.shape(response["outputs"])[0], 1])
    return response | {"outputs": tf.gather(labels, response["outputs"]), "classes": classes}
