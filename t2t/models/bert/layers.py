"""BERT's embeddings, its encoder and its pretraining heads."""

import functools

from keras import ops

from t2t import backend
from t2t.hparams import HParams
from t2t.layers import attention_bias
from t2t.layers.attention import Attention
from t2t.layers.dropout import Dropout
from t2t.layers.feed_forward import FeedForward
from t2t.layers.layer import Layer
from t2t.layers.linear import Linear
from t2t.layers.normalization import LayerNorm
from t2t.layers.positions import LearnedPositions, SinusoidalPositions
from t2t.layers.precision import full
from t2t.layers.transformer_stack import TransformerBlock, TransformerStack
from t2t.modalities.initializer import initializer_of
from t2t.modalities.modality import Modality
from t2t.models.transformer_parts import build_processing, build_residual
from t2t.tensors import Tensor
from t2t.text.text_encoder import EOS_ID, PAD_ID
from t2t.text.truncation import longest_first_batch
from t2t.text.wordpiece_encoder import CLASS_ID, SEPARATOR_ID

gelu = functools.partial(ops.gelu, approximate=False)


class Embeddings(Modality):
    """The normalised sum of the vectors of a piece, its position and its segment."""

    def __init__(self, size: int, hparams: HParams) -> None:
        super().__init__(name="embeddings")
        self.width = width = hparams.embedding_size or hparams.hidden_size
        self.length = hparams.max_positions
        initializer = initializer_of(hparams)
        self.pieces = self.add_weight((size, width), initializer, autocast=False, name="pieces")
        self.segments = self.add_weight((2, width), initializer, autocast=False, name="segments")
        self.positions = LearnedPositions(self.length, width, initializer)
        # Starting from sinusoids, attention to a neighbour is one linear map, so it is learned
        # much sooner than from random vectors.
        sinusoids = full(SinusoidalPositions(width)(ops.arange(self.length)))
        self.positions.table.assign(sinusoids * ops.std(self.positions.table) * 2**0.5)
        self.norm = LayerNorm(width, hparams.norm_epsilon)
        self.dropout = Dropout(hparams.layer_prepostprocess_dropout)

    def add_special_tokens(self, feature: Tensor) -> Tensor:
        """Returns `[CLS] first [SEP] second [SEP]`, truncated to `max_positions`."""
        ids = longest_first_batch(ops.cast(feature, "int32"), self.length - 1)
        ids = ops.pad(ids, [(0, 0), (1, 0)], constant_values=CLASS_ID)
        is_last = ops.arange(ops.shape(ids)[1]) == self.length - 1
        return ops.where((ids == EOS_ID) | (is_last & (ids != PAD_ID)), SEPARATOR_ID, ids)

    def embed(self, feature: Tensor, training: bool = False) -> Tensor:
        """Takes ids with their special tokens. The encoder masks the vectors of padding."""
        vectors = ops.take(self.pieces, feature, axis=0)
        vectors += self.positions(ops.arange(ops.shape(feature)[1]))
        vectors += ops.take(self.segments, ops.cast(in_second_segment(feature), "int32"), axis=0)
        return self.dropout(self.norm(vectors), training=training)

    def counted(self, targets: Tensor) -> Tensor:
        return targets != PAD_ID


def in_second_segment(ids: Tensor) -> Tensor:
    separators = ops.cast(ids == SEPARATOR_ID, "int32")
    return ops.cumsum(separators, axis=1) > separators


class Encoder(Layer):
    """`share` scales the heads and the width down, for ELECTRA's generator."""

    def __init__(self, hparams: HParams, share: float = 1.0, *, name: str) -> None:
        super().__init__(name=name, autocast=False)
        heads = max(round(hparams.num_heads * share), 1)
        self.width = width = heads * (hparams.hidden_size // hparams.num_heads)
        filter_width = hparams.filter_size * heads // hparams.num_heads
        initializer = initializer_of(hparams)
        embedding_width = hparams.embedding_size or hparams.hidden_size
        self.projection = None
        if embedding_width != width:
            self.projection = Linear(embedding_width, width, initializer, name="projection")
        narrowed = hparams.replace(hidden_size=width)

        def block(number: int) -> TransformerBlock:
            dropout = Dropout(hparams.attention_dropout)
            attention = Attention(
                width, heads, width, width, initializer, dropout, role="encoder", use_bias=True
            )
            network = FeedForward(width, filter_width, initializer, Dropout(0.0), activation=gelu)
            return TransformerBlock(
                build_residual(narrowed, attention, "self_attention"),
                None,
                build_residual(narrowed, network, "feed_forward"),
                name=f"layer_{number}",
            )

        self.stack = TransformerStack(
            None,
            Dropout(0.0),
            [block(number) for number in range(hparams.num_hidden_layers)],
            build_processing(narrowed, hparams.layer_preprocess_sequence, "final"),
            recomputes=bool(hparams.get("recompute_layers")),
            name="stack",
        )

    def call(self, vectors: Tensor, ids: Tensor, training: bool = False) -> Tensor:
        if self.projection is not None:
            vectors = self.projection(vectors)
        bias = attention_bias.from_mask((ids != PAD_ID)[:, None])
        return self.stack(vectors, None, bias=bias, training=training)[0]


class MaskedLMHead(Layer):
    """Returns logits over the vocabulary. The output layer is tied to the embeddings."""

    def __init__(self, width: int, table_shape: tuple[int, int], hparams: HParams) -> None:
        super().__init__(name="pieces", autocast=False)
        size, table_width = table_shape
        self.hidden = Linear(width, table_width, initializer_of(hparams), name="hidden")
        self.norm = LayerNorm(table_width, hparams.norm_epsilon)
        self.bias = self.add_weight((size,), "zeros", autocast=False, name="bias")

    def call(self, vectors: Tensor, table: Tensor) -> Tensor:
        size, width = table.shape
        rows = ops.reshape(self.norm(gelu(self.hidden(vectors))), (-1, width))
        logits = backend.matmul(rows, ops.cast(table, rows.dtype), transpose_b=True)
        return ops.reshape(full(logits) + self.bias, (*ops.shape(vectors)[:-1], size))


class ReplacedTokenHead(Layer):
    """ELECTRA's discriminator head: the logit that each position's piece was replaced."""

    def __init__(self, hparams: HParams) -> None:
        super().__init__(name="detector")
        width, initializer = hparams.hidden_size, initializer_of(hparams)
        self.hidden = Linear(width, width, initializer, name="hidden")
        self.merge = Linear(width, 1, initializer, name="output")

    def call(self, vectors: Tensor) -> Tensor:
        return full(self.merge(gelu(self.hidden(vectors))))[..., 0]
