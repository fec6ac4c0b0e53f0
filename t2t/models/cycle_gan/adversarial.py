"""The losses of a game between a generator of symbols and a discriminator."""

from collections.abc import Callable
from typing import NamedTuple

from keras import ops

from t2t.tensors import Tensor

_REAL_SCORE = 0.9  # Tensor2Tensor's, a little short of certainty.


class Criterion(NamedTuple):
    """The loss of a score that should say "real", and of one that should say "fake"."""

    as_real: Callable[[Tensor], Tensor]
    as_fake: Callable[[Tensor], Tensor]
    undecided: float  # The best score where fakes are as good as real.


CRITERIA = {
    # Mao et al. (2017).
    "least_squares": Criterion(lambda x: ops.square(x - _REAL_SCORE), ops.square, _REAL_SCORE / 2),
    # Goodfellow et al. (2014), with the generator's loss in the form that does not saturate.
    "cross_entropy": Criterion(lambda x: ops.softplus(-x), ops.softplus, 0.0),
}


def sums_within_reach(losses: Tensor, length: Tensor, span: int, reach: int) -> Tensor:
    """For each of `length` positions, adds up the losses, [batch, patches], that depend on it.

    A patch is `span` positions, and its score also reads `reach` more on either side.
    """
    before = ops.pad(ops.cumsum(losses, axis=1), [(0, 0), (1, 0)])
    places = ops.arange(length)
    first = ops.maximum(places - reach, 0) // span
    beyond = ops.minimum((places + reach) // span + 1, ops.shape(losses)[1])
    return ops.take(before, beyond, axis=1) - ops.take(before, first, axis=1)


def policy_gradient(costs: Tensor, log_chances: Tensor) -> Tensor:
    """Returns zeros, whose gradient estimates that of the expected costs (Williams, 1992).

    A drawn symbol has no derivative. One taken as if it had follows the discriminator's slope
    between the symbols, which nothing trains.
    """
    return ops.stop_gradient(costs) * (log_chances - ops.stop_gradient(log_chances))
