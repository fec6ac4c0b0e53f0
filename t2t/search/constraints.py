"""Constraints on search: given a hypothesis's state, which tokens may come next.

Each tensor of a state, and the scores of the next tokens, start with [sentences, beams].
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from keras import ops

from t2t.backend import ensure_shape, gather_rows
from t2t.tensors import Features, Tensor
from t2t.text.trees import TAG_ID

IMPOSSIBLE = -1e9


def is_possible(scores: Tensor) -> Tensor:
    return scores > IMPOSSIBLE / 2


class Constraint:
    start: Features  # The state before the first token, without the axis of beams.

    def restrict(self, state: Features, scores: Tensor) -> Tensor:
        """Returns the scores, with `IMPOSSIBLE` for the tokens that may not come next."""
        raise NotImplementedError

    def advance(self, state: Features, tokens: Tensor) -> Features:
        raise NotImplementedError


class Constraints:
    """Several at once, the strongest first. One that would leave no token gives way."""

    def __init__(self, members: Sequence[Constraint] = ()) -> None:
        self.members = members

    def __bool__(self) -> bool:
        return bool(self.members)

    def start(self, beams: int) -> Features:
        return {
            f"{number}/{name}": ops.repeat(value[:, None], beams, axis=1)
            for number, member in enumerate(self.members)
            for name, value in member.start.items()
        }

    def state_of(self, member: Constraint, state: Features) -> Features:
        return {name: state[f"{self.members.index(member)}/{name}"] for name in member.start}

    def restrict(self, state: Features, scores: Tensor) -> list[Tensor]:
        """Returns the scores after each member."""
        stages = []
        for member in self.members:
            restricted = member.restrict(self.state_of(member, state), scores)
            is_open = is_possible(ops.max(restricted, axis=2, keepdims=True))
            scores = ensure_shape(ops.where(is_open, restricted, scores), scores.shape)
            stages.append(scores)
        return stages

    def advance(self, state: Features, tokens: Tensor, parents: Tensor | None = None) -> Features:
        """Returns the members' part of the next state. Each beam continues one of `parents`."""
        advanced = {}
        for number, member in enumerate(self.members):
            own = self.state_of(member, state)
            if parents is not None:
                own = {name: gather_rows(value, parents) for name, value in own.items()}
            own |= member.advance(own, tokens)
            advanced |= {f"{number}/{name}": value for name, value in own.items()}
        return advanced


class Prefix(Constraint):
    """Forces the first `lengths` of `ids`, which cost nothing."""

    def __init__(self, ids: Tensor, lengths: Tensor) -> None:
        is_given = ops.arange(ops.shape(ids)[1]) < lengths[:, None]
        self.start = {"next": _padded(ops.where(is_given, ids, -1), 0, 1)}

    def restrict(self, state: Features, scores: Tensor) -> Tensor:
        token = state["next"][..., :1]
        return ops.where(token < 0, scores, ops.where(_ids(scores) == token, 0.0, IMPOSSIBLE))

    def advance(self, state: Features, tokens: Tensor) -> Features:
        return {"next": _appended(state["next"], 0 * tokens - 1)}


class MinLength(Constraint):
    def __init__(self, lengths: Tensor, eos_id: int) -> None:
        self.start, self._eos_id = {"missing": lengths}, eos_id

    def restrict(self, state: Features, scores: Tensor) -> Tensor:
        is_early = (state["missing"][..., None] > 0) & (_ids(scores) == self._eos_id)
        return ops.where(is_early, IMPOSSIBLE, scores)

    def advance(self, state: Features, tokens: Tensor) -> Features:
        return {"missing": state["missing"] - 1}


