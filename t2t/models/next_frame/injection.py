"""Ways to tell a map of features about a vector, such as an action."""

import keras
from keras import ops

from t2t.layers.layer import Layer
from t2t.layers.linear import Linear
from t2t.tensors import Tensor

Shape = tuple[int, int, int]  # Height, width and channels.


class Injection(Layer):
    """Mixes [batch, size] into [batch, *shape], which gives [batch, *result_shape].

    `concat` draws it as one more channel, `multiplicative` scales the channels, `additive`
    shifts them, and `multi_additive` gates and then shifts them.
    """

    def __init__(
        self, kind: str, size: int, shape: Shape, initializer: keras.Initializer, *, name: str
    ) -> None:
        super().__init__(name=name)
        height, width, channels = shape
        self.kind = kind
        self.result_shape = height, width, channels + (kind == "concat")
        if kind == "concat":
            self.plane = Linear(size, height * width, initializer, name="plane")
        if kind in ("multiplicative", "multi_additive"):
            self.scale = Linear(size, channels, initializer, name="scale")
        if kind in ("additive", "multi_additive"):
            self.shift = Linear(size, channels, initializer, name="shift")

    def call(self, x: Tensor, vector: Tensor) -> Tensor:
        """Except for `concat`, the vector may also be one for each place of the map."""
        if self.kind == "concat":
            plane = ops.reshape(self.plane(vector), (-1, *self.result_shape[:2], 1))
            return ops.concatenate([x, plane], axis=-1)
        if len(vector.shape) == 2:
            vector = vector[:, None, None]
        if self.kind == "multiplicative":
            return x * self.scale(vector)
        if self.kind == "multi_additive":
            x *= ops.sigmoid(self.scale(vector))
        return x + self.shift(vector)
