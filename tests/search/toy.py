"""A step function whose logits depend on the sentence and on all that was decoded so far."""

import numpy as np
import tensorflow as tf

from t2t.backend import write_slot
from t2t.search.loop import Start

EOS = 1
_STATES = 997


class Toy:
    def __init__(self, vocabulary, seed=0):
        self.table = np.random.default_rng(seed).normal(0, 1.5, (_STATES, vocabulary))

    def start(self, sentences):
        count = len(sentences)
        cache = tf.zeros([count, 0, 1], tf.int32)
        return Start(tf.zeros([count], tf.int32), 0, tf.constant(list(sentences)), cache)

    def step(self, ids, index, memory, cache):
        cache = write_slot(cache, ids[:, None, None] + 1, index)
        codes = tf.reduce_sum(cache[..., 0] * (tf.range(tf.shape(cache)[1]) + 2) ** 3, axis=1)
        codes = tf.reshape(codes, [tf.shape(memory)[0], -1]) + 101 * memory[:, None]
        table = tf.constant(self.table, tf.float32)
        return tf.gather(table, tf.reshape(codes, [-1]) % _STATES), cache

    def log_probs(self, sentence, history):
        """The same distribution, without TensorFlow or a cache."""
        code = sum((id_ + 1) * (place + 2) ** 3 for place, id_ in enumerate([0, *history]))
        logits = self.table[(code + 101 * sentence) % _STATES]
        return logits - np.logaddexp.reduce(logits)

    def log_prob(self, sentence, ids):
        return sum(self.log_probs(sentence, ids[:place])[id_] for place, id_ in enumerate(ids))


def as_lists(hypotheses):
    return [
        [ids[:length].tolist() for ids, length in zip(*sentence, strict=True)]
        for sentence in zip(hypotheses.ids.numpy(), hypotheses.lengths.numpy(), strict=True)
    ]
