"""One label for each example."""

import keras
from keras import ops

from t2t.layers.linear import Linear
from t2t.layers.precision import full
from t2t.modalities.modality import Modality
from t2t.tensors import Tensor


class ClassLabelModality(Modality):
    def __init__(
        self, classes: int, width: int, initializer: keras.Initializer, *, name: str
    ) -> None:
        super().__init__(name=name)
        self.width = width
        self.classifier = Linear(width, classes, initializer, name="classifier")

    def embed(self, feature: Tensor, training: bool = False) -> Tensor:
        """Returns zeros, since a body must not see the answer."""
        return ops.zeros((ops.shape(feature)[0], 1, self.width), self.compute_dtype)

    def logits(self, vectors: Tensor) -> Tensor:
        return full(self.classifier(ops.mean(full(vectors), axis=1, keepdims=True)))

    def counted(self, targets: Tensor) -> Tensor:
        return ops.ones_like(targets, dtype="bool")
