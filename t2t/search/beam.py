"""Beam search with the length penalty of Wu et al. (2016)."""

from keras import ops

from t2t.backend import gather_rows
from t2t.search import loop
from t2t.search.constraints import IMPOSSIBLE, Constraints, is_possible
from t2t.search.likeliest import first, likeliest, top_k
from t2t.search.terms import Terms
from t2t.tensors import Features, Tensor

# Hypotheses are ranked by score. Those cut at the length limit rank below all that ended.
_CUT_RANK = -1e6
_ABSENT = IMPOSSIBLE


def length_penalty(length: Tensor, alpha: Tensor) -> Tensor:
    return ((5.0 + ops.cast(length, "float32")) / 6.0) ** alpha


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
    max_steps: int | None = None,
    constraints: Constraints = Constraints(),  # noqa: B008
    forced: Tensor | None = None,
) -> loop.Hypotheses:
    """Searches each sentence for at most its `limits` steps.

    A sentence stops as soon as no open beam can overtake its best hypothesis or, unless
    `best_only`, its last one. For `max_steps`, see `loop.decode`. Where the constraints leave too
    few hypotheses, the others have the length 0. An EOS among the first `forced` tokens ends none.
    """
    batch = ops.shape(limits)[0]
    steps = loop.steps_of(limits, max_steps)
    beams = ops.zeros((batch, beam_size), "float32")
    sequences = ops.zeros((batch, beam_size, steps), "int32")
    terms = next((one for one in constraints.members if isinstance(one, Terms)), None)
    state = {
        "limits": limits,
        # After costly terms the length penalty would reward padding, so it ends at a deadline.
        "horizons": limits if terms is None else terms.start["steps_left"],
        "prefix_lengths": prefix_lengths,
        **({} if forced is None else {"forced": forced}),
        "open_ids": sequences,
        # All beams start alike, so only one of them may branch.
        "open_log_probs": beams + ops.array([0.0] + [_ABSENT] * (beam_size - 1), "float32"),
        "ids": sequences,
        "lengths": ops.zeros((batch, beam_size), "int32"),
        "scores": beams,
        "ranks": beams + _ABSENT,
        **constraints.start(beam_size),
    }

    def choose(state: Features, logits: Tensor, step: Tensor) -> loop.Choice:
        # At most `beam_size` candidates are an EOS, so twice as many always refill the beam.
        log_probs, parents, tokens, may_stop = _extensions(state, logits, constraints)
        ids = loop.with_token(gather_rows(state["open_ids"], parents), tokens, step)
        ends = tokens == eos_id
        if forced is not None:
            ends &= (step >= state["forced"])[:, None]
        at_limit = step + 1 >= state["limits"]

        scores = log_probs / length_penalty(state["prefix_lengths"] + step + 1, alpha)[:, None]
        cut_ranks = _CUT_RANK - ops.arange(2 * beam_size, dtype="float32")
        rated = scores
        if terms is not None:
            length = state["prefix_lengths"] + ops.minimum(step + 1, state["horizons"])
            rated = log_probs / length_penalty(length, alpha)[:, None]
        ranks = ops.where(ends, rated, ops.where(at_limit[:, None], cut_ranks, _ABSENT))
        if constraints:
            ranks = ops.where(may_stop & is_possible(log_probs), ranks, _ABSENT)
        lengths = ops.zeros_like(tokens) + step + 1
        candidates = {"ids": ids, "lengths": lengths, "scores": scores, "ranks": ranks}
        pool = {name: ops.concatenate([state[name], new], 1) for name, new in candidates.items()}
        best = ops.top_k(pool["ranks"], beam_size)[1]
        state = state | {name: gather_rows(values, best) for name, values in pool.items()}

        kept = ops.top_k(ops.where(ends, _ABSENT, cut_ranks), beam_size)[1]
        open_log_probs = gather_rows(ops.where(ends, 2 * _ABSENT, log_probs), kept)
        tokens, parents = gather_rows(tokens, kept), gather_rows(parents, kept)
        state |= {"open_ids": gather_rows(ids, kept), "open_log_probs": open_log_probs}
        state |= constraints.advance(state, tokens, parents)

        longest = state["prefix_lengths"] + state["horizons"]
        best_possible = first(open_log_probs) / length_penalty(longest, alpha)
        done = at_limit | (state["ranks"][:, 0 if best_only else -1] > best_possible)
        if constraints:
            done |= ~is_possible(first(open_log_probs))
        return loop.Choice(state, tokens, parents, done)

    final = loop.decode(step_fn, start, choose, state, beam_size, max_steps)
    count = 1 if best_only else beam_size
    return loop.Hypotheses(*(final[name][:, :count] for name in loop.Hypotheses._fields))


def _extensions(
    state: Features, logits: Tensor, constraints: Constraints
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Returns log-probabilities, parent beams, tokens, and whether each may stop there.

    Each is [sentences, 2 * beams], with the candidates that most deserve a beam first.
    """
    so_far = state["open_log_probs"]
    beams, size = so_far.shape[1], logits.shape[1]
    per_beam = min(2 * beams, size)
    if constraints:
        scores = ops.reshape(ops.log_softmax(logits), (-1, beams, size))
        stages = constraints.restrict(state, scores)
        for member, own in zip(constraints.members, stages, strict=True):
            if isinstance(member, Terms):
                own_state = constraints.state_of(member, state)
                return member.extensions(own_state, so_far, stages[-1], own)
        top, tokens = top_k(ops.reshape(stages[-1], (-1, size)), per_beam)
    else:
        top, tokens = likeliest(logits, per_beam)  # [sentences * beams, per_beam]
    totals = ops.reshape(top + ops.reshape(so_far, [-1, 1]), [-1, beams * per_beam])
    best, indices = ops.top_k(totals, 2 * beams)
    tokens = gather_rows(ops.reshape(tokens, [-1, beams * per_beam]), indices)
    return best, indices // per_beam, tokens, True
