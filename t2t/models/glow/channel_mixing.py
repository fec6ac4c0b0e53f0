"""The invertible 1 x 1 convolution."""

import keras
import tensorflow as tf
from keras import ops

from t2t.layers.layer import Layer
from t2t.layers.linear import project
from t2t.tensors import Tensor


class ChannelMixing(Layer):
    """Its matrix starts as a rotation and is kept as P L U, whose determinant is U's diagonal.

    The permutation and the diagonal's signs stay fixed, so training cannot make it singular.
    """

    def __init__(self, width: int, *, name: str) -> None:
        super().__init__(name=name)
        self.width = width
        factors, order = tf.linalg.lu(keras.initializers.Orthogonal()((width, width)))
        diagonal = ops.diagonal(factors)
        self.permutation = self._start("permutation", tf.one_hot(order, width, axis=0), False)
        self.signs = self._start("signs", ops.sign(diagonal), False)
        self.log_diagonal = self._start("log_diagonal", ops.log(ops.abs(diagonal)))
        self.lower = self._start("lower", ops.tril(factors, -1))
        self.upper = self._start("upper", ops.triu(factors, 1))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        lower, upper = self._triangles()
        matrix = ops.matmul(self.permutation, lower @ upper)
        return project(x, matrix), x.shape[1] * x.shape[2] * ops.sum(self.log_diagonal)

    def inverse(self, y: Tensor) -> Tensor:
        lower, upper = self._triangles()
        matrix = tf.linalg.triangular_solve(lower, ops.transpose(self.permutation), lower=True)
        return project(y, tf.linalg.triangular_solve(upper, matrix, lower=False))

    def _triangles(self) -> tuple[Tensor, Tensor]:
        identity = tf.eye(self.width)
        below = tf.linalg.band_part(tf.ones_like(identity), -1, 0) - identity
        diagonal = identity * self.signs * ops.exp(self.log_diagonal)
        return below * self.lower + identity, ops.transpose(below) * self.upper + diagonal

    def _start(self, name: str, value: Tensor, trainable: bool = True) -> keras.Variable:
        return self.add_weight(value.shape, lambda *_, **__: value, trainable=trainable, name=name)
