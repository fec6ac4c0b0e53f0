"""Images that are predicted position by position, and the class that they are conditioned on."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import keras
import numpy as np
from keras import ops

from t2t.layers.dropout import mix_bits
from t2t.layers.linear import Linear, project
from t2t.layers.precision import building_with, full, policy
from t2t.modalities.modality import Modality
from t2t.tensors import Tensor

LEVELS = 256

# Takes logits, a temperature and the draw's number within its position. Returns an index per row.
Sampler = Callable[[Tensor, Tensor, int], Tensor]
_HALF_STEP = 1 / (LEVELS - 1)  # Levels lie from -1 to 1.
_MIN_LOG_SCALE = -7.0


class ImageModality(Modality):
    """Reads an image row by row, as positions that hold `depth` values each."""

    def __init__(self, shape: tuple[int, ...], depth: int, *, name: str) -> None:
        super().__init__(name=name)
        self.image_shape, self.depth = shape, depth
        self.channels = shape[2]
        self.length = math.prod(shape) // depth
        self.grid = shape[0], self.length // shape[0]  # The rows and columns of positions.

    def embed(self, feature: Tensor, training: bool = False) -> Tensor:
        values = ops.reshape(feature, (-1, self.length, self.depth))
        return self.embed_at(values, ops.arange(self.length))

    def counted(self, targets: Tensor) -> Tensor:
        return ops.ones_like(targets, dtype="bool")

    def embed_at(self, values: Tensor, positions: Tensor) -> Tensor:
        """Embeds integers, [batch, positions, depth], as [batch, positions, width]."""
        raise NotImplementedError

    def draw(self, logits: Tensor, temperature: Tensor, sample: Sampler) -> Tensor:
        """Takes one position's logits, [batch, size], and samples its values, [batch, depth]."""
        raise NotImplementedError


class EmbeddedImage(ImageModality):
    """Each channel of each pixel is a position, with a vector for each of its levels."""

    def __init__(
        self, shape: tuple[int, ...], width: int, initializer: keras.Initializer, *, name: str
    ) -> None:
        super().__init__(shape, 1, name=name)
        size = (self.channels * LEVELS, width)
        self.table = self.add_weight(size, initializer, autocast=False, name="table")

    def embed_at(self, values: Tensor, positions: Tensor) -> Tensor:
        rows = ops.take(self.table, values[..., 0] + positions % self.channels * LEVELS, axis=0)
        return ops.cast(rows * self.table.shape[1] ** 0.5, self.compute_dtype)


class CategoricalImage(EmbeddedImage):
    """Each level is a class."""

    def __init__(
        self, shape: tuple[int, ...], width: int, initializer: keras.Initializer, *, name: str
    ) -> None:
        super().__init__(shape, width, initializer, name=name)
        self.head = Linear(width, LEVELS, initializer, name="head")

    def logits(self, vectors: Tensor) -> Tensor:
        return full(self.head(vectors))

    def draw(self, logits: Tensor, temperature: Tensor, sample: Sampler) -> Tensor:
        return sample(logits, temperature, 0)[:, None]


class LabelInputs(Modality):
    """A class as a model's input. Unlike a symbol, class 0 has a vector too."""

    def __init__(
        self, classes: int, width: int, scale: float, initializer: keras.Initializer, *, name: str
    ) -> None:
        super().__init__(name=name)
        self.scale = scale
        self.table = self.add_weight((classes, width), initializer, autocast=False, name="table")

    def embed(self, feature: Tensor, training: bool = False) -> Tensor:
        vectors = ops.take(self.table, ops.reshape(feature, (-1, 1)), axis=0)
        return ops.cast(vectors * self.scale, self.compute_dtype)


