"""The interface between a kind of feature and a model's body."""

import contextlib
import math

from keras import ops

from t2t.layers.layer import Layer
from t2t.modalities import cross_entropy
from t2t.tensors import Tensor


class Modality(Layer):
    # Whether logits score classes, as accuracy needs. If not, they are parameters.
    is_categorical = True
    width: int | None = None  # Of the vectors that `logits` reads, where a body could get it wrong.

    def embed(self, feature: Tensor, training: bool = False) -> Tensor:
        """Returns vectors, [batch, length, width], in `compute_dtype`. Padding becomes zeros."""
        raise NotImplementedError

    def logits(self, vectors: Tensor) -> Tensor:
        """Returns float32 scores, [batch, length, classes], from a body's output."""
        raise NotImplementedError

    def decoding_scope(self) -> contextlib.AbstractContextManager[None]:
        """Wraps a decoding loop, to do once what `logits` would otherwise do in each step."""
        return contextlib.nullcontext()

    def by_position(self, feature: Tensor) -> Tensor:
        """Returns the targets, [batch, length], that the methods below take."""
        if len(feature.shape) == 2:
            return feature
        return ops.reshape(feature, (-1, math.prod(feature.shape[1:])))

    def negative_log_likelihood(self, logits: Tensor, targets: Tensor) -> Tensor:
        """Returns the negative log-probability of each target, in nats."""
        return cross_entropy.from_logits(logits, targets, 0.0)

    def counted(self, targets: Tensor) -> Tensor:
        """Returns which targets count towards the loss and the metrics."""
        raise NotImplementedError

    def training_loss(self, vectors: Tensor, targets: Tensor, smoothing: float) -> Tensor:
        """Returns the loss of each target."""
        return cross_entropy.from_logits(self.logits(vectors), targets, smoothing)

    def batch_loss(
        self, losses: Tensor, logits: Tensor, targets: Tensor, weights: Tensor, training: bool
    ) -> Tensor:
        """May replace the targets' `losses` by one that depends on the whole batch."""
        return losses


class PixelInputs(Modality):
    """Images as a model's input."""

    def embed(self, feature: Tensor, training: bool = False) -> Tensor:
        """Returns the values as they are, [batch, height, width, channels]."""
        return ops.cast(feature, self.compute_dtype)
