"""Some real numbers for each example, learned by their squared error."""

import keras
from keras import ops

from t2t.layers import precision
from t2t.layers.linear import Linear
from t2t.modalities.modality import Modality
from t2t.tensors import Tensor


class RealModality(Modality):
    """Its `logits` are the predictions, [batch, values]."""

    is_categorical = False

    def __init__(self, values: int, width: int, initializer: keras.Initializer, name: str) -> None:
        super().__init__(name=name)
        self.width = width
        with precision.building_with(precision.policy("float32")):  # bfloat16 has three digits.
            self.regressor = Linear(width, values, initializer, name="regressor")

    def embed(self, feature: Tensor, training: bool = False) -> Tensor:
        """Returns zeros, since a body must not see the answer."""
        return ops.zeros((ops.shape(feature)[0], 1, self.width), self.compute_dtype)

    def logits(self, vectors: Tensor) -> Tensor:
        return self.regressor(ops.mean(precision.full(vectors), axis=1))

    def by_position(self, feature: Tensor) -> Tensor:
        return ops.cast(ops.reshape(feature, (-1, self.regressor.kernel.shape[1])), "float32")

    def counted(self, targets: Tensor) -> Tensor:
        return ops.ones_like(targets, dtype="bool")

    def negative_log_likelihood(self, logits: Tensor, targets: Tensor) -> Tensor:
        return ops.square(logits - targets)

    def training_loss(self, vectors: Tensor, targets: Tensor, smoothing: float) -> Tensor:
        return self.negative_log_likelihood(self.logits(vectors), targets)
