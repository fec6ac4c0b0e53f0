"""Builds a Transformer's encoder, stacks and sublayers from hparams, for any family."""

import functools
from collections.abc import Callable, Sequence

import keras
from keras import ops

from t2t.hparams import HParams
from t2t.layers import attention_bias
from t2t.layers.attention import Attention
from t2t.layers.dropout import Dropout
from t2t.layers.feed_forward import FeedForward
from t2t.layers.layer import Layer
from t2t.layers.positions import LearnedPositions, RelativePositions, SinusoidalPositions
from t2t.layers.precision import full
from t2t.layers.tables import TARGET_SPACES
from t2t.layers.transformer_stack import Processing, Residual, TransformerBlock, TransformerStack
from t2t.layers.wrapped_attention import WrappedAttention
from t2t.modalities.initializer import initializer_of
from t2t.tensors import Features, Tensor


def build_stack(
    hparams: HParams, layers: int, *, causal: bool, has_memory: bool, name: str
) -> TransformerStack:
    """A decoder is `causal`. With `has_memory`, each block also attends to an encoder's output."""
    blocks = [
        TransformerBlock(*build_sublayers(hparams, causal, has_memory), name=f"layer_{number}")
        for number in range(layers)
    ]
    return stack_blocks(hparams, blocks, build_positions(hparams), name)


class Encoder(Layer):
    """Turns embedded inputs into the vectors that a decoder or a classifier reads."""

    def __init__(
        self,
        hparams: HParams,
        target_space_id: int,
        make_stack: Callable[..., TransformerStack] = build_stack,
    ) -> None:
        super().__init__(name="encoder")
        self.causal = hparams.unidirectional_encoder
        self.proximal = hparams.proximity_bias
        self.target_space_id = target_space_id
        self.target_spaces = None
        if hparams.use_target_space_embedding:
            shape = (TARGET_SPACES, hparams.hidden_size)
            self.target_spaces = self.add_weight(
                shape, initializer_of(hparams), autocast=False, name="target_spaces"
            )
        layers = hparams.num_encoder_layers or hparams.num_hidden_layers
        self.stack = make_stack(hparams, layers, causal=False, has_memory=False, name="stack")

    def call(self, features: Features, training: bool = False) -> tuple[Tensor, Tensor]:
        """Returns the vectors, and a mask that is false for padding."""
        x = features["inputs"]
        length = ops.shape(x)[1]
        segments = features.get("inputs_segmentation")
        if segments is None:
            present = ops.any(x != 0, axis=-1)
            bias = attention_bias.from_mask(present[:, None])
        else:
            present = segments != 0
            bias = attention_bias.same_segment(segments, segments)
        if self.causal:
            bias += attention_bias.causal(attention_bias.distances(length, length))
        if self.proximal:
            bias += attention_bias.proximal(attention_bias.distances(length, length))
        if self.target_spaces is not None:
            x = full(x) + self.target_spaces[self.target_space_id]
        positions = features.get("inputs_position", ops.arange(length))
        x, _ = self.stack(x, positions, bias=bias, present=present, training=training)
        return x, present


def build_sublayers(
    hparams: HParams, causal: bool, has_memory: bool, source_width: int | None = None
) -> tuple[Residual, Residual | None, Residual]:
    """Returns one block's self-attention, cross-attention and feed-forward sublayers."""
    residual = functools.partial(build_residual, hparams)
    role = "decoder" if causal else "encoder"
    return (
        residual(build_attention(hparams, role), "self_attention"),
        residual(build_attention(hparams, "cross", source_width), "cross_attention")
        if has_memory
        else None,
        residual(_feed_forward(hparams, causal), "feed_forward"),
    )


def stack_blocks(
    hparams: HParams,
    blocks: Sequence[TransformerBlock],
    positions: keras.Layer | None,
    name: str,
    stack_class: type[TransformerStack] = TransformerStack,
) -> TransformerStack:
    final = build_processing(hparams, hparams.layer_preprocess_sequence, "final")
    dropout = Dropout(hparams.layer_prepostprocess_dropout)
    recomputes = bool(hparams.get("recompute_layers"))
    return stack_class(positions, dropout, blocks, final, recomputes=recomputes, name=name)


def _axes(text: str) -> list[int]:
    return [int(axis) for axis in text.split(",") if axis]


def build_residual(hparams: HParams, inner: keras.Layer, name: str) -> Residual:
    pre = build_processing(hparams, hparams.layer_preprocess_sequence, "pre")
    post = build_processing(hparams, hparams.layer_postprocess_sequence, "post")
    return Residual(inner, pre, post, name=name)


def build_processing(hparams: HParams, steps: str, name: str) -> Processing:
    steps = "" if steps == "none" else steps
    return Processing(
        steps.replace("n", "") if hparams.norm_type == "none" else steps,
        hparams.hidden_size,
        hparams.norm_epsilon,
        hparams.layer_prepostprocess_dropout,
        _axes(hparams.layer_prepostprocess_dropout_broadcast_dims),
        name=name,
    )


def build_positions(hparams: HParams) -> keras.Layer | None:
    if hparams.pos == "timing":
        return SinusoidalPositions(hparams.hidden_size)
    if hparams.pos == "emb":
        return LearnedPositions(hparams.max_length, hparams.hidden_size, initializer_of(hparams))
    return None


def attention_widths(hparams: HParams) -> tuple[int, int]:
    return (
        hparams.attention_key_channels or hparams.hidden_size,
        hparams.attention_value_channels or hparams.hidden_size,
    )


def build_attention(hparams: HParams, role: str, source_width: int | None = None) -> Attention:
    dropout = Dropout(hparams.attention_dropout, _axes(hparams.attention_dropout_broadcast_dims))
    sizes = hparams.hidden_size, hparams.num_heads, *attention_widths(hparams)
    relative = None if role == "cross" else _relative_positions(hparams)
    wraps = role == "encoder" and hparams.self_attention_type == "dot_product_relative_v2"
    return (WrappedAttention if wraps else Attention)(
        *sizes, initializer_of(hparams), dropout, relative, source_width=source_width, role=role
    )


def _relative_positions(hparams: HParams) -> RelativePositions | None:
    kind = hparams.self_attention_type
    if kind == "dot_product":
        return None
    max_distance = hparams.max_relative_position or hparams.max_length
    key_depth, value_depth = (width // hparams.num_heads for width in attention_widths(hparams))
    if kind == "dot_product_relative":
        distances = range(-max_distance, max_distance + 1)
        initializer = initializer_of(hparams)
        return RelativePositions(distances, key_depth, value_depth, initializer, clip=True)
    return RelativePositions(
        range(1 - max_distance, 1 if kind == "dot_product_relative_v2" else max_distance),
        key_depth,
        value_depth if hparams.add_relative_to_values else None,
        clip=False,
        heads=None if hparams.heads_share_relative_embedding else hparams.num_heads,
    )


def _feed_forward(hparams: HParams, causal: bool) -> FeedForward:
    convolves = hparams.ffn_layer == "conv_relu_conv"
    shared_axes = [] if convolves else _axes(hparams.relu_dropout_broadcast_dims)
    return FeedForward(
        hparams.hidden_size,
        hparams.filter_size,
        initializer_of(hparams),
        Dropout(hparams.relu_dropout, shared_axes),
        kernel_size=hparams.conv_first_kernel if convolves else 1,
        causal=causal,
        skips_padding=hparams.use_pad_remover and not causal and not convolves,
    )