class _Components(NamedTuple):
    """Each is [..., components, size]."""

    means: Tensor
    log_scales: Tensor
    coefficients: Tensor  # Of green on red, blue on red, and blue on green.

    def log_probability(self, levels: Tensor, earlier: Sequence[Tensor]) -> Tensor:
        """Scores `levels` of one channel, given the pixel's `earlier` channels."""
        channel = len(earlier)
        mean = self.means[..., channel]
        for number, level in enumerate(earlier, channel * (channel - 1) // 2):
            mean += ops.tanh(self.coefficients[..., number]) * _as_real(level)
        inverse_scale = ops.exp(-ops.maximum(self.log_scales[..., channel], _MIN_LOG_SCALE))
        centred, half = inverse_scale * (_as_real(levels) - mean), inverse_scale * _HALF_STEP
        # s(a) - s(b) = s(a) s(-b) (1 - exp(b - a)) for the sigmoid s. The difference would round
        # to 0 in the tails, and the product does not. The first and last levels reach to infinity.
        has_above, has_below = full(levels < LEVELS - 1), full(levels > 0)
        return (
            has_above * ops.log_sigmoid(centred + half)
            + has_below * ops.log_sigmoid(half - centred)
            + has_above * has_below * ops.log(-ops.expm1(-2 * half))
        )


class LogisticMixtureImage(ImageModality):
    """A mixture of discretised logistics (Salimans et al., 2017), with one position per pixel.

    A pixel's channels share a component, and each depends on the earlier channels.
    """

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
        with building_with(policy("float32")):  # bfloat16 would round a mean to half a level.
            self.head = Linear(width, outputs, initializer, use_bias=False, name="head")

    def embed_at(self, values: Tensor, positions: Tensor) -> Tensor:
        vectors = project(_as_real(values), ops.reshape(self.kernel, (self.channels, -1)))
        return ops.cast(ops.relu(vectors + self.bias), self.compute_dtype)

    def logits(self, vectors: Tensor) -> Tensor:
        return full(self.head(vectors))

    def negative_log_likelihood(self, logits: Tensor, targets: Tensor) -> Tensor:
        """Each channel gets an equal share of its pixel's nats."""
        pixels = ops.reshape(targets, (-1, self.length, self.channels))
        levels = ops.split(pixels, self.channels, axis=-1)
        mixture_logits, components = self._parameters(logits)
        joint = ops.log_softmax(mixture_logits)  # [batch, length, components]
        for channel, level in enumerate(levels):
            joint += components.log_probability(level, levels[:channel])
        shares = -ops.logsumexp(joint, axis=-1, keepdims=True) / self.channels
        return ops.reshape(ops.broadcast_to(shares, ops.shape(pixels)), ops.shape(targets))

    def training_loss(self, vectors: Tensor, targets: Tensor, smoothing: float) -> Tensor:
        return self.negative_log_likelihood(self.logits(vectors), targets)

    def draw(self, logits: Tensor, temperature: Tensor, sample: Sampler) -> Tensor:
        """Draws levels, not real numbers, so that samples follow exactly what the loss scores."""
        mixture_logits, components = self._parameters(logits)
        is_chosen = ops.one_hot(sample(mixture_logits, temperature, 0), self.components)[..., None]
        chosen = _Components(*(ops.sum(one * is_chosen, 1, keepdims=True) for one in components))
        # A temperature narrows the logistic. On levels, it would favour the two that hold tails.
        chosen = chosen._replace(log_scales=chosen.log_scales + ops.log(temperature))
        levels: list[Tensor] = []
        for channel in range(self.channels):
            log_probabilities = chosen.log_probability(ops.arange(LEVELS), levels)
            levels.append(sample(log_probabilities, ops.sign(temperature), 1 + channel)[:, None])
        return ops.concatenate(levels, axis=1)

    def _parameters(self, logits: Tensor) -> tuple[Tensor, _Components]:
        groups, start = [], 0
        for size in self.sizes:
            group = logits[..., start : (start := start + self.components * size)]
            groups.append(ops.reshape(group, (*ops.shape(logits)[:-1], self.components, size)))
        return groups[0][..., 0], _Components(*groups[1:])


def _as_real(levels: Tensor) -> Tensor:
    return full(levels) * (2 * _HALF_STEP) - 1


def gumbel_sample(logits: Tensor, temperature: Tensor, seeds: Tensor, draw: Tensor) -> Tensor:
    """Samples an index per row of [batch, classes] by Gumbel-max. Temperature 0 is the argmax.

    The noise is a hash of a row's seed and the number of the `draw`, so it is the same in any batch
    and on any back end. Rounding changes the result only where the best two nearly tie. With an
    inverse CDF it could at every class boundary, and an image takes thousands of draws.
    """
    keys = mix_bits(mix_bits(_bits(seeds) + np.uint32(0x9E3779B9)) + _bits(draw))[:, None]
    classes = mix_bits(_bits(ops.arange(1, logits.shape[1] + 1)))
    bits = mix_bits(mix_bits(ops.bitwise_xor(keys, classes)))
    uniform = (full(ops.right_shift(bits, 9)) + 0.5) / 2**23
    noise = -ops.log(-ops.log(uniform))
    return ops.argmax(logits + temperature * noise, axis=1)


def _bits(numbers: Tensor) -> Tensor:
    return ops.cast(ops.cast(numbers, "int32"), "uint32")
