"""A step function whose logits depend on the sentence and on all that was decoded so far."""

import numpy as np
from keras import ops

from t2t import backend
from t2t.backend import write_slot
from t2t.search.loop import Start

EOS = 1
_STATES = 997


class Toy:
    def __init__(self, vocabulary, seed=0):
        self.table = np.random.default_rng(seed).normal(0, 1.5, (_STATES, vocabulary))

    def start(self, sentences):
        count = len(sentences)
        cache = ops.zeros((count, 0, 1), "int32")
        return Start(ops.zeros((count,), "int32"), 0, ops.array(list(sentences), "int32"), cache)

    def step(self, ids, index, memory, cache):
        cache = write_slot(cache, ids[:, None, None] + 1, index)
        codes = ops.sum(cache[..., 0] * (ops.arange(ops.shape(cache)[1]) + 2) ** 3, axis=1)
        codes = ops.reshape(codes, [ops.shape(memory)[0], -1]) + 101 * memory[:, None]
        table = ops.array(self.table, "float32")
        return ops.take(table, ops.reshape(codes, [-1]) % _STATES, axis=0), cache

    def log_probs(self, sentence, history):
        """The same distribution, in NumPy and without a cache."""
        code = sum((id_ + 1) * (place + 2) ** 3 for place, id_ in enumerate([0, *history]))
        logits = self.table[(code + 101 * sentence) % _STATES]
        return logits - np.logaddexp.reduce(logits)

    def log_prob(self, sentence, ids):
        return sum(self.log_probs(sentence, ids[:place])[id_] for place, id_ in enumerate(ids))


class RecurrentToy(Toy):
    """The same distribution from a running sum, beside a cache that it does not read."""

    def start(self, sentences):
        start = super().start(sentences)
        cache = {"sum": ops.zeros((len(sentences), 1, 1), "int32"), "unread": start.cache}
        return start._replace(cache=cache, has_slots={"sum": False, "unread": True})

    def step(self, ids, index, memory, cache):
        total = cache["sum"] + (ids[:, None, None] + 1) * (index + 2) ** 3
        codes = ops.reshape(total, (ops.shape(memory)[0], -1)) + 101 * memory[:, None]
        table = ops.array(self.table, "float32")
        logits = ops.take(table, ops.reshape(codes, [-1]) % _STATES, axis=0)
        return logits, cache | {"sum": total}


def steps_for(limits):
    """Returns the `max_steps` that the back end needs, if any."""
    return int(np.max(limits)) + -int(np.max(limits)) % 8 if backend.HAS_STATIC_SHAPES else None


def as_lists(hypotheses):
    return [
        [ids[:length].tolist() for ids, length in zip(*sentence, strict=True)]
        for sentence in zip(np.asarray(hypotheses.ids), np.asarray(hypotheses.lengths), strict=True)
    ]
