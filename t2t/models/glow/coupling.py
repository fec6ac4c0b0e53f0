"""Half of the channels pass unchanged, and decide how the other half is moved."""

from keras import ops

from t2t.layers.layer import Layer
from t2t.models.glow.networks import Hidden, Network
from t2t.tensors import Tensor

_SCALE_OFFSET = 2.0  # The scale is a sigmoid, which starts near 1 with this.


class AdditiveCoupling(Layer):
    def __init__(self, width: int, hidden: Hidden) -> None:
        super().__init__(name="additive")
        self.network = Network((width // 2, width // 2), hidden, name="network")

    def forward(self, x: Tensor, training: bool = False) -> tuple[Tensor, Tensor]:
        kept, moved = ops.split(x, 2, axis=-1)
        return ops.concatenate([kept, moved + self.network(kept, training=training)], -1), 0.0

    def inverse(self, y: Tensor) -> Tensor:
        kept, moved = ops.split(y, 2, axis=-1)
        return ops.concatenate([kept, moved - self.network(kept)], -1)


class AffineCoupling(Layer):
    def __init__(self, width: int, hidden: Hidden) -> None:
        super().__init__(name="affine")
        self.network = Network((width // 2, width), hidden, name="network")

    def forward(self, x: Tensor, training: bool = False) -> tuple[Tensor, Tensor]:
        kept, moved = ops.split(x, 2, axis=-1)
        shift, log_scale = self._movement(kept, training)
        moved = (moved + shift) * ops.exp(log_scale)
        return ops.concatenate([kept, moved], -1), ops.sum(log_scale, axis=(1, 2, 3))

    def inverse(self, y: Tensor) -> Tensor:
        kept, moved = ops.split(y, 2, axis=-1)
        shift, log_scale = self._movement(kept, training=False)
        return ops.concatenate([kept, moved * ops.exp(-log_scale) - shift], -1)

    def _movement(self, kept: Tensor, training: bool) -> tuple[Tensor, Tensor]:
        shift, logit = ops.split(self.network(kept, training=training), 2, axis=-1)
        return shift, ops.log_sigmoid(logit + _SCALE_OFFSET)
