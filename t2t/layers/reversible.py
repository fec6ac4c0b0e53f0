"""Reversible residual blocks (Gomez et al., 2017), whose inputs follow from their outputs."""

import functools
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from t2t.layers.precision import full
from t2t.layers.recomputation import Branch, Replay, apart, floats, with_gradient
from t2t.tensors import Tensor


def reversible(
    blocks: Sequence[tuple[Branch, Branch]], x1: Tensor, x2: Tensor, shared: Any = None
) -> tuple[Tensor, Tensor]:
    """Runs `x1 += f(x2); x2 += g(x1)` for each block (f, g), and keeps only the last pair.

    The backward pass subtracts the branches again, one at a time. The pair is float32 in any
    precision, since 16 bits would not give back what was added to.
    """
    replays = [Replay(branch, shared) for block in blocks for branch in block]
    inputs = [full(x1), full(x2)]
    pair = [tf.stop_gradient(x) for x in inputs]
    for replay in replays:
        pair = [pair[1], replay.forward(pair[1], add_to=pair[0])]

    def backward(*upstream: Tensor) -> Any:
        state: Any = pair, list(upstream), [tf.zeros_like(full(x)) for x in floats(shared)]
        of_weights: list[list[Tensor]] = []
        for replay in reversed(replays):
            undo = functools.partial(_undo, replay, *state)
            state, gradients = apart(undo, like=(state, replay.weights), after=state[1][1])
            of_weights.insert(0, gradients)
        _, of_pair, sums = state
        of_shared = [tf.cast(total, x.dtype) for total, x in zip(sums, floats(shared), strict=True)]
        return of_pair, of_shared, of_weights

    sources = inputs, floats(shared), [replay.weights for replay in replays]
    y1, y2 = with_gradient(pair, sources, backward)
    return y1, y2


def _undo(replay: Replay, pair: list[Tensor], upstream: list[Tensor], sums: list[Tensor]) -> Any:
    """Goes back over one branch, which took (a, b) to (b, a + branch(b))."""
    added, gradients = replay.backward(pair[0], upstream[1])
    pair = [pair[1] - full(added), pair[0]]
    upstream = [upstream[1], upstream[0] + gradients.x]
    sums = [total + full(one) for total, one in zip(sums, gradients.shared, strict=True)]
    return (pair, upstream, sums), gradients.weights
