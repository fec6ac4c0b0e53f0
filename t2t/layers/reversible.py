"""Reversible residual blocks (Gomez et al., 2017), whose outputs determine their inputs."""

import functools
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from t2t.layers.precision import full
from t2t.layers.recomputation import Branch, Replay, float_leaves, run_isolated, with_gradient
from t2t.tensors import Tensor


def reversible(
    blocks: Sequence[tuple[Branch, Branch]], x1: Tensor, x2: Tensor, shared: Any = None
) -> tuple[Tensor, Tensor]:
    """Runs `x1 += f(x2); x2 += g(x1)` for each block (f, g), and keeps only the last pair.

    The backward pass subtracts the branches again, one at a time. The pair is float32 in any
    precision, since a subtraction in 16 bits would not restore the input.
    """
    replays = [Replay(branch, shared) for block in blocks for branch in block]
    inputs, leaves = [full(x1), full(x2)], float_leaves(shared)
    pair = [tf.stop_gradient(x) for x in inputs]
    for replay in replays:
        pair = [pair[1], replay.forward(pair[1], add_to=pair[0])]

    def backward(*upstream: Tensor) -> Any:
        state: Any = pair, list(upstream), [tf.zeros_like(full(x)) for x in leaves]
        weight_gradients: list[list[Tensor]] = []
        for replay in reversed(replays):
            undo = functools.partial(_undo, replay, *state)
            state, gradients = run_isolated(undo, like=(state, replay.weights), after=state[1][1])
            weight_gradients.insert(0, gradients)
        _, pair_gradients, sums = state
        sums = [tf.cast(total, x.dtype) for total, x in zip(sums, leaves, strict=True)]
        return pair_gradients, sums, weight_gradients

    sources = inputs, leaves, [replay.weights for replay in replays]
    y1, y2 = with_gradient(pair, sources, backward)
    return y1, y2


def _undo(replay: Replay, pair: list[Tensor], upstream: list[Tensor], sums: list[Tensor]) -> Any:
    """Inverts and backpropagates one branch, which took (a, b) to (b, a + branch(b))."""
    added, gradients = replay.backward(pair[0], upstream[1])
    pair = [pair[1] - full(added), pair[0]]
    upstream = [upstream[1], upstream[0] + gradients.x]
    sums = [total + full(one) for total, one in zip(sums, gradients.shared, strict=True)]
    return (pair, upstream, sums), gradients.weights
