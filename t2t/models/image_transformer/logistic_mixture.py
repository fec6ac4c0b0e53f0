"""Pixels under a mixture of discretised logistic distributions (Salimans et al., 2017)."""

from collections.abc import Sequence
from typing import NamedTuple

import keras
from keras import ops

from t2t.layers.linear import Linear, project
from t2t.layers.precision import full
from t2t.models.image_transformer.image_modality import LEVELS, Choose, ImageModality
from t2t.tensors import Tensor

_HALF_STEP = 1 / (LEVELS - 1)  # Levels lie from -1 to 1.
_LEAST_LOG_SCALE = -7.0


class _Components(NamedTuple):
    """Each is [..., components, size]."""

    centres: Tensor
    log_scales: Tensor
    slopes: Tensor  # Of green on red, blue on red, and blue on green.

    def log_probability(self, levels: Tensor, earlier: Sequence[Tensor]) -> Tensor:
        """Of `levels` in the channel that follows the `earlier` ones of the same pixel."""
        channel = len(earlier)
        centre = self.centres[..., channel]
        for number, level in enumerate(earlier, channel * (channel - 1) // 2):
            centre += ops.tanh(self.slopes[..., number]) * _as_real(level)
        sharpness = ops.exp(-ops.maximum(self.log_scales[..., channel], _LEAST_LOG_SCALE))
        middle, half = sharpness * (_as_real(levels) - centre), sharpness * _HALF_STEP
        # s(a) - s(b) = s(a) s(-b) (1 - exp(b - a)) for the sigmoid s. The difference would round
        # to 0 in the tails, and the product does not. The first and last levels reach to infinity.
        has_above, has_below = full(levels < LEVELS - 1), full(levels > 0)
        return (
            has_above * ops.log_sigmoid(middle + half)
            + has_below * ops.log_sigmoid(half - middle)
            + has_above * has_below * ops.log(-ops.expm1(-2 * half))
        )


class LogisticMixtureImage(ImageModality):
    """Each pixel is a position. Its channels share a component, and depend on the earlier ones."""

    is_categorical = False

    def __init__(
        self,
        shape: tuple[int, ...],
        width: int,
        components: int,
        initializer: keras.Initializer,
        *,
        name: str,
    ) -> None:
        channels = shape[2]
        super().__init__(shape, channels, name=name)
        self.components = components
        self.sizes = (1, channels, channels, channels * (channels - 1) // 2)
        self.kernel = self.add_weight(
            (1, channels, 1, width), initializer, autocast=False, name="kernel"
        )
        self.bias = self.add_weight((width,), "zeros", autocast=False, name="bias")
        outputs = components * sum(self.sizes)
        self.head = Linear(width, outputs, initializer, use_bias=False, name="head")

    def embed_at(self, values: Tensor, positions: Tensor) -> Tensor:
        vectors = project(_as_real(values), ops.reshape(self.kernel, (self.channels, -1)))
        return ops.cast(ops.relu(vectors + self.bias), self.compute_dtype)

    def logits(self, vectors: Tensor) -> Tensor:
        return full(self.head(vectors))

    def surprise(self, logits: Tensor, targets: Tensor) -> Tensor:
        """Each channel gets an equal share of its pixel's nats."""
        pixels = ops.reshape(targets, (-1, self.length, self.channels))
        levels = ops.split(pixels, self.channels, axis=-1)
        log_odds, components = self._read(logits)
        joint = ops.log_softmax(log_odds)  # [batch, length, components]
        for channel, level in enumerate(levels):
            joint += components.log_probability(level, levels[:channel])
        shares = -ops.logsumexp(joint, axis=-1, keepdims=True) / self.channels
        return ops.reshape(ops.broadcast_to(shares, ops.shape(pixels)), ops.shape(targets))

    def training_loss(self, vectors: Tensor, targets: Tensor, smoothing: float) -> Tensor:
        return self.surprise(self.logits(vectors), targets)

    def draw(self, logits: Tensor, temperature: Tensor, choose: Choose) -> Tensor:
        """Draws levels, not real numbers, so that samples follow exactly what `surprise` scores."""
        log_odds, components = self._read(logits)
        is_chosen = ops.one_hot(choose(log_odds, temperature, 0), self.components)[..., None]
        chosen = _Components(*(ops.sum(one * is_chosen, 1, keepdims=True) for one in components))
        # A temperature narrows the logistic. On levels, it would favour the two that hold tails.
        chosen = chosen._replace(log_scales=chosen.log_scales + ops.log(temperature))
        levels: list[Tensor] = []
        for channel in range(self.channels):
            log_probabilities = chosen.log_probability(ops.arange(LEVELS), levels)
            levels.append(choose(log_probabilities, ops.sign(temperature), 1 + channel)[:, None])
        return ops.concatenate(levels, axis=1)

    def _read(self, logits: Tensor) -> tuple[Tensor, _Components]:
        parts, start = [], 0
        for size in self.sizes:
            part = logits[..., start : (start := start + self.components * size)]
            parts.append(ops.reshape(part, (*ops.shape(logits)[:-1], self.components, size)))
        return parts[0][..., 0], _Components(*parts[1:])


def _as_real(levels: Tensor) -> Tensor:
    return full(levels) * (2 * _HALF_STEP) - 1
