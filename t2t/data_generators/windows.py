"""Where a clip's windows lie: the runs of frames that become a video's examples."""

import dataclasses
import enum
from typing import NamedTuple

import numpy as np

FRAME_NUMBER = "frame_number"
UNNUMBERED = -1


class Spacing(enum.Enum):
    FIRST = enum.auto()  # Only the window that starts at frame 0.
    APART = enum.auto()  # Each starts where the one before ended.
    ALL = enum.auto()


class Position(NamedTuple):
    """A frame's stored number, and how many frames of its clip come before it in its shard."""

    number: int = UNNUMBERED - 1  # No frame follows this one.
    age: int = -1


@dataclasses.dataclass(frozen=True)
class Windows:
    inputs: int
    length: int
    spacing: Spacing

    def ends(self, numbers: np.ndarray, ages: np.ndarray) -> np.ndarray:
        """Returns the indices of the frames that end a window."""
        is_end = ages >= self.length - 1
        if self.spacing is Spacing.FIRST:
            is_end &= numbers == self.length - 1
        elif self.spacing is Spacing.APART:
            is_end &= (ages + 1) % self.length == 0
        return np.flatnonzero(is_end)


def ages_of(numbers: np.ndarray, before: Position) -> np.ndarray:
    """A clip goes on while its numbers rise by one, or while there are none."""
    previous = np.concatenate([[before.number], numbers[:-1]])
    goes_on = np.where(numbers == UNNUMBERED, previous == UNNUMBERED, numbers == previous + 1)
    indices = np.arange(len(numbers))
    starts = np.where(goes_on & (numbers != 0), -1 - before.age, indices)
    return indices - np.maximum.accumulate(starts)
