"""Blocks of convolutions along sequences, [batch, length, width], as CycleGAN has them."""

import keras
from keras import ops

from t2t.layers.dropout import Dropout
from t2t.layers.layer import Layer
from t2t.layers.layer_norm import LayerNorm
from t2t.layers.linear import Linear
from t2t.tensors import Tensor


def in_pairs(x: Tensor) -> Tensor:
    """Puts each two neighbours side by side. The last of an odd length gets zeros."""
    batch, length, width = ops.shape(x)
    even = ops.pad(x, [(0, 0), (0, 1), (0, 0)])[:, : length + length % 2]
    return ops.reshape(even, (batch, (length + 1) // 2, 2 * width))


class SequenceConvolution(Layer):
    """A ReLU, a convolution and a layer norm. Positions that are not `present` read as zeros.

    It is one matrix product over stacked neighbours, which XLA runs faster than a convolution.
    """

    def __init__(self, width: int, size: int, initializer: keras.Initializer, *, name: str) -> None:
        super().__init__(name=name)
        self.size = size
        self.linear = Linear(size * width, width, initializer, use_bias=False, name="linear")
        self.norm = LayerNorm(width)

    def call(self, x: Tensor, present: Tensor) -> Tensor:
        x = ops.relu(x) * ops.cast(present, x.dtype)[..., None]
        return self.norm(self.linear(self._windows(x)))

    def _windows(self, x: Tensor) -> Tensor:
        if self.size == 1:
            return x
        length, reach = ops.shape(x)[1], self.size // 2
        padded = ops.pad(x, [(0, 0), (reach, reach), (0, 0)])
        return ops.concatenate([padded[:, at : at + length] for at in range(self.size)], axis=-1)


class HalvingConvolution(SequenceConvolution):
    """Joins each two neighbours. What is present of the result is `present[:, ::2]`."""

    def __init__(self, width: int, initializer: keras.Initializer, *, name: str) -> None:
        super().__init__(width, 2, initializer, name=name)

    def _windows(self, x: Tensor) -> Tensor:
        return in_pairs(x)


class ResidualConvolutions(Layer):
    """Adds to its input the result of a layer norm, three convolutions and dropout."""

    def __init__(
        self, width: int, size: int, dropout: float, initializer: keras.Initializer, *, name: str
    ) -> None:
        super().__init__(name=name)
        self.norm = LayerNorm(width)
        self.convolutions = [
            SequenceConvolution(width, size, initializer, name=f"conv_{n}") for n in range(3)
        ]
        self.dropout = Dropout(dropout)
        self.reach = len(self.convolutions) * (size // 2)  # On either side of a position.

    def call(self, x: Tensor, present: Tensor, training: bool = False) -> Tensor:
        y = self.norm(x)
        for convolution in self.convolutions:
            y = convolution(y, present)
        return x + self.dropout(y, training=training)
