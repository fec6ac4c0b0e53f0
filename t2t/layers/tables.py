"""Constants that a Transformer's weights depend on. Converters read them without TensorFlow."""

import numpy as np

TARGET_SPACES = 32  # The rows of the table that a problem's `target_space_id` indexes.


def sinusoid_frequencies(width: int) -> np.ndarray:
    """Returns radians per position, [width // 2], falling from 1 to 1 / 10,000."""
    count = width // 2
    return 1e4 ** -(np.arange(count, dtype="float32") / max(count - 1, 1))


def sinusoids(length: int, width: int) -> np.ndarray:
    """Returns [length, width // 2 * 2]: for each position, its sines and then its cosines."""
    angles = np.arange(length, dtype="float32")[:, None] * sinusoid_frequencies(width)
    return np.hstack([np.sin(angles), np.cos(angles)])
