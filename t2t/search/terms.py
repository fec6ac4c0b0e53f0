"""Required terms, by the dynamic beam allocation of Post and Vilar (2018).

A term costs probability, so plain beam search would drop the hypotheses that hold it. Here they
compete only within their bank, with those that have come as far through the terms.
"""

import numpy as np
from keras import ops

from t2t.backend import gather_rows
from t2t.search.constraints import IMPOSSIBLE, Constraint, is_possible
from t2t.search.likeliest import top_k
from t2t.tensors import Features, Tensor
from t2t.text.spelling import ENDS_WORD, STARTS_WORD

_FREE_TOKENS = 4  # How many of each beam's likeliest tokens are tried, beside the terms'.
_LAST_RESORT = 100.0  # The price of a term's token that a weaker constraint bans.


class Terms(Constraint):
    """`patterns` is [sentences, terms, length], padded with zeros.

    A pattern holds ids, and perhaps `-ENDS_WORD` or `-STARTS_WORD`, which stand for any id that has
    this bit in `word_edges`. After its `deadlines` steps, a sentence keeps only the beams that have
    met all terms, or else the furthest. Its first `prompts` tokens are forced, and are no output.
    """

    def __init__(
        self,
        patterns: Tensor,
        deadlines: Tensor,
        word_edges: bytes,
        eos_id: int,
        prompts: Tensor | None = None,
    ) -> None:
        edges = np.frombuffer(word_edges, "uint8")
        self._classes = {-bit: edges & bit > 0 for bit in (ENDS_WORD, STARTS_WORD)}
        self._eos_id = eos_id
        is_first = ops.arange(ops.shape(patterns)[2]) == 0
        self.start = {
            "patterns": patterns,
            "steps_left": deadlines,
            "prompt_left": 0 * deadlines if prompts is None else prompts,
            # 1 where the hypothesis ends in the pattern, up to and including this place.
            "matched": ops.cast(is_first & (patterns == -ENDS_WORD), "int32"),
            "is_met": ops.cast(patterns[..., 0] == 0, "int32"),
        }

    def restrict(self, state: Features, scores: Tensor) -> Tensor:
        """Only an early EOS is banned. `extensions` drops it, without a pass over all scores."""
        return scores

    def advance(self, state: Features, tokens: Tensor) -> Features:
        matched, is_met = self._after(state, tokens[..., None])
        in_prompt = state["prompt_left"][..., None] > 0
        return {
            "matched": ops.where(in_prompt[..., None], state["matched"], matched[:, :, 0]),
            "is_met": ops.where(in_prompt, state["is_met"], is_met[:, :, 0]),
            "prompt_left": state["prompt_left"] - 1,
            "steps_left": state["steps_left"] - 1,
        }

    def extensions(
        self, state: Features, so_far: Tensor, scores: Tensor, own_scores: Tensor
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Returns log-probabilities, parent beams, tokens and whether all terms are met.

        Each is [sentences, 2 * beams], with the candidates that most deserve a beam first.
        `own_scores` are the `scores` before the weaker constraints.
        """
        free_scores, free = _best(scores, min(_FREE_TOKENS, scores.shape[2]))
        relaxed = scores if scores is own_scores else ops.maximum(scores, own_scores - _LAST_RESORT)
        wanted = ops.where(state["is_met"] > 0, free[..., :1], self._wanted(state, relaxed))
        tokens = ops.concatenate([free, wanted], axis=2)
        totals = ops.concatenate([free_scores, ops.take_along_axis(relaxed, wanted, 2)], axis=2)
        totals += so_far[..., None]
        columns = ops.arange(ops.shape(tokens)[2])
        is_twin = ops.equal(tokens[..., None], tokens[:, :, None]) & (columns < columns[:, None])
        is_dead = ops.any(is_twin, axis=3) | ~is_possible(totals)
        matched, is_met = self._after(state, tokens)
        lengths = _lengths(state)[:, :, None]
        # Only the furthest of the begun terms counts, so that its next token always gains a bank.
        banks = ops.sum(is_met * lengths, axis=3) + ops.max((1 - is_met) * _depths(matched), axis=3)
        ends = (tokens == self._eos_id) & (state["prompt_left"][..., None] <= 0)
        are_met = ops.min(is_met, axis=3) > 0
        is_dead |= ends & ~are_met
        # A beam that has said all without its terms could only ramble on. The furthest has to.
        furthest = ops.max(ops.where(is_dead, -1, banks), axis=2, keepdims=True)
        has_failed = (ends[..., :1] | (state["steps_left"][..., None] <= 0)) & ~are_met[..., :1]
        is_dead |= has_failed & (furthest < ops.max(furthest, axis=1, keepdims=True))

        def flat(values: Tensor) -> Tensor:
            return ops.reshape(values, (ops.shape(values)[0], -1))

        totals = flat(ops.where(is_dead, IMPOSSIBLE, totals))
        top = ops.shape(matched)[3] * ops.shape(matched)[4]
        chosen = _allocate(totals, flat(banks), flat(ends), top, 2 * scores.shape[1])
        tokens, are_met = flat(tokens), flat(are_met)
        parents = chosen // ops.shape(columns)[0]
        totals, tokens, are_met = (gather_rows(one, chosen) for one in (totals, tokens, are_met))
        return totals, parents, tokens, are_met

    def _wanted(self, state: Features, scores: Tensor) -> Tensor:
        """Returns the token that would take each term further."""
        places = ops.minimum(_depths(state["matched"]), ops.shape(state["patterns"])[3] - 1)
        tokens = ops.take_along_axis(state["patterns"], places[..., None], axis=3)[..., 0]
        for wildcard, members in self._classes.items():
            members = members & (np.arange(len(members)) > self._eos_id)
            best = _best(scores + np.where(members, 0, IMPOSSIBLE).astype("float32"), 1)[1]
            tokens = ops.where(tokens == wildcard, best, tokens)
        return tokens

    def _after(self, state: Features, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Returns `matched` and `is_met` after each of [sentences, beams, candidates]."""
        patterns, tokens = state["patterns"][:, :, None], tokens[..., None, None]
        fits = ops.equal(patterns, tokens) & (patterns != 0)
        for wildcard, members in self._classes.items():
            fits |= (patterns == wildcard) & ops.take(members, tokens)
        old = state["matched"]
        before = ops.concatenate([ops.ones_like(old[..., :1]), old[..., :-1]], axis=3)
        matched = before[:, :, None] * ops.cast(fits, "int32")
        is_whole = ops.equal(_depths(matched), _lengths(state)[:, :, None])
        return matched, ops.maximum(state["is_met"][:, :, None], ops.cast(is_whole, "int32"))


def _best(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Returns the best scores and their tokens, each [sentences, beams, count]."""
    beams, size = scores.shape[1:]
    values, tokens = top_k(ops.reshape(scores, (-1, size)), count)
    return ops.reshape(values, (-1, beams, count)), ops.reshape(tokens, (-1, beams, count))


def _lengths(state: Features) -> Tensor:
    return ops.sum(ops.cast(state["patterns"] != 0, "int32"), axis=3)


def _depths(matched: Tensor) -> Tensor:
    return ops.max(matched * (ops.arange(ops.shape(matched)[-1]) + 1), axis=-1)


def _allocate(scores: Tensor, banks: Tensor, ends: Tensor, top: Tensor, count: int) -> Tensor:
    """Returns the indices of `count` candidates. `top` is the highest possible bank.

    Those that end come first, and then the best of the highest bank, which ensures progress. Then
    come the best of each bank, the second best of each, and so on.
    """
    size = ops.shape(scores)[1]
    order = ops.top_k(scores, size)[1]
    scores, banks, ends = (gather_rows(one, order) for one in (scores, banks, ends))
    banks = ops.where(ends | ~is_possible(scores), -1, banks)
    members = ops.cast(ops.equal(banks[..., None], ops.arange(top + 1)), "int32")
    rounds = ops.sum(ops.cumsum(members, axis=1) * members, axis=2)  # From 1, or 0 without a bank.
    leads = (rounds == 1) & ops.equal(banks, ops.max(banks, axis=1, keepdims=True))
    rounds = ops.where(is_possible(scores), rounds + ops.cast(~ends & ~leads, "int32"), size + 2)
    return gather_rows(order, ops.top_k(-ops.cast(rounds, "float32"), count)[1])
