"""Stateless random numbers. Those of a row depend only on its seed, and not on its batch."""

from collections.abc import Callable, Sequence

import tensorflow as tf

from t2t.tensors import Tensor

_DRAWS_PER_STEP = 1024


class Noise:
    """Draws for decoding step `index` from `seeds`, int32 [batch]. Each call gives new numbers."""

    def __init__(self, seeds: Tensor, index: Tensor = 0) -> None:
        self._seeds = tf.cast(seeds, tf.int32)
        self._next = tf.cast(index, tf.int32) * _DRAWS_PER_STEP

    def normal(self, shape: Sequence[int]) -> Tensor:
        """Returns float32 [batch, *shape]."""
        return self._draw(tf.random.stateless_normal, shape)

    def uniform(self, shape: Sequence[int]) -> Tensor:
        """Returns float32 [batch, *shape], from 0 to below 1."""
        return self._draw(tf.random.stateless_uniform, shape)

    def gumbel(self, shape: Sequence[int]) -> Tensor:
        return -tf.math.log(-tf.math.log(tf.maximum(self.uniform(shape), 1e-10)))

    def _draw(self, distribution: Callable[..., Tensor], shape: Sequence[int]) -> Tensor:
        number, self._next = self._next, self._next + 1
        return tf.map_fn(
            lambda seed: distribution(shape, tf.stack([seed, number])),
            self._seeds,
            fn_output_signature=tf.TensorSpec(shape),
        )
