"""A mixture of feed-forward experts (Shazeer et al., 2017; Lepikhin et al., 2021)."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import keras
from keras import ops

from t2t.layers.dropout import Dropout
from t2t.layers.layer import Layer
from t2t.layers.linear import Linear
from t2t.layers.precision import full
from t2t.tensors import Features, Tensor


class Routing(NamedTuple):
    experts: int
    choices: int  # The number of experts per position.
    length: int  # Of the whole sequence.
    # An expert's capacity, as a multiple of its even share of a sequence.
    training_overhead: float
    overhead: float

    def capacity(self, training: bool) -> int:
        share = self.length * self.choices / self.experts
        return math.ceil(share * (self.training_overhead if training else self.overhead))


class ExpertLinear(Layer):
    """A dense layer for each expert, on [experts, positions, width]."""

    def __init__(
        self, experts: int, widths: tuple[int, int], initializer: keras.Initializer, *, name: str
    ) -> None:
        super().__init__(name=name)

        def per_expert(shape: Sequence[int], dtype: str | None = None) -> Tensor:
            return ops.stack([initializer(widths, dtype) for _ in range(experts)])

        self.kernel = self.add_weight((experts, *widths), per_expert, name="kernel")
        self.bias = self.add_weight((experts, 1, widths[1]), "zeros", autocast=False, name="bias")

    def call(self, x: Tensor) -> Tensor:
        return ops.cast(full(ops.matmul(x, self.kernel)) + self.bias, self.compute_dtype)


class Experts(Layer):
    """Sends each position to the experts that a gate scores highest, and mixes their outputs.

    An expert serves the positions of a sequence in their order, until its capacity is used. So no
    position depends on a later one, or on another sequence.
    """

    def __init__(
        self,
        width: int,
        hidden_widths: Sequence[int],
        routing: Routing,
        initializer: keras.Initializer,
        dropout: Dropout,
        *,
        name: str = "experts",
    ) -> None:
        super().__init__(name=name)
        self.width, self.routing, self.dropout = width, routing, dropout
        self.gate = Linear(width, routing.experts, initializer, name="gate")
        self.linears = [
            ExpertLinear(routing.experts, widths, initializer, name=f"dense_{number}")
            for number, widths in enumerate(itertools.pairwise([width, *hidden_widths, width]))
        ]

    def empty_cache(self, rows: Tensor) -> Features:
        return {"requests": ops.zeros((rows, 1, self.routing.experts), "int32")}

    def call(
        self,
        x: Tensor,
        present: None = None,
        cache: Features | None = None,
        index: Tensor | None = None,
        training: bool = False,
    ) -> tuple[Tensor, Features]:
        """Also returns the new `cache` or, without one, each sequence's `imbalance`."""
        routing, capacity = self.routing, self.routing.capacity(training)
        gate_probs = ops.softmax(full(self.gate(x)))  # [batch, length, experts]
        _, chosen = ops.top_k(gate_probs, routing.choices)
        picks = ops.one_hot(chosen, routing.experts)  # [batch, length, choices, experts]

        def gather_chosen(values: Tensor) -> Tensor:
            return ops.sum(picks * full(values)[:, :, None], axis=-1)

        requests = ops.cast(ops.sum(picks, axis=2), "int32")
        earlier = ops.cumsum(requests, axis=1) - requests
        load_before = earlier if cache is None else earlier + cache["requests"]
        is_served = gather_chosen(load_before) < capacity
        gates = gather_chosen(gate_probs)
        if routing.choices > 1:  # A lone gate would always be 1, and never learn.
            gates /= ops.sum(gates, axis=-1, keepdims=True)

        ranks = ops.cast(gather_chosen(earlier), "int32")
        outputs = self._run(x, chosen, ranks, is_served, min(capacity, x.shape[1]), training)
        y = ops.sum(outputs * ops.cast(ops.where(is_served, gates, 0.0), x.dtype)[..., None], 2)
        if cache is not None:
            return y, {"requests": cache["requests"] + requests}
        # The load-balancing loss is 0 if the load or the gate is uniform (Fedus et al., 2022).
        load = ops.mean(full(requests), axis=1) / routing.choices
        return y, {"imbalance": routing.experts * ops.sum(load * ops.mean(gate_probs, 1), -1) - 1}

    def _run(
        self, x: Tensor, chosen: Tensor, ranks: Tensor, served: Tensor, size: int, training: bool
    ) -> Tensor:
        """Gives each expert `size` slots per sequence. Returns [batch, length, choices, width]."""
        batch, experts = ops.shape(x)[0], self.routing.experts
        slots = (chosen * batch + ops.arange(batch)[:, None, None]) * size + ranks
        slots = ops.where(served, slots, 0)
        sent = x[:, :, None] * ops.cast(served, x.dtype)[..., None]
        sent = ops.reshape(sent, (-1, self.width))
        y = ops.segment_sum(sent, ops.reshape(slots, (-1,)), experts * batch * size)
        y = ops.reshape(y, (experts, -1, self.width))
        for hidden in self.linears[:-1]:
            y = self.dropout(ops.relu(hidden(y)), training=training)
        return ops.take(ops.reshape(self.linears[-1](y), (-1, self.width)), slots, axis=0)
