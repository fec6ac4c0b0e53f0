"""Dynamic loss scaling, which keeps float16's gradients between underflow and overflow."""

from collections.abc import Callable

import tensorflow as tf

from t2t.tensors import Features, Tensor

_UPDATES_TO_DOUBLE = 2000


class LossScale:
    """Halves after an overflow, whose update is skipped, and doubles after a long calm."""

    def __init__(self, initial: float, batch_size: int) -> None:
        self.value = tf.Variable(float(initial), trainable=False)
        self._calm = tf.Variable(0.0, trainable=False)
        self._batch_size = batch_size
        self.state = {"loss_scale/value": self.value, "loss_scale/calm_updates": self._calm}

    def for_summed_loss(self) -> Tensor:
        """The usual values, such as 2^15, are meant for a mean loss."""
        return self.value / self._batch_size

    def update_if_finite(self, gradients: Features, update: Callable[[], None]) -> None:
        finite = [tf.reduce_all(tf.math.is_finite(one)) for one in gradients.values()]
        is_finite = tf.reduce_all(finite)
        tf.cond(is_finite, update, lambda: None)
        calm = tf.where(is_finite, self._calm + 1, 0.0)
        grows = calm >= _UPDATES_TO_DOUBLE
        self.value.assign(self.value * tf.where(is_finite, tf.where(grows, 2.0, 1.0), 0.5))
        self._calm.assign(tf.where(grows, 0.0, calm))
