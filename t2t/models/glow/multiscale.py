"""The whole flow: levels that each halve the image and set half of their channels aside."""

from collections.abc import Callable
from typing import NamedTuple

from keras import ops

from t2t.layers.layer import Layer
from t2t.models.glow.actnorm import ActNorm
from t2t.models.glow.channel_mixing import ChannelMixing
from t2t.models.glow.coupling import AdditiveCoupling, AffineCoupling
from t2t.models.glow.gaussian import Gaussian, GaussianHead
from t2t.models.glow.networks import Hidden
from t2t.tensors import Tensor

Shape = tuple[int, int, int]


class Encoding(NamedTuple):
    """The lists have an item for each level, the finest first."""

    latents: list[Tensor]
    priors: list[Gaussian]  # Each given the levels above it.
    log_determinant: Tensor  # [batch]

    def log_density(self) -> Tensor:
        pairs = zip(self.priors, self.latents, strict=True)
        return self.log_determinant + sum(prior.log_density(one) for prior, one in pairs)


class MultiScaleFlow(Layer):
    """Maps images of `shape` to latents of `latent_shapes`, one to one."""

    def __init__(
        self,
        shape: Shape,
        levels: int,
        depth: int,
        hidden: Hidden,
        *,
        is_affine: bool,
        learns_top_prior: bool,
        name: str,
    ) -> None:
        super().__init__(name=name)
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
            x, aside = (None, x) if level.is_top else ops.split(x, 2, axis=-1)
            latents.append(aside)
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
    def __init__(self, width: int, hidden: Hidden, is_affine: bool, *, name: str) -> None:
        super().__init__(name=name)
        self.norm = ActNorm(width, name="norm")
        self.mixing = ChannelMixing(width, name="mixing")
        self.coupling = (AffineCoupling if is_affine else AdditiveCoupling)(width, hidden)

    def forward(self, x: Tensor, training: bool = False) -> tuple[Tensor, Tensor]:
        x, of_norm = self.norm.forward(x)
        x, of_mixing = self.mixing.forward(x)
        x, of_coupling = self.coupling.forward(x, training)
        return x, of_norm + of_mixing + of_coupling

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

    def prior(self, passed_on: Tensor | None) -> Gaussian:
        """The top passes nothing on, so its prior is one for all examples, of batch size 1."""
        if self.head is None:
            return Gaussian(*[ops.zeros((1, *self.latent_shape))] * 2)
        return self.head.of_nothing(*self.latent_shape[:2]) if self.is_top else self.head(passed_on)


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
