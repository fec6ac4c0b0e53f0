"""The multi-scale flow and its invertible steps.

Each `forward` returns its result and the log-determinant of its Jacobian.
"""

from collections.abc import Callable
from typing import NamedTuple

import keras
import numpy as np
from keras import ops

from t2t import backend
from t2t.layers.layer import Layer
from t2t.layers.linear import project
from t2t.models.glow.layers import ActNorm, Gaussian, GaussianHead, HiddenConfig, Network
from t2t.tensors import Tensor

Shape = tuple[int, int, int]
_SCALE_OFFSET = 2.0  # An affine coupling's scale is a sigmoid, which starts near 1 with this.


class Encoding(NamedTuple):
    """The lists have an item for each level, the finest first."""

    latents: list[Tensor]
    priors: list[Gaussian]  # Each given the levels above it.
    log_determinant: Tensor  # [batch]

    def log_density(self) -> Tensor:
        pairs = zip(self.priors, self.latents, strict=True)
        return self.log_determinant + sum(prior.log_density(one) for prior, one in pairs)


class MultiScaleFlow(Layer):
    """A bijection from images to latents. Each level squeezes, flows, and splits off latents."""

    def __init__(
        self,
        shape: Shape,
        levels: int,
        depth: int,
        hidden: HiddenConfig,
        *,
        is_affine: bool,
        learns_top_prior: bool,
        name: str,
    ) -> None:
        super().__init__(name=name)
        # With TF32 on a GPU, or bfloat16 passes on a TPU, `decode` would not undo `encode`.
        backend.use_exact_float32()
        self.levels = []
        for number in range(levels):
            width, is_top = 4 * shape[2], number == levels - 1
            shape = shape[0] // 2, shape[1] // 2, width if is_top else width // 2
            steps = [FlowStep(width, hidden, is_affine, name=f"step_{n}") for n in range(depth)]
            has_head = learns_top_prior or not is_top
            self.levels.append(_FlowLevel(steps, shape, is_top, has_head, name=f"level_{number}"))

    @property
    def latent_shapes(self) -> list[Shape]:
        return [level.latent_shape for level in self.levels]

    def encode(self, x: Tensor, training: bool = False) -> Encoding:
        latents, priors, total = [], [], ops.zeros_like(x[:, 0, 0, 0])
        for level in self.levels:
            x = squeeze(x)
            for step in level.steps:
                x, log_determinant = step.forward(x, training)
                total += log_determinant
            x, factored_out = (None, x) if level.is_top else ops.split(x, 2, axis=-1)
            latents.append(factored_out)
            priors.append(level.prior(x))
        return Encoding(latents, priors, total)

    def decode(self, choose: Callable[[int, Gaussian], Tensor]) -> Tensor:
        """From the top down, `choose` gets a level's number and prior, and returns its latents."""
        x = None
        for number, level in reversed(list(enumerate(self.levels))):
            latents = choose(number, level.prior(x))
            x = latents if x is None else ops.concatenate([x, latents], axis=-1)
            for step in reversed(level.steps):
                x = step.inverse(x)
            x = unsqueeze(x)
        return x


class FlowStep(Layer):
    def __init__(self, width: int, hidden: HiddenConfig, is_affine: bool, *, name: str) -> None:
        super().__init__(name=name)
        self.norm = ActNorm(width, name="norm")
        self.mixing = Invertible1x1Convolution(width, name="mixing")
        self.coupling = (AffineCoupling if is_affine else AdditiveCoupling)(width, hidden)

    def forward(self, x: Tensor, training: bool = False) -> tuple[Tensor, Tensor]:
        x, norm_logdet = self.norm.forward(x)
        x, mixing_logdet = self.mixing.forward(x)
        x, coupling_logdet = self.coupling.forward(x, training)
        return x, norm_logdet + mixing_logdet + coupling_logdet

    def inverse(self, y: Tensor) -> Tensor:
        return self.norm.inverse(self.mixing.inverse(self.coupling.inverse(y)))


class _FlowLevel(Layer):
    def __init__(
        self, steps: list[FlowStep], latent_shape: Shape, is_top: bool, has_head: bool, *, name: str
    ) -> None:
        super().__init__(name=name)
        self.steps, self.latent_shape, self.is_top = steps, latent_shape, is_top
        width = latent_shape[2]
        self.head = GaussianHead((0 if is_top else width, width)) if has_head else None

    def prior(self, remaining: Tensor | None) -> Gaussian:
        """`remaining` is the next level's input. The top has none, and a prior of one row."""
        if self.head is None:
            return Gaussian(*[ops.zeros((1, *self.latent_shape))] * 2)
        if self.is_top:
            return self.head.output_for_zeros(*self.latent_shape[:2])
        return self.head(remaining)


