"""The interface between a kind of feature and a model's body."""

from t2t.layers.layer import Layer
from t2t.modalities import cross_entropy
from t2t.tensors import Tensor


class Modality(Layer):
    def embed(self, feature: Tensor, training: bool = False) -> Tensor:
        """Returns vectors, [batch, length, width], in `compute_dtype`. Padding becomes zeros."""
        raise NotImplementedError

    def logits(self, vectors: Tensor) -> Tensor:
        """Returns float32 scores, [batch, length, classes], from a body's output."""
        raise NotImplementedError

    def counted(self, targets: Tensor) -> Tensor:
        """Returns which targets count towards the loss and the metrics."""
        raise NotImplementedError

    def training_loss(self, vectors: Tensor, targets: Tensor, smoothing: float) -> Tensor:
        """Returns the loss of each target."""
        return cross_entropy.from_logits(self.logits(vectors), targets, smoothing)
