"""Beam search with the length penalty of Wu et al. (2016)."""

import tensorflow as tf

from t2t.search import loop
from t2t.search.likeliest import likeliest
from t2t.tensors import Features, Tensor

# Hypotheses are ranked by score. Those cut at the length limit rank below all that ended.
_CUT_RANK = -1e6
_ABSENT = -1e9


def length_penalty(length: Tensor, alpha: Tensor) -> Tensor:
    return ((5.0 + tf.cast(length, tf.float32)) / 6.0) ** alpha


def beam_search(
    step_fn: loop.Step,
    start: loop.Start,
    limits: Tensor,
    prefix_lengths: Tensor,
    *,
    beam_size: int,
    alpha: Tensor,
    eos_id: int,
    best_only: bool = True,
    max_steps: Tensor | None = None,
) -> loop.Hypotheses:
    """Searches each sentence for at most its `limits` steps.

    A sentence stops as soon as no open beam can overtake its best hypothesis or, unless
    `best_only`, its last one. A constant `max_steps` fixes every shape, for XLA.
    """
    batch = tf.shape(limits)[0]
    steps = tf.reduce_max(limits) if max_steps is None else max_steps
    beams = tf.zeros([batch, beam_size])
    sequences = tf.zeros([batch, beam_size, steps], tf.int32)
    state = {
        "limits": limits,
        "prefix_lengths": prefix_lengths,
        "open_ids": sequences,
        # All beams start alike, so only one of them may branch.
        "open_log_probs": beams + ([0.0] + [_ABSENT] * (beam_size - 1)),
        "ids": sequences,
        "lengths": tf.zeros([batch, beam_size], tf.int32),
        "scores": beams,
        "ranks": beams + _ABSENT,
    }

    def choose(state: Features, logits: Tensor, step: Tensor) -> loop.Choice:
        # At most `beam_size` candidates are an EOS, so twice as many always refill the beam.
        log_probs, parents, tokens = _best_extensions(state["open_log_probs"], logits)
        ids = _pick(state["open_ids"], parents)
        ids += tokens[..., None] * tf.one_hot(step, steps, dtype=tf.int32)
        ends = tokens == eos_id
        at_limit = step + 1 >= state["limits"]

        scores = log_probs / length_penalty(state["prefix_lengths"] + step + 1, alpha)[:, None]
        cut_ranks = _CUT_RANK - tf.range(2.0 * beam_size)
        ranks = tf.where(ends, scores, tf.where(at_limit[:, None], cut_ranks, _ABSENT))
        lengths = tf.zeros_like(tokens) + step + 1
        candidates = {"ids": ids, "lengths": lengths, "scores": scores, "ranks": ranks}
        pool = {name: tf.concat([state[name], new], 1) for name, new in candidates.items()}
        best = tf.math.top_k(pool["ranks"], beam_size).indices
        state = state | {name: _pick(values, best) for name, values in pool.items()}

        open_log_probs, kept = tf.math.top_k(tf.where(ends, 2 * _ABSENT, log_probs), beam_size)
        state |= {"open_ids": _pick(ids, kept), "open_log_probs": open_log_probs}

        longest = state["prefix_lengths"] + state["limits"]
        best_possible = open_log_probs[:, 0] / length_penalty(longest, alpha)
        done = at_limit | (state["ranks"][:, 0 if best_only else -1] > best_possible)
        return loop.Choice(state, _pick(tokens, kept), _pick(parents, kept), done)

    final = loop.decode(step_fn, start, choose, state, beam_size, steps, max_steps is not None)
    count = 1 if best_only else beam_size
    return loop.Hypotheses(*(final[name][:, :count] for name in loop.Hypotheses._fields))


def _best_extensions(log_probs: Tensor, logits: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Returns log-probabilities, parent beams and tokens, each [sentences, 2 * beams]."""
    beams = log_probs.shape[1]
    per_beam = min(2 * beams, logits.shape[1])
    top, tokens = likeliest(logits, per_beam)  # [sentences * beams, per_beam]
    totals = tf.reshape(top + tf.reshape(log_probs, [-1, 1]), [-1, beams * per_beam])
    best, indices = tf.math.top_k(totals, 2 * beams)
    return best, indices // per_beam, _pick(tf.reshape(tokens, [-1, beams * per_beam]), indices)


def _pick(values: Tensor, indices: Tensor) -> Tensor:
    return tf.gather(values, indices, batch_dims=1)
