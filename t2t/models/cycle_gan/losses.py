"""The adversarial losses of a generator of symbols and its discriminator."""

from collections.abc import Callable
from typing import NamedTuple

from keras import ops

from t2t.tensors import Tensor

_REAL_SCORE = 0.9  # One-sided label smoothing, as in Tensor2Tensor.


class Criterion(NamedTuple):
    """The loss of a score that should say "real", and of one that should say "fake"."""

    as_real: Callable[[Tensor], Tensor]
    as_fake: Callable[[Tensor], Tensor]
    equilibrium: float  # The best score where fakes are as good as real.


CRITERIA = {
    # Mao et al. (2017).
    "least_squares": Criterion(lambda x: ops.square(x - _REAL_SCORE), ops.square, _REAL_SCORE / 2),
    # Goodfellow et al. (2014), with the generator's loss in the form that does not saturate.
    "cross_entropy": Criterion(lambda x: ops.softplus(-x), ops.softplus, 0.0),
}


def sum_over_receptive_fields(
    losses: Tensor, length: Tensor, patch_size: int, radius: int
) -> Tensor:
    """For each of `length` positions, adds up the losses, [batch, patches], that depend on it.

    A patch is `patch_size` positions, and its score also reads `radius` more on either side.
    """
    before = ops.pad(ops.cumsum(losses, axis=1), [(0, 0), (1, 0)])
    positions = ops.arange(length)
    first = ops.maximum(positions - radius, 0) // patch_size
    beyond = ops.minimum((positions + radius) // patch_size + 1, ops.shape(losses)[1])
    return ops.take(before, beyond, axis=1) - ops.take(before, first, axis=1)


def policy_gradient(costs: Tensor, log_probs: Tensor) -> Tensor:
    """Returns zeros, whose gradient estimates that of the expected costs (Williams, 1992).

    A sampled symbol has no derivative. A straight-through estimate would follow the
    discriminator's slope between symbols, where it was never trained.
    """
    return ops.stop_gradient(costs) * (log_probs - ops.stop_gradient(log_probs))
