"""What BERT puts on top of its encoder."""

import tensorflow as tf
from keras import ops

from t2t.hparams import HParams
from t2t.layers.layer import Layer
from t2t.layers.layer_norm import LayerNorm
from t2t.layers.linear import Linear
from t2t.layers.precision import full
from t2t.modalities.initializer import initializer_of
from t2t.models.bert.encoder import gelu
from t2t.tensors import Tensor


class PieceHead(Layer):
    """Scores all pieces for a vector, by their embeddings."""

    def __init__(self, width: int, table_shape: tuple[int, int], hparams: HParams) -> None:
        super().__init__(name="pieces", autocast=False)
        size, table_width = table_shape
        self.hidden = Linear(width, table_width, initializer_of(hparams), name="hidden")
        self.norm = LayerNorm(table_width, hparams.norm_epsilon)
        self.bias = self.add_weight((size,), "zeros", autocast=False, name="bias")

    def call(self, vectors: Tensor, table: Tensor) -> Tensor:
        size, width = table.shape
        rows = ops.reshape(self.norm(gelu(self.hidden(vectors))), (-1, width))
        logits = full(tf.matmul(rows, ops.cast(table, rows.dtype), transpose_b=True)) + self.bias
        return ops.reshape(logits, (*ops.shape(vectors)[:-1], size))


class Detector(Layer):
    """Gives each position the logit of its piece having been replaced."""

    def __init__(self, hparams: HParams) -> None:
        super().__init__(name="detector")
        width, first = hparams.hidden_size, initializer_of(hparams)
        self.hidden = Linear(width, width, first, name="hidden")
        self.merge = Linear(width, 1, first, name="output")

    def call(self, vectors: Tensor) -> Tensor:
        return full(self.merge(gelu(self.hidden(vectors))))[..., 0]
