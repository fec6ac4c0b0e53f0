"""Constants that a Transformer's weights depend on. Converters read them without TensorFlow."""

import numpy as np

TARGET_SPACES = 32  # The rows of the table that a problem's `target_space_id` indexes.


def sinusoid_frequencies(width: int) -> np.ndarray:
    """Returns radians per position, [width // 2], falling from 1 to 1 / 10,000."""
    count = width // 2
    return 1e4 ** -(np.arange(count, dtype="float32") / max(count - 1, 1))
