"""Builds the stacks and the token tables from the hparams."""

import functools

import keras
from keras import ops

from t2t.hparams import HParams
from t2t.layers.attention import Attention
from t2t.layers.dropout import Dropout
from t2t.layers.feed_forward import FeedForward
from t2t.layers.normalization import LayerNorm, RMSNorm
from t2t.layers.positions import BucketedBias, LearnedPositions, SinusoidalPositions
from t2t.layers.transformer_stack import Processing, Residual, TransformerBlock, TransformerStack
from t2t.modalities.initializer import initializer_of
from t2t.modalities.modality import Modality
from t2t.modalities.symbol import SymbolModality, SymbolTable
from t2t.tensors import Tensor

_ACTIVATIONS = {
    "gelu": functools.partial(ops.gelu, approximate=False),
    "gelu_tanh": functools.partial(ops.gelu, approximate=True),
    "relu": ops.relu,
    "swish": ops.silu,
}


class Tokens(SymbolModality):
    """Id 0 has a vector like any other, since T5 and Marian start their outputs from it."""

    def __init__(self, hparams: HParams, embedding: SymbolTable, name: str) -> None:
        size, width = embedding.table.shape
        is_untied = name == "targets" and not hparams.tie_word_embeddings
        softmax = SymbolTable(size, width, name="softmax") if is_untied else None
        scale = width**0.5 if hparams.multiply_embedding_mode == "sqrt_depth" else 1.0
        super().__init__(embedding, softmax, scale, 0.0, name=name)
        self.bias = None
        if name == "targets" and hparams.logits_bias:  # It is a constant in `transformers` too.
            options = {"trainable": False, "autocast": False}
            self.bias = self.add_weight((size,), "zeros", name="bias", **options)

    def embed(self, feature: Tensor, training: bool = False) -> Tensor:
        vectors = ops.take(self.embedding.table, feature, axis=0) * self.scale
        return ops.cast(vectors, self.compute_dtype)

    def logits(self, vectors: Tensor) -> Tensor:
        return super().logits(vectors) if self.bias is None else super().logits(vectors) + self.bias

    def training_loss(self, vectors: Tensor, targets: Tensor, smoothing: float) -> Tensor:
        base = SymbolModality if self.bias is None else Modality  # The fused loss has no bias.
        return base.training_loss(self, vectors, targets, smoothing)


def build_stack(hparams: HParams, name: str, has_memory: bool = False) -> TransformerStack:
    """`name` is encoder or decoder."""
    width, initializer = hparams.hidden_size, initializer_of(hparams)
    is_pre_norm = hparams.layer_preprocess_sequence == "n"

    def processing(steps: str, name: str) -> Processing:
        norm = RMSNorm if hparams.norm_type == "rms" else LayerNorm
        rate = hparams.layer_prepostprocess_dropout
        return Processing(steps, width, hparams.norm_epsilon, rate, norm=norm, name=name)

    def residual(inner: keras.Layer, name: str) -> Residual:
        post = processing(hparams.layer_postprocess_sequence, "post")
        return Residual(inner, processing("n" * is_pre_norm, "pre"), post, name=name)

    def attention(role: str) -> Attention:
        inner = hparams.attention_key_channels or width
        return Attention(
            *(width, hparams.num_heads, inner, inner, initializer),
            Dropout(hparams.attention_dropout),
            role=role,
            use_bias=hparams.use_bias,
            scales_queries=hparams.scale_attention,
        )

    def block(number: int) -> TransformerBlock:
        network = FeedForward(
            *(width, hparams.filter_size, initializer, Dropout(hparams.relu_dropout)),
            activation=_ACTIVATIONS[hparams.ffn_activation],
            use_bias=hparams.use_bias,
            is_gated=hparams.gated_ffn,
        )
        return TransformerBlock(
            residual(attention(name), "self_attention"),
            residual(attention("cross"), "cross_attention") if has_memory else None,
            residual(network, "feed_forward"),
            name=f"layer_{number}",
        )

    positions: keras.Layer | None = None
    if hparams.pos == "emb":
        positions = LearnedPositions(hparams.max_positions, width, initializer)
    elif hparams.pos != "buckets":
        positions = SinusoidalPositions(width, hparams.position_offset, hparams.pos == "sinusoids")
    return TransformerStack(
        positions,
        processing("n" * hparams.embedding_norm + "d", "first"),
        list(map(block, range(hparams.get(f"num_{name}_layers") or hparams.num_hidden_layers))),
        processing("n" * is_pre_norm, "final"),
        recomputes=bool(hparams.get("recompute_layers")),
        name=name,
    )


def build_distance_bias(hparams: HParams, stack: str) -> BucketedBias | None:
    if hparams.pos != "buckets":
        return None
    sizes = hparams.relative_buckets, hparams.max_relative_position, hparams.num_heads
    return BucketedBias(*sizes, causal=stack == "decoder", name=f"{stack}_distances")
