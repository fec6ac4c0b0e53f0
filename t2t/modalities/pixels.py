"""Images as a model's input."""

from keras import ops

from t2t.modalities.modality import Modality
from t2t.tensors import Tensor


class PixelInputs(Modality):
    def embed(self, feature: Tensor, training: bool = False) -> Tensor:
        """Returns the values as they are, [batch, height, width, channels]."""
        return ops.cast(feature, self.compute_dtype)
