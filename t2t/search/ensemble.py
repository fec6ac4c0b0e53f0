"""Several step functions as one."""

import functools
import math
from collections.abc import Sequence
from typing import Any

from keras import ops

from t2t.search.loop import Start, Step
from t2t.tensors import Tensor


def mean_probabilities(logits: Sequence[Tensor]) -> Tensor:
    """Returns logits whose distribution is the mean of the given ones'."""
    if len(logits) == 1:
        return logits[0]
    log_probs = ops.stack([ops.log_softmax(member) for member in logits])
    return ops.logsumexp(log_probs, axis=0) - math.log(len(logits))


def join(step_fns: Sequence[Step], starts: Sequence[Start]) -> tuple[Step, Start]:
    """The members must share a vocabulary and have been started on the same features."""
    # Search must know how many slots are filled, and a member without a cache fills none.
    first = functools.reduce(ops.maximum, [start.index for start in starts])

    def step(ids: Tensor, index: Tensor, memories: Any, caches: Any) -> tuple[Tensor, Any]:
        members = zip(step_fns, starts, memories, caches, strict=True)
        results = [fn(ids, start.index + index - first, *state) for fn, start, *state in members]
        logits, new_caches = zip(*results, strict=True)
        return mean_probabilities(logits), list(new_caches)

    memories, caches = [start.memory for start in starts], [start.cache for start in starts]
    return step, Start(starts[0].ids, first, memories, caches, [one.slotted() for one in starts])
