"""Random numbers for training, drawn as those for decoding are."""

from collections.abc import Callable, Sequence

import keras
import tensorflow as tf

from t2t.layers.noise import Noise
from t2t.tensors import Tensor


class TrainingNoise(Noise):
    """Draws for `batch` rows at once from a model's generator, which the trainer seeds."""

    def __init__(self, generator: keras.random.SeedGenerator, batch: Tensor) -> None:
        self._generator, self._batch = generator, batch

    def _draw(self, distribution: Callable[..., Tensor], shape: Sequence[int]) -> Tensor:
        return distribution([self._batch, *shape], tf.cast(self._generator.next(), tf.int32))
