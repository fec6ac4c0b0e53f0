"""Greedy search and sampling."""

from typing import NamedTuple

import tensorflow as tf

from t2t.search import loop
from t2t.search.likeliest import likeliest
from t2t.tensors import Features, Tensor


class Sampler(NamedTuple):
    """Draws tokens by inverting their distribution at given uniform numbers.

    The caller owns the randomness, so a sentence's sample does not depend on its batch.
    """

    uniforms: Tensor  # [batch, steps], in [0, 1).
    temperature: Tensor
    top_k: int = 0  # 0 keeps all tokens.
    top_p: Tensor | None = None

    def draw(self, logits: Tensor, uniforms: Tensor) -> Tensor:
        tokens = None
        if self.top_k or self.top_p is not None:
            size = logits.shape[1]
            logits, tokens = tf.math.top_k(logits, min(self.top_k or size, size))
        probabilities = tf.nn.softmax(logits / self.temperature)
        if self.top_p is not None:
            before = tf.cumsum(probabilities, axis=1, exclusive=True)
            probabilities = tf.where(before < self.top_p, probabilities, 0.0)
        cumulative = tf.cumsum(probabilities, axis=1)
        is_below = cumulative < (1.0 - uniforms[:, None]) * cumulative[:, -1:]
        indices = tf.reduce_sum(tf.cast(is_below, tf.int32), axis=1)
        return indices if tokens is None else tf.gather(tokens, indices, batch_dims=1)


def sample(
    step_fn: loop.Step,
    start: loop.Start,
    limits: Tensor,
    *,
    eos_id: int | None,
    sampler: Sampler | None = None,
    max_steps: Tensor | None = None,
) -> loop.Hypotheses:
    """Takes a drawn token, or without a `sampler` the likeliest, until EOS or the limit.

    Scores are the model's own log-probabilities. A constant `max_steps` fixes every shape.
    """
    batch = tf.shape(limits)[0]
    steps = tf.reduce_max(limits) if max_steps is None else max_steps
    state = {
        "limits": limits,
        "ids": tf.zeros([batch, steps], tf.int32),
        "lengths": tf.zeros([batch], tf.int32),
        "scores": tf.zeros([batch]),
    }
    if sampler is not None:
        state["uniforms"] = sampler.uniforms

    def choose(state: Features, logits: Tensor, step: Tensor) -> loop.Choice:
        if sampler is None:
            log_probs, tokens = (values[:, 0] for values in likeliest(logits, 1))
        else:
            tokens = sampler.draw(logits, tf.gather(state["uniforms"], step, axis=1))
            log_probs = tf.gather(tf.nn.log_softmax(logits), tokens, batch_dims=1)
        state = state | {
            "ids": state["ids"] + tokens[:, None] * tf.one_hot(step, steps, dtype=tf.int32),
            "lengths": state["lengths"] + 1,
            "scores": state["scores"] + log_probs,
        }
        done = step + 1 >= state["limits"]
        if eos_id is not None:
            done |= tokens == eos_id
        return loop.Choice(state, tokens[:, None], None, done)

    final = loop.decode(step_fn, start, choose, state, 1, steps, max_steps is not None)
    return loop.Hypotheses(*(final[name][:, None] for name in loop.Hypotheses._fields))
