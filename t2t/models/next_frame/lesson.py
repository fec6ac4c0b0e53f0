"""What only training knows as it predicts a frame, and the schedules that follow its step."""

from typing import NamedTuple

from keras import ops

from t2t.tensors import Tensor

_FLOOR = 0.01


class Lesson(NamedTuple):
    step: Tensor  # The global step, as float32.
    frames: list[Tensor]  # Those that the network reads, and last the true next one.


def linear_rise(step: Tensor, steps: float) -> Tensor:
    """From 0.01 at the start to 1 after `steps`."""
    return _FLOOR + (1 - _FLOOR) * ops.minimum(step / steps, 1.0) if steps else 1.0


def exponential_rise(step: Tensor, steps: float) -> Tensor:
    """From 0.01 at the start to 1 after `steps`, by one factor a step."""
    return _FLOOR ** ops.maximum(1 - step / steps, 0.0) if steps else 1.0
