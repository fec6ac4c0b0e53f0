"""The weight initialisers that hparams name."""

from collections.abc import Sequence

import keras
from keras import initializers

from t2t.tensors import Tensor


class NamedInitializer(keras.Initializer):
    """Draws new numbers at each call. A Keras initialiser would repeat its first draw."""

    def __init__(self, kind: str = "uniform_unit_scaling", gain: float = 1.0) -> None:
        self.kind = kind
        self.gain = gain

    def __call__(self, shape: Sequence[int], dtype: str | None = None) -> Tensor:
        return self._new_initializer()(shape, dtype)

    def _new_initializer(self) -> keras.Initializer:
        match self.kind:
            case "uniform_unit_scaling":
                return initializers.VarianceScaling(self.gain, "fan_avg", "uniform")
            case "normal_unit_scaling":
                return initializers.VarianceScaling(self.gain, "fan_avg", "truncated_normal")
            case "uniform":
                return initializers.RandomUniform(-0.1 * self.gain, 0.1 * self.gain)
            case "truncated_normal":
                return initializers.TruncatedNormal(stddev=self.gain)
            case "orthogonal":
                return initializers.Orthogonal(self.gain)
            case "xavier" | "":
                return initializers.GlorotUniform()
        raise ValueError(f"Unknown initializer {self.kind!r}.")