def squeeze(x: Tensor) -> Tensor:
    """Turns each channel's squares of 2 x 2 pixels into four channels."""
    _, height, width, channels = x.shape
    x = ops.reshape(x, (-1, height // 2, 2, width // 2, 2, channels))
    x = ops.transpose(x, (0, 1, 3, 5, 2, 4))  # [batch, row, column, channel, down, across]
    return ops.reshape(x, (-1, height // 2, width // 2, 4 * channels))


def unsqueeze(x: Tensor) -> Tensor:
    _, height, width, channels = x.shape
    x = ops.reshape(x, (-1, height, width, channels // 4, 2, 2))
    x = ops.transpose(x, (0, 1, 4, 2, 5, 3))  # [batch, row, down, column, across, channel]
    return ops.reshape(x, (-1, 2 * height, 2 * width, channels // 4))


class Invertible1x1Convolution(Layer):
    """Starts as a rotation. It is stored as P L U, so U's diagonal gives the determinant.

    The permutation and the diagonal's signs stay fixed, so training cannot make it singular.
    """

    def __init__(self, width: int, *, name: str) -> None:
        super().__init__(name=name)
        self.width = width
        rotation = keras.initializers.Orthogonal()((width, width))
        factors, _ = ops.lu_factor(rotation)  # Each back end encodes the pivots in its own way.
        diagonal = ops.diagonal(factors)
        unpermuted = (ops.tril(factors, -1) + ops.eye(width)) @ ops.triu(factors)
        permutation = ops.cast(rotation @ ops.transpose(unpermuted) > 0.5, "float32")
        self.permutation = self._add_initialized("permutation", permutation, trainable=False)
        self.signs = self._add_initialized("signs", ops.sign(diagonal), trainable=False)
        self.log_diagonal = self._add_initialized("log_diagonal", ops.log(ops.abs(diagonal)))
        self.lower = self._add_initialized("lower", ops.tril(factors, -1))
        self.upper = self._add_initialized("upper", ops.triu(factors, 1))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        lower, upper = self._triangles()
        matrix = ops.matmul(self.permutation, lower @ upper)
        return project(x, matrix), x.shape[1] * x.shape[2] * ops.sum(self.log_diagonal)

    def inverse(self, y: Tensor) -> Tensor:
        lower, upper = self._triangles()
        matrix = ops.solve_triangular(lower, ops.transpose(self.permutation), lower=True)
        return project(y, ops.solve_triangular(upper, matrix, lower=False))

    def _triangles(self) -> tuple[Tensor, Tensor]:
        identity = ops.eye(self.width)
        below = ops.convert_to_tensor(np.tri(self.width, k=-1), "float32")
        diagonal = identity * self.signs * ops.exp(self.log_diagonal)
        return below * self.lower + identity, ops.transpose(below) * self.upper + diagonal

    def _add_initialized(self, name: str, value: Tensor, trainable: bool = True) -> keras.Variable:
        return self.add_weight(value.shape, lambda *_, **__: value, trainable=trainable, name=name)


class AdditiveCoupling(Layer):
    """Half of the channels pass unchanged, and determine a shift of the other half."""

    def __init__(self, width: int, hidden: HiddenConfig) -> None:
        super().__init__(name="additive")
        self.network = Network((width // 2, width // 2), hidden, name="network")

    def forward(self, x: Tensor, training: bool = False) -> tuple[Tensor, Tensor]:
        x1, x2 = ops.split(x, 2, axis=-1)
        return ops.concatenate([x1, x2 + self.network(x1, training=training)], -1), 0.0

    def inverse(self, y: Tensor) -> Tensor:
        x1, x2 = ops.split(y, 2, axis=-1)
        return ops.concatenate([x1, x2 - self.network(x1)], -1)


class AffineCoupling(Layer):
    def __init__(self, width: int, hidden: HiddenConfig) -> None:
        super().__init__(name="affine")
        self.network = Network((width // 2, width), hidden, name="network")

    def forward(self, x: Tensor, training: bool = False) -> tuple[Tensor, Tensor]:
        x1, x2 = ops.split(x, 2, axis=-1)
        shift, log_scale = self._shift_and_log_scale(x1, training)
        x2 = (x2 + shift) * ops.exp(log_scale)
        return ops.concatenate([x1, x2], -1), ops.sum(log_scale, axis=(1, 2, 3))

    def inverse(self, y: Tensor) -> Tensor:
        x1, x2 = ops.split(y, 2, axis=-1)
        shift, log_scale = self._shift_and_log_scale(x1, training=False)
        return ops.concatenate([x1, x2 * ops.exp(-log_scale) - shift], -1)

    def _shift_and_log_scale(self, x1: Tensor, training: bool) -> tuple[Tensor, Tensor]:
        shift, logit = ops.split(self.network(x1, training=training), 2, axis=-1)
        return shift, ops.log_sigmoid(logit + _SCALE_OFFSET)
