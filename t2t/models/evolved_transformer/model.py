"""The Evolved Transformer: the Transformer with blocks that an architecture search found."""

from typing import Any

from keras import tree

from t2t import registry
from t2t.hparams import HParams
from t2t.layers.layer import Layer
from t2t.layers.transformer_stack import BlockCache, Residual, TransformerBlock, TransformerStack
from t2t.models import transformer_parts as parts
from t2t.models.evolved_transformer import doubled_heads, layers
from t2t.models.transformer.model import Transformer
from t2t.search.loop import Start
from t2t.tensors import Features, Tensor


class EncoderBlock(Layer):
    as_branch = TransformerBlock.as_branch

    def __init__(self, hparams: HParams, *, name: str) -> None:
        super().__init__(name=name, autocast=False)
        self.gate = parts.build_residual(
            hparams, layers.GatedLinearUnit(hparams), "gated_linear_unit"
        )
        self.branches = parts.build_residual(
            hparams, layers.EncoderBranches(hparams), "conv_branches"
        )
        self.self_attention = None
        if hparams.get("et_encoder_self_attention", True):
            self.self_attention = _attention(hparams, "encoder", "self_attention")
        self.dense = parts.build_residual(
            hparams, layers.DenseLayers(hparams, False), "dense_layers"
        )

    def call(
        self, x: Tensor, bias: Tensor, present: Tensor, training: bool = False, **_: Any
    ) -> tuple[Tensor, BlockCache]:
        x = self.gate(x, training=training)[0]
        x = self.branches(x, present=present, training=training)[0]
        if self.self_attention is not None:
            x = self.self_attention(x, bias=bias, training=training)[0]
        return self.dense(x, training=training)


class DecoderBlock(Layer):
    """Attends to the targets and the inputs side by side, convolves, and attends to each again."""

    as_branch = TransformerBlock.as_branch

    def __init__(self, hparams: HParams, has_memory: bool, *, name: str) -> None:
        super().__init__(name=name, autocast=False)
        first = hparams.replace(num_heads=doubled_heads(hparams))
        self.cross_attentions = []
        if has_memory:
            # The first two attentions share one preprocessing, and their sum is not normalised.
            first.layer_postprocess_sequence = "da"
            beside = first.replace(num_heads=hparams.num_heads, layer_preprocess_sequence="none")
            self.cross_attentions = [
                _attention(beside, "cross", "first_cross_attention"),
                _attention(hparams, "cross", "cross_attention"),
            ]
        self.first = _attention(first, "decoder", "first_self_attention")
        self.branches = parts.build_residual(
            hparams, layers.DecoderBranches(hparams), "conv_branches"
        )
        self.self_attention = _attention(hparams, "decoder", "self_attention")
        self.dense = parts.build_residual(
            hparams, layers.DenseLayers(hparams, True), "dense_layers"
        )

    def empty_cache(self, rows: Tensor) -> BlockCache:
        cached = {"first": self.first, "branches": self.branches, "attention": self.self_attention}
        return {name: one.inner.empty_cache(rows) for name, one in cached.items()}

    def call(
        self,
        x: Tensor,
        bias: Tensor,
        source: Tensor | None = None,
        memory: list[Features] | None = None,
        memory_bias: Tensor | None = None,
        present: Tensor | None = None,
        cache: BlockCache | None = None,
        index: Tensor | None = None,
        training: bool = False,
    ) -> tuple[Tensor, BlockCache]:
        old, new = cache or {}, {}
        own = {"bias": bias, "index": index, "training": training}
        cross = {"bias": memory_bias, "source": source, "training": training}

        shared = self.first.pre(x, training=training)
        y, new["first"] = self.first.inner(shared, cache=old.get("first"), **own)
        x = self.first.post(y, residual=x, training=training)
        if self.cross_attentions:
            y, _ = self.cross_attentions[0].inner(shared, memory=memory and memory[0], **cross)
            x = self.cross_attentions[0].post(y, residual=x, training=training)
        x, new["branches"] = self.branches(
            x, present=present, cache=old.get("branches"), training=training
        )
        x, new["attention"] = self.self_attention(x, cache=old.get("attention"), **own)
        if self.cross_attentions:
            x, _ = self.cross_attentions[1](x, memory=memory and memory[1], **cross)
        return self.dense(x, training=training)[0], new


class EvolvedStack(TransformerStack):
    def remember(self, source: Tensor) -> list[Any]:
        return [
            [attention.inner.remember(source) for attention in block.cross_attentions]
            for block in self.blocks
        ]


def _attention(hparams: HParams, role: str, name: str) -> Residual:
    return parts.build_residual(hparams, parts.build_attention(hparams, role), name)


def build_stack(
    hparams: HParams, layers: int, *, causal: bool, has_memory: bool, name: str
) -> TransformerStack:
    blocks = [
        DecoderBlock(hparams, has_memory, name=block)
        if causal
        else EncoderBlock(hparams, name=block)
        for block in (f"layer_{number}" for number in range(layers))
    ]
    return parts.stack_blocks(hparams, blocks, parts.build_positions(hparams), name, EvolvedStack)


@registry.register_model
class EvolvedTransformer(Transformer):
    """A Transformer whose blocks add branches of separable convolutions."""

    make_stack = staticmethod(build_stack)
    reads_prefix = False

    @property
    def packs_exactly(self) -> bool:
        return False  # The convolutions reach into the neighbouring examples.

    def attention_weights(self, features: Features) -> dict[str, list[Tensor]]:
        """Leaves out each block's first self-attention, which has another number of heads."""
        found = super().attention_weights(features)
        return found | {"decoder": found["decoder"][1::2]}

    def start_decoding(self, features: Features) -> Start:
        start = super().start_decoding(features)
        # A convolution's cache is a matrix, which keeps its size.
        return start._replace(has_slots=tree.map_structure(lambda x: len(x.shape) > 2, start.cache))
