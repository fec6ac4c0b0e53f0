"""Causal self-attention that is computed block by block (Parmar et al., 2018)."""

import dataclasses
from typing import Any, Self

import keras
import numpy as np
from keras import ops

from t2t import backend
from t2t.hparams import HParams
from t2t.layers import attention_bias
from t2t.layers.attention import Attention
from t2t.layers.dropout import Dropout
from t2t.layers.layer import Layer
from t2t.layers.linear import Linear, project
from t2t.layers.positions import RelativePositions
from t2t.layers.precision import full
from t2t.modalities.initializer import initializer_of
from t2t.models.transformer_parts import attention_widths
from t2t.tensors import Features, Tensor

_DISTANCES_IN_BLOCKS = 4  # The size of Tensor2Tensor's table. A window reaches half as far.


@dataclasses.dataclass(frozen=True)
class Window:
    """A position attends to its own block up to itself, and to `memories` memory blocks before it.

    Each memory block has `memory` positions, and is followed by `gap` positions that are skipped.
    """

    length: int  # Of the whole sequence.
    block: int
    memory: int = 0
    gap: int = 0
    memories: int = 0

    @classmethod
    def whole(cls, length: int) -> Self:
        return cls(length, length)

    @classmethod
    def local(cls, length: int, block: int) -> Self:
        return cls.dilated(length, block, block, 0, 1)

    @classmethod
    def dilated(cls, length: int, block: int, memory: int, gap: int, memories: int) -> Self:
        return cls.whole(length) if length <= block else cls(length, block, memory, gap, memories)

    @property
    def blocks(self) -> int:
        return -(-self.length // self.block)

    @property
    def span(self) -> int:
        """No key lies this far behind its query, so a cache needs no more slots."""
        return min(self.length, self.block + self.memories * (self.memory + self.gap))

    @property
    def offsets(self) -> np.ndarray:
        """The keys of a block, counted from its start, in rising order."""
        return np.concatenate([np.array(run, "int32") for run in self._runs()])

    def sees(self, queries: Tensor, keys: Tensor) -> Tensor:
        """Takes positions that broadcast against each other. Negative keys do not exist."""
        offsets = keys - queries // self.block * self.block
        period = max(self.memory + self.gap, 1)
        remembered = (offsets >= -self.memories * period) & (offsets % period < self.memory)
        return (keys >= 0) & (keys <= queries) & ((offsets >= 0) | remembered)

    def in_blocks(self, x: Tensor) -> Tensor:
        """[batch, heads, length, depth] to [batch, heads, blocks, block, depth]."""
        return self._shifted(x, 0)

    def in_windows(self, x: Tensor) -> Tensor:
        """[batch, heads, length, depth] to [batch, heads, blocks, offsets, depth]."""
        # Slices of shifted copies, since the gradient of a look-up is a slow scatter.
        pieces = [self._shifted(x, -run.start)[:, :, :, : len(run)] for run in self._runs()]
        return ops.concatenate(pieces, axis=3)

    def _runs(self) -> list[range]:
        """Splits the offsets into runs that are no longer than a block."""
        runs = []
        for number in range(self.memories, 0, -1):
            first = -number * (self.memory + self.gap)
            memory = range(first, first + self.memory)
            runs += [memory[at : at + self.block] for at in range(0, self.memory, self.block)]
        return [*runs, range(self.block)]

    def _shifted(self, x: Tensor, shift: int) -> Tensor:
        padded = self.blocks * self.block
        x = ops.pad(x, [(0, 0), (0, 0), (shift, padded - self.length), (0, 0)])[:, :, :padded]
        return ops.reshape(x, (-1, x.shape[1], self.blocks, self.block, x.shape[3]))


class CausalConvolution(Layer):
    """Projects each position together with the `size - 1` before it."""

    def __init__(
        self, widths: tuple[int, int], size: int, initializer: keras.Initializer, *, name: str
    ) -> None:
        super().__init__(name=name)
        self.size = size
        self.kernel = self.add_weight((size, 1, *widths), initializer, name="kernel")
        self.bias = self.add_weight(widths[1:], "zeros", autocast=False, name="bias")

    def call(self, x: Tensor) -> Tensor:
        padded = ops.pad(x, [(0, 0), (self.size - 1, 0), (0, 0)])
        taps = ops.concatenate([padded[:, at : at + x.shape[1]] for at in range(self.size)], -1)
        y = project(taps, ops.reshape(self.kernel, (taps.shape[-1], -1)))
        return ops.cast(full(y) + self.bias, self.compute_dtype)


class WindowAttention(Attention):
    """Compares a block of queries with the keys of its window alone.

    Memory thus grows with the length, not with its square. The cache is a ring buffer of
    `window.span` slots. `is_relative` needs a window without gaps.
    """

    def __init__(self, hparams: HParams, window: Window, is_relative: bool, name: str) -> None:
        initializer, heads = initializer_of(hparams), hparams.num_heads
        key_width, value_width = attention_widths(hparams)
        relative_keys = None
        if is_relative:
            distances = range(1 - _DISTANCES_IN_BLOCKS * hparams.block_length, 1)
            tables = None if hparams.shared_rel else heads
            relative_keys = RelativePositions(
                distances, key_width // heads, None, clip=False, heads=tables
            )

        def projection(input_width: int, output_width: int, name: str) -> keras.Layer:
            size = hparams.q_filter_width if name == "query" else hparams.kv_filter_width
            if size == 1:
                return Linear(input_width, output_width, initializer, use_bias=False, name=name)
            return CausalConvolution((input_width, output_width), size, initializer, name=name)

        sizes = hparams.hidden_size, heads, key_width, value_width
        dropout = Dropout(hparams.attention_dropout)
        super().__init__(*sizes, initializer, dropout, projection=projection, name=name)
        self.window = window
        self.history = max(hparams.q_filter_width, hparams.kv_filter_width) - 1
        self.relative_keys = relative_keys

    def empty_cache(self, rows: Tensor) -> Features:
        ring = (rows, self.heads, self.window.span)
        shapes: dict[str, tuple[Any, ...]] = {
            "keys": (*ring, self.key_depth),
            "values": (*ring, self.value_depth),
        }
        if self.history:
            shapes["inputs"] = (rows, self.history, self.width)
        return {name: ops.zeros(shape, self.compute_dtype) for name, shape in shapes.items()}

    def call(  # type: ignore[override]
        self,
        x: Tensor,
        bias: None = None,
        cache: Features | None = None,
        index: Tensor | None = None,
        training: bool = False,
    ) -> tuple[Tensor, Features]:
        """With a `cache`, `x` is the one position `index`. The window takes the place of `bias`."""
        if cache is None:
            context, cache = self._attend_to_sequence(x, training), {}
        else:
            context, cache = self._attend_to_cache(x, cache, index)
        context = ops.swapaxes(context, 1, 2)  # [batch, length, heads, depth]
        width = self.heads * self.value_depth
        return self.merge(ops.reshape(context, (-1, x.shape[1], width))), cache

    def _attend_to_sequence(self, x: Tensor, training: bool) -> Tensor:
        window = self.window
        queries = window.in_blocks(self._queries(x))  # [batch, heads, blocks, block, depth]
        memory = {name: window.in_windows(one) for name, one in self.remember(x).items()}
        positions = ops.reshape(ops.arange(window.blocks * window.block), (-1, window.block, 1))
        keys = positions[:, :1] + window.offsets
        is_visible = (keys >= 0) & (keys <= positions)  # [blocks, block, offsets]
        bias = attention_bias.from_mask(is_visible)[:, 0]
        if self.relative_keys is not None:
            bias += full(self._distance_logits(self.relative_keys.keys, queries))
        context = self._attend(queries, memory, bias, training)
        shape = (-1, self.heads, window.blocks * window.block, self.value_depth)
        return ops.reshape(context, shape)[:, :, : window.length]

    def _attend_to_cache(
        self, x: Tensor, cache: Features, index: Tensor
    ) -> tuple[Tensor, Features]:
        span, new = self.window.span, {}
        if self.history:
            x = ops.concatenate([cache["inputs"], x], axis=1)
            new["inputs"] = x[:, 1:]
        for name, one in self.remember(x).items():
            new[name] = _write_in_place(cache[name], one[:, :, -1], index % span)
        queries = self._queries(x)[:, :, -1:]
        distances = -((index - ops.arange(span)[None]) % span)  # Of each slot's key.
        bias = attention_bias.from_mask(self.window.sees(index, index + distances)[None])
        if self.relative_keys is not None:
            bias += full(self.relative_keys.logits(queries, distances))
        return self._attend(queries, new, bias, training=False), new

    def _queries(self, x: Tensor) -> Tensor:
        return self._split_heads(self.query(x) * self.key_depth**-0.5)

    def _attend(self, queries: Tensor, memory: Features, bias: Tensor, training: bool) -> Tensor:
        logits = full(backend.matmul(queries, memory["keys"], transpose_b=True)) + bias
        return backend.matmul(self._attention_weights(logits, training), memory["values"])

    def _distance_logits(self, table: Tensor, queries: Tensor) -> Tensor:
        """Multiplies with each distance's vector once, and skews the rows (Huang et al., 2018)."""
        block, keys = self.window.block, len(self.window.offsets)
        vectors = ops.cast(table[..., -keys:, :], self.compute_dtype)
        # Padding each row by one and reshaping shifts it one column further than the row before.
        vectors = ops.pad(vectors, [*[(0, 0)] * (len(table.shape) - 2), (0, 1), (0, 0)])
        axes = "hkd" if len(table.shape) == 3 else "kd"
        outer = (-1, self.heads, self.window.blocks)
        products = ops.einsum(f"bhnqd,{axes}->bhnqk", queries, vectors)
        flat = ops.reshape(products, (*outer, block * (keys + 1)))
        return ops.reshape(flat[..., block - 1 : -1], (*outer, block, keys))


class SplitAttention(Layer):
    """Gives each half of the channels to an attention of its own."""

    def __init__(
        self, first: WindowAttention, second: WindowAttention, *, name: str = "attention"
    ) -> None:
        super().__init__(name=name, autocast=False)
        self.halves = [first, second]

    def empty_cache(self, rows: Tensor) -> dict[str, Features]:
        return {half.name: half.empty_cache(rows) for half in self.halves}

    def call(
        self,
        x: Tensor,
        bias: None = None,
        cache: dict[str, Any] | None = None,
        index: Tensor | None = None,
        training: bool = False,
    ) -> tuple[Tensor, dict[str, Features]]:
        outputs, new = [], {}
        for half, channels in zip(self.halves, ops.split(x, 2, axis=-1), strict=True):
            own = cache[half.name] if cache else None
            y, new[half.name] = half(channels, cache=own, index=index, training=training)
            outputs.append(y)
        return ops.concatenate(outputs, axis=-1), new


def _write_in_place(ring: Tensor, value: Tensor, slot: Tensor) -> Tensor:
    """With open shapes, `write_slot` copies all slots, which doubles the time of a step."""
    if backend.HAS_STATIC_SHAPES:
        return backend.write_slot(ring, value[:, :, None], slot)
    _, heads, span, depth = ring.shape
    positions = ops.arange(ops.shape(ring)[0] * heads, dtype="int32")[:, None] * span + slot
    flat, rows = ops.reshape(ring, (-1, depth)), ops.reshape(value, (-1, depth))
    return ops.reshape(ops.scatter_update(flat, positions, rows), (-1, heads, span, depth))
