"""Training batches without end, from any place in the data."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from t2t.errors import UserError
from t2t.pipeline.examples import iterate

Batch = dict[str, np.ndarray]


class DataPosition(NamedTuple):
    stretch: int = 0
    batches: int = 0  # How many of that stretch's are used.


class Stream:
    def __init__(self, stretch: Callable[[int], tf.data.Dataset], place: DataPosition) -> None:
        self.place = place
        self._batches = self._read(stretch)

    def take(self, count: int) -> list[Batch]:
        return [next(self._batches) for _ in range(count)]

    def _read(self, stretch: Callable[[int], tf.data.Dataset]) -> Iterator[Batch]:
        empty_in_a_row = 0
        while empty_in_a_row < 100:
            number, used = self.place
            # `skip` could leave out the random draws of preprocessing, which later batches follow.
            for count, batch in enumerate(iterate(stretch(number)), 1):
                if count > used:
                    self.place = DataPosition(number, count)
                    yield batch
            empty_in_a_row = 0 if self.place.batches else empty_in_a_row + 1
            self.place = DataPosition(number + 1, 0)
        raise UserError("This worker's share of the training data does not fill one batch.")
