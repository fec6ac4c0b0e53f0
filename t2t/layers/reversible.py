"""Reversible residual blocks (Gomez et al., 2017), whose outputs determine their inputs."""

import functools
from collections.abc import Sequence
from typing import Any

from keras import ops

from t2t import backend
from t2t.layers.precision import full
from t2t.layers.recomputation import Branch, Replay
from t2t.tensors import Tensor


def reversible(
    blocks: Sequence[tuple[Branch, Branch]], x1: Tensor, x2: Tensor, shared: Any = None
) -> tuple[Tensor, Tensor]:
    """Runs `x1 += f(x2); x2 += g(x1)` for each block (f, g), and keeps only the last pair.

    The backward pass subtracts the branches again, one at a time. The pair is float32 in any
    precision, since a subtraction in 16 bits would not restore the input.
    """
    replays = [Replay(branch, shared) for block in blocks for branch in block]
    inputs = [full(x1), full(x2)]
    pair = [ops.stop_gradient(x) for x in inputs]
    for replay in replays:
        pair = [pair[1], replay.forward(pair[1], add_to=pair[0])]
    values = [replay.values for replay in replays]

    def backward(saved: Any, *upstream: Tensor) -> Any:
        pair, values = saved
        floats = values[0].floats if values else []
        (other, last), sums = upstream, [ops.zeros_like(full(x)) for x in floats]
        weight_gradients: list[list[Tensor]] = []
        for replay, own in reversed(list(zip(replays, values, strict=True))):
            undo, like = functools.partial(_undo, replay), (pair, other, last, sums, own.weights)
            pair, other, last, sums, gradients = backend.run_isolated(
                undo, last, (own, pair, other, sums), like
            )
            weight_gradients.insert(0, gradients)
        sums = [ops.cast(total, x.dtype) for total, x in zip(sums, floats, strict=True)]
        return [other, last], sums, weight_gradients

    sources = inputs, values[0].floats if values else [], [one.weights for one in values]
    y1, y2 = backend.with_gradient(pair, sources, (pair, values), backward)
    return y1, y2


def _undo(replay: Replay, last: Tensor, rest: Any) -> Any:
    """Inverts and backpropagates one branch, which took (a, b) to (b, a + branch(b)).

    `other` and `last` are the gradients of that pair.
    """
    values, pair, other, sums = rest
    added, gradients = replay.backward(values, pair[0], last)
    sums = [total + full(one) for total, one in zip(sums, gradients.shared, strict=True)]
    return [pair[1] - full(added), pair[0]], last, other + gradients.x, sums, gradients.weights