class Repetitions(Constraint):
    """Bans any n-gram's second use, and penalizes each used token as Keskar et al. (2019) do.

    The first `lengths` of `prompts` count as used. An `ngram_size` of 0 bans nothing.
    """

    def __init__(
        self, ngram_size: int, penalty: float, prompts: Tensor, lengths: Tensor, steps: Tensor
    ) -> None:
        self._ngram_size, self._penalty = ngram_size, penalty
        width = ops.shape(prompts)[1]
        columns = ops.arange(width) - (width - lengths[:, None])
        history = ops.where(columns < 0, -1, gather_rows(prompts, ops.maximum(columns, 0)))
        self.start = {"history": _padded(history, steps + ngram_size, 0)}  # The newest is last.

    def restrict(self, state: Features, scores: Tensor) -> Tensor:
        history = state["history"]
        follows = history >= 0
        if self._penalty != 1:
            penalized = ops.where(scores < 0, scores * self._penalty, scores / self._penalty)
            is_used = _among(history, follows, scores) & is_possible(scores)
            scores = ops.where(is_used, penalized, scores)
        if not self._ngram_size:
            return scores
        for back in range(1, self._ngram_size):
            follows &= ops.equal(ops.roll(history, back, axis=2), history[..., -back, None])
        return ops.where(_among(history, follows, scores), IMPOSSIBLE, scores)

    def advance(self, state: Features, tokens: Tensor) -> Features:
        return {"history": _appended(state["history"], tokens)}


class Tree(Constraint):
    """One flat tree with a tag per word and no empty phrase, which ends within `limits` tokens.

    `closers` holds, for each id that opens a phrase, the id that closes it. For a tag it holds
    `TAG_ID`, and 0 for any other id. The limits must leave room for the tags, a root and an EOS.
    """

    MAX_DEPTH = 100

    def __init__(self, closers: Sequence[int], words: Tensor, limits: Tensor, eos_id: int) -> None:
        self._closers, self._eos_id = np.array(closers, "int32"), eos_id
        zeros = ops.zeros_like(words)
        stack = ops.repeat(zeros[:, None], self.MAX_DEPTH, axis=1)  # The closers, the next last.
        self.start = {"stack": stack, "words": words, "room": limits, "is_empty": zeros}

    def restrict(self, state: Features, scores: Tensor) -> Tensor:
        words, room, is_empty = (state[name][..., None] for name in ("words", "room", "is_empty"))
        depth = ops.sum(ops.cast(state["stack"] > 0, "int32"), axis=2, keepdims=True)
        # A new phrase takes two tokens, beside the tags, the closers and the EOS that are due.
        may_open = (words > 0) & (depth < self.MAX_DEPTH) & (room >= words + depth + 3)
        may_close = (depth > ops.minimum(words, 1)) & (is_empty == 0)
        allowed = (
            (may_open & (self._closers > 0))
            | ((words > 0) & (depth > 0) & (self._closers == TAG_ID))
            | (may_close & (_ids(scores) == state["stack"][..., -1:]))
            | ((words == 0) & (depth == 0) & (_ids(scores) == self._eos_id))
        )
        return ops.where(allowed, scores, IMPOSSIBLE)

    def advance(self, state: Features, tokens: Tensor) -> Features:
        stack, closers = state["stack"], ops.take(self._closers, tokens)
        popped = ops.concatenate([0 * stack[..., :1], stack[..., :-1]], axis=2)
        stack = ops.where(stack[..., -1:] == tokens[..., None], popped, stack)
        return {
            "stack": ops.where(closers[..., None] > 0, _appended(stack, closers), stack),
            "words": ops.maximum(state["words"] - ops.cast(closers == TAG_ID, "int32"), 0),
            "room": state["room"] - 1,
            "is_empty": ops.cast(closers > 0, "int32"),
        }


def _ids(scores: Tensor) -> Tensor:
    return ops.arange(scores.shape[2], dtype="int32")


def _padded(ids: Tensor, before: Any, after: int) -> Tensor:
    """Adds columns of -1."""
    filler = ops.full((ops.shape(ids)[0], before + after), -1, "int32")
    return ops.concatenate([filler[:, :before], ids, filler[:, before:]], axis=1)


def _appended(queue: Tensor, values: Tensor) -> Tensor:
    """Drops the first column, so that the shape stays."""
    return ops.concatenate([queue[..., 1:], values[..., None]], axis=2)


def _among(tokens: Tensor, counted: Tensor, scores: Tensor) -> Tensor:
    """Returns booleans like `scores`: whether each id is among the counted `tokens` of its beam."""
    sentences, beams, size = ops.shape(scores)
    firsts = size * ops.reshape(ops.arange(sentences * beams), (sentences, beams, 1))
    places = ops.reshape(firsts + ops.maximum(tokens, 0), (-1, 1))
    counts = ops.reshape(ops.cast(counted, "float32"), (-1,))
    found = ops.scatter(places, counts, (sentences * beams * size,))
    return ops.reshape(found, (sentences, beams, size)) > 0
