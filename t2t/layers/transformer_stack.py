"""The blocks of a Transformer, and the stack of them that is an encoder or a decoder."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
from keras import ops

from t2t.layers.dropout import Dropout
from t2t.layers.layer import Layer
from t2t.layers.normalization import LayerNorm
from t2t.layers.precision import full
from t2t.layers.recomputation import Branch, recomputed
from t2t.tensors import Features, Tensor

BlockCache = dict[str, Features]


class Processing(Layer):
    """Tensor2Tensor's pre- or postprocessing: `n` is layer norm, `d` dropout, `a` the residual."""

    def __init__(
        self,
        steps: str,
        width: int,
        epsilon: float,
        dropout_rate: float,
        dropout_shared_axes: Sequence[int] = (),
        *,
        norm: Callable[[int, float], keras.Layer] = LayerNorm,
        name: str,
    ) -> None:
        super().__init__(name=name)
        self.steps = steps
        if "n" in steps:
            self.norm = norm(width, epsilon)
        if "d" in steps:
            self.dropout = Dropout(dropout_rate, dropout_shared_axes)

    def call(self, x: Tensor, residual: Tensor | None = None, training: bool = False) -> Tensor:
        for step in self.steps:
            if step == "n":
                x = self.norm(x)
            elif step == "d":
                x = self.dropout(x, training=training)
            else:
                x = x + residual
        return x


class Residual(Layer):
    """A sublayer between its pre- and postprocessing. `inner` returns its output and its cache."""

    def __init__(self, inner: keras.Layer, pre: Processing, post: Processing, *, name: str) -> None:
        super().__init__(name=name, autocast=False)
        self.inner = inner
        self.pre = pre
        self.post = post

    def call(self, x: Tensor, training: bool = False, **arguments: Any) -> tuple[Tensor, Features]:
        y, cache = self.inner(self.pre(x, training=training), training=training, **arguments)
        return self.post(y, residual=x, training=training), cache


class TransformerBlock(Layer):
    def __init__(
        self,
        self_attention: Residual,
        cross_attention: Residual | None,
        feed_forward: Residual,
        *,
        name: str,
    ) -> None:
        super().__init__(name=name, autocast=False)
        self.self_attention = self_attention
        self.cross_attention = cross_attention
        self.feed_forward = feed_forward

    def empty_cache(self, rows: Tensor) -> BlockCache:
        return {
            "attention": self.self_attention.inner.empty_cache(rows),
            "feed_forward": self.feed_forward.inner.empty_cache(rows),
        }

    def call(
        self,
        x: Tensor,
        bias: Tensor,
        source: Tensor | None = None,
        memory: Features | None = None,
        memory_bias: Tensor | None = None,
        present: Tensor | None = None,
        cache: BlockCache | None = None,
        index: Tensor | None = None,
        training: bool = False,
    ) -> tuple[Tensor, BlockCache]:
        old, new = cache or {}, {}
        x, new["attention"] = self.self_attention(
            x, bias=bias, cache=old.get("attention"), index=index, training=training
        )
        if self.cross_attention is not None:
            x, _ = self.cross_attention(
                x, bias=memory_bias, source=source, memory=memory, training=training
            )
        x, new["feed_forward"] = self.feed_forward(
            x, present=present, cache=old.get("feed_forward"), index=index, training=training
        )
        return x, new

    def as_branch(self) -> Branch:
        return Branch(lambda x, arguments: self(x, training=True, **arguments)[0], [self])


class TransformerStack(Layer):
    """Adds position signals, applies dropout, and runs the blocks and a final `Processing`.

    `dropout` may be a `Processing` too. With `recomputes`, training keeps only each block's input,
    and returns no caches.
    """

    def __init__(
        self,
        positions: keras.Layer | None,
        dropout: Dropout | Processing,
        blocks: Sequence[TransformerBlock],
        final: Processing,
        *,
        recomputes: bool = False,
        name: str,
    ) -> None:
        super().__init__(name=name, autocast=False)
        self.recomputes = recomputes
        self.positions = positions
        self.dropout = dropout
        self.blocks = list(blocks)
        self.final = final

    def remember(self, source: Tensor) -> list[Features]:
        """Returns each block's keys and values for attending to `source`."""
        attentions = [block.cross_attention for block in self.blocks]
        return [attention.inner.remember(source) for attention in attentions if attention]

    def empty_cache(self, rows: Tensor) -> list[BlockCache]:
        return [block.empty_cache(rows) for block in self.blocks]

    def call(
        self,
        x: Tensor,
        positions: Tensor,
        memories: list[Features] | None = None,
        caches: list[BlockCache] | None = None,
        training: bool = False,
        **block_arguments: Any,
    ) -> tuple[Tensor, list[BlockCache]]:
        if self.positions is not None:
            x = full(x) + full(self.positions(positions))
        x = self.dropout(ops.cast(x, self.compute_dtype), training=training)
        if training and self.recomputes and not memories and not caches:
            return self.final(self._run_recomputed(x, block_arguments), training=True), []
        new_caches = []
        for number, block in enumerate(self.blocks):
            x, cache = block(
                x,
                memory=memories[number] if memories else None,
                cache=caches[number] if caches else None,
                training=training,
                **block_arguments,
            )
            new_caches.append(cache)
        return self.final(x, training=training), new_caches

    def _run_recomputed(self, x: Tensor, arguments: dict[str, Any]) -> Tensor:
        for block in self.blocks:
            x = recomputed(block.as_branch(), x, arguments)
        return x
