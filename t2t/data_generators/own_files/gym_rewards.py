"""Gives an environment's rewards their classes."""

from collections.abc import Sequence

import numpy as np

from t2t.errors import UserError

MAX_WHOLE_NUMBERS = 1024
# A model's classes are fixed once it trains, so these are reserved for later epochs' rewards.
SPARE_CLASSES = 128

_MAX_LEVELS = 256
_LEVELS_PER_EPOCH = 8


def first_values(rewards: Sequence[float]) -> list[float]:
    """Returns the reward of each class. Whole numbers get Tensor2Tensor's layout, without gaps."""
    distinct = sorted({0.0, *rewards})
    low, high = min(distinct[0], -1), max(distinct[-1], 1)
    if all(one == round(one) for one in distinct) and high - low < MAX_WHOLE_NUMBERS:
        return whole_numbers(round(low), round(high))
    return sorted({0.0, *_levels(rewards, _MAX_LEVELS)})


def whole_numbers(low: int, high: int) -> list[float]:
    return [float(one) for one in range(low, high + 1)]


def extended(values: Sequence[float], classes: int, rewards: Sequence[float]) -> list[float]:
    """Appends classes for new rewards, so that those of stored records keep their meaning."""
    known, room = set(values), classes - len(values)
    low, high = min(values), max(values)
    new = [one for one in rewards if one not in known]
    if len(set(new)) <= room // 2:
        return [*values, *sorted(set(new))]
    outside = [one for one in new if not low <= one <= high]
    if min(len(set(outside)), 2) > room:
        raise UserError(
            f"This epoch has rewards from {min(outside):g} to {max(outside):g}, but the data has "
            f"no class left for any outside {low:g} to {high:g}. Run t2t-world-model with a "
            "new --data_dir and --output_dir, or with a --reward_range that holds them all."
        )
    return [*values, *_levels(outside, min(room, _LEVELS_PER_EPOCH))]


def class_of(values: Sequence[float], reward: float) -> int:
    """Returns the class of the nearest value. A reward halfway between two gets the even one."""
    distances = np.abs(np.subtract(values, reward))
    nearest = np.flatnonzero(distances == distances.min()).tolist()
    return min(nearest, key=lambda n: values[n] % 2)


def _levels(rewards: Sequence[float], limit: int) -> list[float]:
    """The distinct rewards, or if there are too many, quantiles and the ends of even steps."""
    distinct = np.unique(rewards)
    if len(distinct) > limit:
        # Quantiles alone would merge the rare large rewards, such as that of a win.
        quantiles = np.quantile(distinct, np.linspace(0, 1, limit - limit // 2), method="nearest")
        steps = np.linspace(distinct[0], distinct[-1], limit // 2 + 1)[1:]
        distinct = np.union1d(quantiles, [distinct[np.abs(distinct - x).argmin()] for x in steps])
    return distinct.tolist()
