"""The Transformer with reversible blocks (Gomez et al., 2017)."""

from typing import Any

from keras import ops

from t2t import registry
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.layers.precision import full
from t2t.layers.recomputation import Branch
from t2t.layers.reversible import reversible
from t2t.layers.transformer_stack import BlockCache, TransformerBlock, TransformerStack
from t2t.models.transformer.model import Transformer
from t2t.models.transformer_parts import (
    attention_widths,
    build_positions,
    build_sublayers,
    stack_blocks,
)
from t2t.tensors import Features, Tensor


class ReversibleBlock(TransformerBlock):
    """Splits `x` in two, and computes `x1 += attention(x2)` and `x2 += feed_forward(x1)`."""

    def call(  # type: ignore[override]
        self, x: Tensor, cache: BlockCache | None = None, training: bool = False, **arguments: Any
    ) -> tuple[Tensor, BlockCache]:
        old, new = cache or {}, {}
        x1, x2 = ops.split(full(x), 2, axis=-1)
        y, new["attention"] = self._attend(x2, arguments, old.get("attention"), training)
        x1 += full(y)
        y, new["feed_forward"] = self._feed_forward(
            x1, arguments, old.get("feed_forward"), training
        )
        return ops.concatenate([x1, x2 + full(y)], axis=-1), new

    def branches(self) -> tuple[Branch, Branch]:
        """Returns the functions f and g of a training call."""
        attentions = [one for one in (self.self_attention, self.cross_attention) if one is not None]
        return (
            Branch(lambda x, shared: self._attend(x, shared, None, True)[0], attentions),
            Branch(
                lambda x, shared: self._feed_forward(x, shared, None, True)[0], [self.feed_forward]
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

    def _feed_forward(
        self, x: Tensor, arguments: dict[str, Any], cache: Features | None, training: bool
    ) -> tuple[Tensor, Features]:
        present, index = arguments.get("present"), arguments.get("index")
        return self.feed_forward(x, present=present, cache=cache, index=index, training=training)


class ReversibleStack(TransformerStack):
    """A stack of `ReversibleBlock`s. Training keeps only the last block's output."""

    def _run_recomputed(self, x: Tensor, arguments: dict[str, Any]) -> Tensor:
        blocks = [block.branches() for block in self.blocks]
        x1, x2 = ops.split(x, 2, axis=-1)
        return ops.concatenate(reversible(blocks, x1, x2, arguments), axis=-1)


def build_reversible_stack(
    hparams: HParams, layers: int, *, causal: bool, has_memory: bool, name: str
) -> TransformerStack:
    half, width = _half_width_hparams(hparams), hparams.hidden_size
    blocks = [
        ReversibleBlock(*build_sublayers(half, causal, has_memory, width), name=f"layer_{number}")
        for number in range(layers)
    ]
    stack = stack_blocks(hparams, blocks, build_positions(hparams), name, ReversibleStack)
    stack.recomputes = True
    return stack


def _half_width_hparams(hparams: HParams) -> HParams:
    """Returns the hparams of a reversible block's sublayers, without their residual step."""
    width, steps = hparams.hidden_size, hparams.layer_postprocess_sequence
    if not steps.endswith("a"):
        raise UserError(
            f"A reversible block cannot undo layer_postprocess_sequence={steps}. It must end in a "
            "(add), as da does with layer_preprocess_sequence=n."
        )
    half = hparams.replace(hidden_size=width // 2, layer_postprocess_sequence=steps[:-1])
    if width % 2 or any(one % hparams.num_heads for one in attention_widths(half)):
        raise UserError(
            f"A reversible block works on halves, so hidden_size={width} must be a multiple of "
            f"twice num_heads={hparams.num_heads}."
        )
    return half


@registry.register_model
class TransformerRevnet(Transformer):
    """Trains in memory that does not grow with its depth, by rebuilding its activations."""

    make_stack = staticmethod(build_reversible_stack)
