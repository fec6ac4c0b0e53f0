"""Causal self-attention that is computed block by block (Parmar et al., 2018)."""

from typing import Any

import keras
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
from t2t.models.image_transformer.windows import GridWindow, Window
from t2t.models.transformer_parts import attention_widths
from t2t.tensors import Features, Tensor

_DISTANCES_IN_BLOCKS = 4  # The size of Tensor2Tensor's table. A window reaches half as far.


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
    `window.span` slots. `is_relative` needs a `Window` without gaps.
    """

    def __init__(
        self, hparams: HParams, window: Window | GridWindow, is_relative: bool, name: str
    ) -> None:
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
        bias = attention_bias.from_mask(window.visible())[:, 0]
        if self.relative_keys is not None:
            bias += full(self._distance_logits(self.relative_keys.keys, queries, bias.shape[-1]))
        return window.from_blocks(self._attend(queries, memory, bias, training))

    def _attend_to_cache(
        self, x: Tensor, cache: Features, index: Tensor
    ) -> tuple[Tensor, Features]:
        window, new = self.window, {}
        if self.history:
            x = ops.concatenate([cache["inputs"], x], axis=1)
            new["inputs"] = x[:, 1:]
        for name, one in self.remember(x).items():
            new[name] = _write_in_place(cache[name], one[:, :, -1], window.slot(index))
        queries = self._queries(x)[:, :, -1:]
        bias = attention_bias.from_mask(window.visible_slots(index)[None, None])
        if self.relative_keys is not None:
            distances = -((index - ops.arange(window.span)[None]) % window.span)
            bias += full(self.relative_keys.logits(queries, distances))
        return self._attend(queries, new, bias, training=False), new

    def _queries(self, x: Tensor) -> Tensor:
        return self._split_heads(self.query(x) * self.key_depth**-0.5)

    def _attend(self, queries: Tensor, memory: Features, bias: Tensor, training: bool) -> Tensor:
        logits = full(backend.matmul(queries, memory["keys"], transpose_b=True)) + bias
        return backend.matmul(self._attention_weights(logits, training), memory["values"])

    def _distance_logits(self, table: Tensor, queries: Tensor, keys: int) -> Tensor:
        """Multiplies with each distance's vector once, and skews the rows (Huang et al., 2018)."""
        blocks, block = queries.shape[2:4]
        vectors = ops.cast(table[..., -keys:, :], self.compute_dtype)
        # Padding each row by one and reshaping shifts it one column further than the row before.
        vectors = ops.pad(vectors, [*[(0, 0)] * (len(table.shape) - 2), (0, 1), (0, 0)])
        axes = "hkd" if len(table.shape) == 3 else "kd"
        outer = (-1, self.heads, blocks)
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
