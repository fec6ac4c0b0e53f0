"""Constants that a Transformer's weights depend on. Converters read them without TensorFlow."""

import math

import numpy as np

TARGET_SPACES = 32  # The rows of the table that a problem's `target_space_id` indexes.


def sinusoid_frequencies(width: int, as_in_paper: bool = False) -> np.ndarray:
    """Returns radians per position, [width // 2], falling from 1 to 1 / 10,000.

    In the paper's formula, which Marian follows, they stop one step short of that.
    """
    count = width // 2
    return 1e4 ** -(np.arange(count, dtype="float32") / max(count - (not as_in_paper), 1))


def sinusoids(length: int, width: int, as_in_paper: bool = False) -> np.ndarray:
    """Returns [length, width // 2 * 2]: for each position, its sines and then its cosines."""
    angles = np.arange(length, dtype="float32")[:, None] * sinusoid_frequencies(width, as_in_paper)
    return np.hstack([np.sin(angles), np.cos(angles)])


def distance_buckets(buckets: int, max_distance: int, causal: bool) -> np.ndarray:
    """Returns T5's bucket for each key position minus query position, from -max to max.

    Half of a direction's buckets hold one distance each, and the others widen logarithmically.
    """
    signed = np.arange(-max_distance, max_distance + 1)
    per_direction = buckets if causal else buckets // 2
    exact, distance = per_direction // 2, np.maximum(-signed, 0) if causal else np.abs(signed)
    # In float32, whose rounding decided the edges when the models were trained.
    growth = np.log(np.maximum(distance, 1).astype("float32") / exact) / math.log(
        max_distance / exact
    )
    far = np.minimum(exact + (growth * (per_direction - exact)).astype(int), per_direction - 1)
    ahead = 0 if causal else per_direction * (signed > 0)
    return (np.where(distance < exact, distance, far) + ahead).astype("int32")
