"""The encoder or the decoder of a reversible Transformer."""

from typing import Any

from keras import ops

from t2t.layers.precision import full
from t2t.layers.recomputation import Branch
from t2t.layers.reversible import reversible
from t2t.layers.transformer_stack import BlockCache, TransformerBlock, TransformerStack
from t2t.tensors import Features, Tensor


class ReversibleBlock(TransformerBlock):
    """Adds attention over the second half of `x` to the first, then a network's output back.

    Its parts are half as wide as `x`, and add no residuals of their own.
    """

    def call(  # type: ignore[override]
        self, x: Tensor, cache: BlockCache | None = None, training: bool = False, **arguments: Any
    ) -> tuple[Tensor, BlockCache]:
        old, new = cache or {}, {}
        x1, x2 = ops.split(full(x), 2, axis=-1)
        y, new["attention"] = self._attend(x2, arguments, old.get("attention"), training)
        x1 += full(y)
        y, new["feed_forward"] = self._transform(x1, arguments, old.get("feed_forward"), training)
        return ops.concatenate([x1, x2 + full(y)], axis=-1), new

    def branches(self) -> tuple[Branch, Branch]:
        """Returns the two halves of a call in training."""
        attentions = [one for one in (self.self_attention, self.cross_attention) if one is not None]
        return (
            Branch(lambda x, shared: self._attend(x, shared, None, True)[0], attentions),
            Branch(
                lambda x, shared: self._transform(x, shared, None, True)[0], [self.feed_forward]
            ),
        )

    def _attend(
        self, x: Tensor, arguments: dict[str, Any], cache: Features | None, training: bool
    ) -> tuple[Tensor, Features]:
        y, cache = self.self_attention(
            x, bias=arguments["bias"], cache=cache, index=arguments.get("index"), training=training
        )
        if self.cross_attention is not None:
            y += self.cross_attention(
                x + full(y),
                bias=arguments["memory_bias"],
                source=arguments.get("source"),
                memory=arguments.get("memory"),
                training=training,
            )[0]
        return y, cache

    def _transform(
        self, x: Tensor, arguments: dict[str, Any], cache: Features | None, training: bool
    ) -> tuple[Tensor, Features]:
        present, index = arguments.get("present"), arguments.get("index")
        return self.feed_forward(x, present=present, cache=cache, index=index, training=training)


class ReversibleStack(TransformerStack):
    """Of `ReversibleBlock`s. Training keeps the last block's output, and nothing of the others."""

    def _run_without_activations(self, x: Tensor, arguments: dict[str, Any]) -> Tensor:
        blocks = [block.branches() for block in self.blocks]
        x1, x2 = ops.split(x, 2, axis=-1)
        return ops.concatenate(reversible(blocks, x1, x2, arguments), axis=-1)
