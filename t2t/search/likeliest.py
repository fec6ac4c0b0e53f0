"""The likeliest next tokens. A plain top-k would take longer than computing the logits."""

import math

from keras import ops

from t2t.backend import gather_rows
from t2t.tensors import Tensor

_GROUP_SIZES = sorted(range(8, 129), key=lambda size: abs(math.log(size / 32)))


def likeliest(logits: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Returns log-probabilities and tokens, each [rows, count], the likeliest first."""
    top, tokens = top_k(logits, count)
    # One fused pass. The best token's probability is at least 1 / vocabulary, so it is precise.
    best = first(gather_rows(ops.softmax(logits), tokens))
    return top - first(top)[:, None] + ops.log(best)[:, None], tokens


def first(descending: Tensor) -> Tensor:
    """Returns the first column of a top-k. Were it sliced off, XLA would sort whole rows."""
    return ops.max(descending, axis=1)


def top_k(logits: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Equals `ops.top_k`. The best k tokens lie in the k groups with the highest peaks."""
    size = logits.shape[1]
    group = next((one for one in _GROUP_SIZES if size % one == 0), _GROUP_SIZES[0])
    if count == 1 or size < 4 * count * group:
        return ops.top_k(logits, count)
    if size % group:
        logits = ops.pad(logits, [[0, 0], [0, -size % group]], constant_values=-math.inf)
    groups = ops.reshape(logits, [-1, logits.shape[1] // group, group])
    # Of equal logits the lower id wins, so the groups keep their order.
    chosen = ops.sort(ops.top_k(ops.max(groups, axis=2), count)[1])
    candidates = ops.reshape(gather_rows(groups, chosen), [-1, count * group])
    top, indices = ops.top_k(candidates, count)
    return top, gather_rows(chosen, indices // group) * group + indices % group
