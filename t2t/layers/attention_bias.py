"""Float32 terms to add to attention logits. Each broadcasts to [batch, heads, queries, keys]."""

from keras import ops

from t2t.tensors import Tensor

MASKED_LOGIT = -1e9


def from_mask(allowed: Tensor) -> Tensor:
    """Takes booleans, [batch, queries, keys]. The first two sizes may be 1."""
    return ops.where(allowed, 0.0, MASKED_LOGIT)[:, None]


def same_segment(query_segments: Tensor, key_segments: Tensor) -> Tensor:
    """Keeps apart the examples that are packed into one row."""
    return from_mask(ops.equal(query_segments[:, :, None], key_segments[:, None, :]))


def distances(queries: Tensor, keys: Tensor, first_query: Tensor | None = None) -> Tensor:
    """Returns each key's index minus each query's, [queries, keys]. Positive is the future."""
    query_indices = ops.arange(queries) + (0 if first_query is None else first_query)
    return ops.arange(keys)[None, :] - query_indices[:, None]


def causal(distances: Tensor) -> Tensor:
    return from_mask(distances[None] <= 0)


def proximal(distances: Tensor) -> Tensor:
    """Favours near keys."""
    return -ops.log1p(ops.abs(ops.cast(distances, "float32")))[None, None]
