"""Greedy search and sampling."""

from typing import NamedTuple

from keras import ops

from t2t.backend import gather_rows
from t2t.search import loop
from t2t.search.constraints import Constraints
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
            logits, tokens = ops.top_k(logits, min(self.top_k or size, size))
            if self.top_k == 1:  # Keras's softmax would warn of a single token.
                return tokens[:, 0]
        probabilities = ops.softmax(logits / self.temperature)
        if self.top_p is not None:
            before = ops.pad(ops.cumsum(probabilities, axis=1)[:, :-1], [(0, 0), (1, 0)])
            probabilities = ops.where(before < self.top_p, probabilities, 0.0)
        cumulative = ops.cumsum(probabilities, axis=1)
        is_below = cumulative < (1.0 - uniforms[:, None]) * cumulative[:, -1:]
        indices = ops.sum(ops.cast(is_below, "int32"), axis=1)
        return indices if tokens is None else gather_rows(tokens, indices)


def sample(
    step_fn: loop.Step,
    start: loop.Start,
    limits: Tensor,
    *,
    eos_id: int | None,
    sampler: Sampler | None = None,
    max_steps: int | None = None,
    constraints: Constraints = Constraints(),  # noqa: B008
    forced: Tensor | None = None,
) -> loop.Hypotheses:
    """Takes a drawn token, or without a `sampler` the likeliest, until EOS or the limit.

    Scores are the model's own log-probabilities. The first `forced` tokens of each sentence add
    nothing to them, and use none of the sampler's numbers. For `max_steps`, see `loop.decode`.
    """
    batch = ops.shape(limits)[0]
    steps = loop.steps_of(limits, max_steps)
    state = {
        "limits": limits,
        "ids": ops.zeros((batch, steps), "int32"),
        "lengths": ops.zeros((batch,), "int32"),
        "scores": ops.zeros((batch,), "float32"),
        **({} if forced is None else {"forced": forced}),
        **constraints.start(1),
    }
    if sampler is not None:
        state["uniforms"] = sampler.uniforms

    def choose(state: Features, logits: Tensor, step: Tensor) -> loop.Choice:
        own_steps = step if forced is None else step - state["forced"]
        if sampler is None and not constraints:
            log_probs, tokens = (values[:, 0] for values in likeliest(logits, 1))
        else:
            scores = (
                constraints.restrict(state, logits[:, None])[-1][:, 0] if constraints else logits
            )
            if sampler is None:
                tokens = ops.cast(ops.argmax(scores, axis=1), "int32")
            else:
                last = ops.shape(state["uniforms"])[1] - 1
                column = ops.zeros_like(state["limits"]) + ops.clip(own_steps, 0, last)
                tokens = sampler.draw(scores, gather_rows(state["uniforms"], column))
            log_probs = ops.where(own_steps < 0, 0.0, gather_rows(ops.log_softmax(logits), tokens))
        state = state | {
            **constraints.advance(state, tokens[:, None]),
            "ids": loop.with_token(state["ids"], tokens, step),
            "lengths": state["lengths"] + 1,
            "scores": state["scores"] + log_probs,
        }
        done = step + 1 >= state["limits"]
        if eos_id is not None:
            done |= (tokens == eos_id) & (own_steps >= 0)
        return loop.Choice(state, tokens[:, None], None, done)

    final = loop.decode(step_fn, start, choose, state, 1, max_steps)
    return loop.Hypotheses(*(final[name][:, None] for name in loop.Hypotheses._fields))
