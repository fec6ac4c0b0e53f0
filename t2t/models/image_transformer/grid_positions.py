"""Position signals for a sequence that runs through a grid, row by row."""

import keras
from keras import ops

from t2t.layers.layer import Layer
from t2t.layers.positions import SinusoidalPositions
from t2t.tensors import Tensor


class SinusoidalGrid(Layer):
    """Half of the channels tell the row, and half the column."""

    def __init__(self, columns: int, width: int, *, name: str = "positions") -> None:
        super().__init__(name=name)
        self.columns, self.width = columns, width
        self.sinusoids = SinusoidalPositions(width // 4 * 2)

    def call(self, positions: Tensor) -> Tensor:
        both = [self.sinusoids(positions // self.columns), self.sinusoids(positions % self.columns)]
        return ops.pad(ops.concatenate(both, axis=-1), [(0, 0), (0, self.width % 4)])


class LearnedGrid(Layer):
    """Adds a vector for the row to one for the column."""

    def __init__(self, rows: int, columns: int, width: int, *, name: str = "positions") -> None:
        super().__init__(name=name)

        def table(shape: tuple[int, ...], name: str) -> keras.Variable:
            initializer = keras.initializers.RandomNormal(stddev=width**-0.5)
            return self.add_weight(shape, initializer, autocast=False, name=name)

        # With the axes that Tensor2Tensor gave them, so that an optimizer's state carries over.
        self.rows = table((1, rows, 1, width), "rows")
        self.columns = table((1, 1, columns, width), "columns")

    def call(self, positions: Tensor) -> Tensor:
        _, _, columns, width = self.columns.shape
        of_row = ops.take(ops.reshape(self.rows, (-1, width)), positions // columns, axis=0)
        of_column = ops.take(ops.reshape(self.columns, (-1, width)), positions % columns, axis=0)
        return (of_row + of_column) * width**0.5
