"""Multi-head attention."""

import contextlib
import contextvars
from collections.abc import Callable, Iterator

import keras
from keras import ops

from t2t import backend
from t2t.layers import attention_bias
from t2t.layers.dropout import Dropout
from t2t.layers.layer import Layer
from t2t.layers.linear import Linear
from t2t.layers.positions import RelativePositions
from t2t.layers.precision import full
from t2t.tensors import Features, Tensor

_record: contextvars.ContextVar[dict[str, list[Tensor]]] = contextvars.ContextVar("record")


@contextlib.contextmanager
def recorded_weights() -> Iterator[dict[str, list[Tensor]]]:
    """Collects the softmax weights of each attention that this thread calls, under its role."""
    record: dict[str, list[Tensor]] = {}
    token = _record.set(record)
    try:
        yield record
    finally:
        _record.reset(token)


class Attention(Layer):
    """Self-attention, with or without a decoding cache, or cross-attention to a source."""

    def __init__(
        self,
        width: int,
        heads: int,
        key_width: int,
        value_width: int,
        initializer: keras.Initializer,
        dropout: Dropout,
        relative: RelativePositions | None = None,
        *,
        source_width: int | None = None,
        role: str = "decoder",
        use_bias: bool = False,
        scales_queries: bool = True,
        projection: Callable[[int, int, str], keras.Layer] | None = None,
        name: str = "attention",
    ) -> None:
        """`projection` makes the query, key and value layers, from two widths and a name."""
        super().__init__(name=name, autocast=False)
        self.role = role
        self.width = width
        self.heads = heads
        self.key_depth = key_width // heads
        self.value_depth = value_width // heads
        self.scale = self.key_depth**-0.5 if scales_queries else 1.0

        def linear(input_width: int, output_width: int, name: str) -> keras.Layer:
            return Linear(input_width, output_width, initializer, use_bias=use_bias, name=name)

        projection = projection or linear
        self.query = projection(width, key_width, "query")
        source_width = source_width or width
        self.key = projection(source_width, key_width, "key")
        self.value = projection(source_width, value_width, "value")
        self.merge = linear(value_width, width, "output")
        self.dropout = dropout
        self.relative = relative
        self.hard_k = 0  # Above 0, only the keys that outweigh the kth strongest are read.

    def remember(self, source: Tensor) -> Features:
        """Returns the keys and values of `source`, [batch, heads, length, depth]."""
        keys, values = self.key(source), self.value(source)
        return {"keys": self._split_heads(keys), "values": self._split_heads(values)}

    def empty_cache(self, rows: Tensor) -> Features:
        return {
            "keys": ops.zeros((rows, self.heads, 0, self.key_depth), self.compute_dtype),
            "values": ops.zeros((rows, self.heads, 0, self.value_depth), self.compute_dtype),
        }

    def call(
        self,
        x: Tensor,
        bias: Tensor,
        source: Tensor | None = None,
        memory: Features | None = None,
        cache: Features | None = None,
        index: Tensor | None = None,
        training: bool = False,
    ) -> tuple[Tensor, Features]:
        """Returns the output, and the keys and values used.

        With a `cache`, `x` is the single position `index`. `memory` is the result of
        `remember(source)`. It may have fewer rows than `x`: the beams of a sentence then share its
        keys, as if they were further queries.
        """
        shape = ops.shape(x)  # [rows, queries, width]
        if source is not None:
            memory = self.remember(source)
        elif memory is not None:
            x = ops.reshape(x, (ops.shape(memory["keys"])[0], -1, self.width))
        else:
            memory = self.remember(x)
            if cache is not None:
                memory = {n: backend.write_slot(cache[n], memory[n], index) for n in memory}
        queries = self._split_heads(self.query(x) * self.scale)
        drops = training and self.dropout.rate
        context = None
        if not (drops or self.relative or self.hard_k or _record.get(None) is not None):
            context = backend.fused_attention(queries, memory["keys"], memory["values"], bias)
        if context is None:
            context = self._attend_in_steps(queries, memory, bias, index, training)
        context = ops.swapaxes(context, 1, 2)  # [batch, queries, heads, depth]
        return self.merge(ops.reshape(context, (*shape[:2], self.heads * self.value_depth))), memory

    def _attend_in_steps(
        self, queries: Tensor, memory: Features, bias: Tensor, index: Tensor | None, training: bool
    ) -> Tensor:
        logits = full(ops.matmul(queries, ops.swapaxes(memory["keys"], 2, 3))) + bias
        if self.relative is not None:
            length, slots = ops.shape(logits)[2:]
            distances = attention_bias.distances(length, slots, index)
            logits += full(self.relative.logits(queries, distances))
        weights = self._attention_weights(logits, training)  # [batch, heads, queries, keys]
        context = ops.matmul(weights, memory["values"])
        if self.relative is not None:
            context += self.relative.context(weights, distances)
        return context

    def _attention_weights(self, logits: Tensor, training: bool) -> Tensor:
        # Keras's softmax warns of a single key, which a class label or an empty text has.
        weights = ops.exp(ops.log_softmax(logits)) if logits.shape[-1] == 1 else ops.softmax(logits)
        if self.hard_k:
            weights = _hardened(weights, self.hard_k)
        if (record := _record.get(None)) is not None:
            record.setdefault(self.role, []).append(weights)
        return self.dropout(ops.cast(weights, self.compute_dtype), training=training)

    def _split_heads(self, x: Tensor) -> Tensor:
        """[batch, length, heads * depth] to [batch, heads, length, depth]."""
        batch, length, width = ops.shape(x)
        return ops.swapaxes(ops.reshape(x, (batch, length, self.heads, width // self.heads)), 1, 2)


def _hardened(weights: Tensor, k: int) -> Tensor:
    """Keeps what each weight exceeds the kth largest by, and normalises. Equal ones count once."""
    rest = ops.stop_gradient(weights)
    for _ in range(k - 1):
        rest = ops.where(rest < ops.max(rest, axis=-1, keepdims=True), rest, 0.0)
    excess = ops.relu(weights - ops.max(rest, axis=-1, keepdims=True))
    return excess / ops.maximum(ops.sum(excess, axis=-1, keepdims=True), 1e-6)
