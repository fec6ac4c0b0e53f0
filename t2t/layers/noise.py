"""Random numbers for decoding. A row's depend on its seed alone, and so not on its batch."""

from collections.abc import Callable, Sequence

import tensorflow as tf

from t2t.tensors import Tensor

_DRAWS_PER_STEP = 1024


class Noise:
    """Serves the step `index` of rows with `seeds`, int32 [batch]. Each draw is a new one."""

    def __init__(self, seeds: Tensor, index: Tensor = 0) -> None:
        self._seeds = tf.cast(seeds, tf.int32)
        self._next = tf.cast(index, tf.int32) * _DRAWS_PER_STEP

    def normal(self, shape: Sequence[int]) -> Tensor:
        """Returns float32 [batch, *shape]."""
        return self._draw(tf.random.stateless_normal, shape)

    def uniform(self, shape: Sequence[int]) -> Tensor:
        """Returns float32 [batch, *shape], from 0 to below 1."""
        return self._draw(tf.random.stateless_uniform, shape)

    def _draw(self, distribution: Callable[..., Tensor], shape: Sequence[int]) -> Tensor:
        number, self._next = self._next, self._next + 1
        return tf.map_fn(
            lambda seed: distribution(shape, tf.stack([seed, number])),
            self._seeds,
            fn_output_signature=tf.TensorSpec(shape),
        )
