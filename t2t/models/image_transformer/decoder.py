"""Builds the Image Transformer's stacks from hparams, with their two-dimensional positions."""

import functools
import logging

import keras
from keras import ops

from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.layers.attention import Attention
from t2t.layers.dropout import Dropout
from t2t.layers.feed_forward import FeedForward
from t2t.layers.layer import Layer
from t2t.layers.positions import SinusoidalPositions
from t2t.layers.transformer_stack import TransformerBlock, TransformerStack
from t2t.modalities.initializer import initializer_of
from t2t.models.image_transformer.attention import SplitAttention, WindowAttention
from t2t.models.image_transformer.experts import Experts, Routing
from t2t.models.image_transformer.hparams import whole_numbers
from t2t.models.image_transformer.windows import Blocks, GridWindow, Window
from t2t.models.transformer_parts import attention_widths, build_residual, stack_blocks
from t2t.tensors import Tensor

logger = logging.getLogger(__name__)


def build_decoder(
    hparams: HParams, layers: int, rows: int, columns: int, has_encoder: bool = False
) -> TransformerStack:
    """The sequence runs through a grid row by row. A pixel may take one column per channel."""
    if hparams.dec_attention_type == "dilated" and len(hparams.get("gap_sizes", ())) < layers:
        raise UserError(f"Dilated attention needs {layers} gap_sizes, one per layer.")
    with_experts = whole_numbers(hparams.get("moe_layers_decoder", ""))
    if absent := [number for number in with_experts if number >= layers]:
        logger.warning("moe_layers_decoder names %s, but the layers end at %d.", absent, layers - 1)

    residual = functools.partial(build_residual, hparams)
    length = rows * columns
    blocks = [
        TransformerBlock(
            residual(
                _attention(hparams, _window(hparams, rows, columns, number), length),
                "self_attention",
            ),
            residual(_full_attention(hparams, "cross"), "cross_attention") if has_encoder else None,
            residual(_feed_forward(hparams, length, number in with_experts), "feed_forward"),
            name=f"layer_{number}",
        )
        for number in range(layers)
    ]
    return stack_blocks(hparams, blocks, _positions(hparams, rows, columns), "decoder")


def build_encoder(hparams: HParams, rows: int, columns: int) -> TransformerStack:
    residual = functools.partial(build_residual, hparams)
    blocks = [
        TransformerBlock(
            residual(_full_attention(hparams, "encoder"), "self_attention"),
            None,
            residual(_feed_forward(hparams, rows * columns, False), "feed_forward"),
            name=f"layer_{number}",
        )
        for number in range(hparams.num_encoder_layers)
    ]
    return stack_blocks(hparams, blocks, _positions(hparams, rows, columns), "encoder")


def generation_blocks(hparams: HParams, rows: int, columns: int) -> Blocks:
    """Except with two-dimensional attention, the whole image is one block."""
    height, width = hparams.query_shape if _is_2d(hparams) else (rows, columns)
    return Blocks((rows, columns), (height, width))


def _is_2d(hparams: HParams) -> bool:
    return hparams.dec_attention_type == "local_2d"


def _positions(hparams: HParams, rows: int, columns: int) -> keras.Layer | None:
    if hparams.pos == "timing":
        return SinusoidalGrid(columns, hparams.hidden_size)
    return LearnedGrid(rows, columns, hparams.hidden_size) if hparams.pos == "emb" else None


def _window(hparams: HParams, rows: int, columns: int, layer: int) -> Window | GridWindow:
    if _is_2d(hparams):
        (height, width), (above, beside) = hparams.query_shape, hparams.memory_flange
        return GridWindow((rows, columns), (height, width), (above, beside))
    length = rows * columns
    if hparams.dec_attention_type == "global":
        return Window.whole(length)
    if hparams.dec_attention_type != "dilated":
        return Window.local(length, hparams.block_length)
    gap, memories = hparams.gap_sizes[layer], hparams.get("num_memory_blocks", 1)
    return Window.dilated(length, hparams.block_length, hparams.block_width, gap, memories)


def _full_attention(hparams: HParams, role: str) -> Attention:
    sizes = hparams.hidden_size, hparams.num_heads, *attention_widths(hparams)
    return Attention(*sizes, initializer_of(hparams), Dropout(hparams.attention_dropout), role=role)


def _attention(hparams: HParams, window: Window | GridWindow, length: int) -> keras.Layer:
    is_relative = hparams.dec_attention_type == "rel_local_1d"
    if not (hparams.local_and_global_att or hparams.dec_attention_type == "global_local"):
        return WindowAttention(hparams, window, is_relative, "attention")
    half = hparams.replace(hidden_size=hparams.hidden_size // 2, num_heads=hparams.num_heads // 2)
    return SplitAttention(
        WindowAttention(half, Window.whole(length), False, "global"),
        WindowAttention(half, window, is_relative, "local"),
    )


def _feed_forward(hparams: HParams, length: int, has_experts: bool) -> keras.Layer:
    width, initializer = hparams.hidden_size, initializer_of(hparams)
    dropout = Dropout(hparams.relu_dropout)
    if has_experts:
        hidden_widths = whole_numbers(hparams.moe_hidden_sizes)
    elif hparams.ffn_layer == "local_moe_tpu":
        hidden_widths = [max(hparams.filter_size // 2, 1)]  # Two experts cost one dense layer.
    else:
        return FeedForward(width, hparams.filter_size, initializer, dropout)
    overheads = hparams.moe_overhead_train, hparams.moe_overhead_eval
    routing = Routing(hparams.moe_num_experts, hparams.moe_k, length, *overheads)
    return Experts(width, hidden_widths, routing, initializer, dropout)


class SinusoidalGrid(Layer):
    """Half of the channels encode the row, and half the column."""

    def __init__(self, columns: int, width: int, *, name: str = "positions") -> None:
        super().__init__(name=name)
        self.columns, self.width = columns, width
        self.sinusoids = SinusoidalPositions(width // 4 * 2)

    def call(self, positions: Tensor) -> Tensor:
        both = [self.sinusoids(positions // self.columns), self.sinusoids(positions % self.columns)]
        return ops.pad(ops.concatenate(both, axis=-1), [(0, 0), (0, self.width % 4)])


class LearnedGrid(Layer):
    """Adds a vector for the row to one for the column."""

    def __init__(self, rows: int, columns: int, width: int, *, name: str = "positions") -> None:
        super().__init__(name=name)

        def table(shape: tuple[int, ...], name: str) -> keras.Variable:
            initializer = keras.initializers.RandomNormal(stddev=width**-0.5)
            return self.add_weight(shape, initializer, autocast=False, name=name)

        # With the axes that Tensor2Tensor gave them, so that an optimizer's state carries over.
        self.rows = table((1, rows, 1, width), "rows")
        self.columns = table((1, 1, columns, width), "columns")

    def call(self, positions: Tensor) -> Tensor:
        _, _, columns, width = self.columns.shape
        row_vectors = ops.take(ops.reshape(self.rows, (-1, width)), positions // columns, axis=0)
        column_vectors = ops.take(
            ops.reshape(self.columns, (-1, width)), positions % columns, axis=0
        )
        return (row_vectors + column_vectors) * width**0.5
