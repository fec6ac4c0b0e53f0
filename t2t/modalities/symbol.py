"""Sequences of ids, in which 0 is padding."""

import contextlib
import contextvars
from collections.abc import Iterator

import keras
from keras import ops

from t2t import backend
from t2t.layers.dropout import Dropout
from t2t.layers.layer import Layer
from t2t.layers.precision import full
from t2t.modalities import cross_entropy
from t2t.modalities.modality import Modality
from t2t.tensors import Tensor

# While a decoding loop is traced: softmax tables as [width, size], by the id of their modality.
_transposed: contextvars.ContextVar[dict[int, Tensor]] = contextvars.ContextVar("transposed")


class SymbolTable(Layer):
    """A vector for each id. Several modalities may share one."""

    def __init__(self, size: int, width: int, *, name: str) -> None:
        super().__init__(name=name)
        initializer = keras.initializers.RandomNormal(stddev=width**-0.5)
        self.table = self.add_weight((size, width), initializer, autocast=False, name="table")


class SymbolModality(Modality):
    def __init__(
        self,
        embedding: SymbolTable,
        softmax: SymbolTable | None,
        scale: float,
        symbol_dropout: float,
        *,
        name: str,
    ) -> None:
        super().__init__(name=name)
        self.width = (softmax or embedding).table.shape[1]
        self.embedding = embedding
        self.softmax = softmax
        self.scale = scale
        self.dropout = Dropout(symbol_dropout, rescale=False)

    def embed(self, feature: Tensor, training: bool = False) -> Tensor:
        ids = self.dropout(feature, training=training)
        # Rows are rounded after the look-up, so the gradients of a repeated id add up in float32.
        vectors = ops.take(self.embedding.table, ids, axis=0)
        vectors *= ops.where(ids != 0, self.scale, 0.0)[..., None]
        return ops.cast(vectors, self.compute_dtype)

    def logits(self, vectors: Tensor) -> Tensor:
        return full(self._products(vectors))

    @contextlib.contextmanager
    def decoding_scope(self) -> Iterator[None]:
        # On a CPU, transposing within a product of few rows makes it up to 5 times slower.
        table = ops.transpose(ops.cast(self._softmax_table, self.compute_dtype))
        token = _transposed.set(_transposed.get({}) | {id(self): table})
        try:
            yield
        finally:
            _transposed.reset(token)

    def counted(self, targets: Tensor) -> Tensor:
        return targets != 0

    def training_loss(self, vectors: Tensor, targets: Tensor, smoothing: float) -> Tensor:
        if self.compute_dtype != "float32":
            # `from_vectors` subtracts two products that nearly cancel, which needs float32.
            return cross_entropy.from_16_bit_logits(self._products(vectors), targets, smoothing)
        return cross_entropy.from_vectors(vectors, self._softmax_table, targets, smoothing)

    def _products(self, vectors: Tensor) -> Tensor:
        """The logits, in `compute_dtype`."""
        size, width = self._softmax_table.shape
        rows = ops.cast(ops.reshape(vectors, (-1, width)), self.compute_dtype)
        if id(self) in _transposed.get({}):
            flat = backend.matmul(rows, _transposed.get()[id(self)])
        else:
            table = ops.cast(self._softmax_table, self.compute_dtype)
            flat = backend.matmul(rows, table, transpose_b=True)
        return ops.reshape(flat, (*ops.shape(vectors)[:-1], size))

    @property
    def _softmax_table(self) -> Tensor:
        return (self.softmax or self.embedding).table


class UnpaddedSymbolModality(SymbolModality):
    """Sequences of one length, in which 0 counts like any other id."""

    def counted(self, targets: Tensor) -> Tensor:
        return ops.ones_like(targets, dtype="bool")
