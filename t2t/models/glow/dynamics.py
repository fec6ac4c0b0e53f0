"""Priors on a level's latents, given those of earlier frames (Kumar et al., 2020)."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from t2t.layers.conv_lstm import ConvLSTM
from t2t.layers.layer import Layer
from t2t.models.glow.actnorm import LOG_GAIN
from t2t.models.glow.gaussian import Gaussian, GaussianHead
from t2t.models.glow.multiscale import Shape
from t2t.models.glow.networks import Hidden, HiddenLayers, Network
from t2t.tensors import Tensor


@dataclasses.dataclass(frozen=True)
class Setting:
    """What all kinds of dynamics are told."""

    name: str
    shape: Shape
    window: int  # How many earlier frames a prediction reads.
    is_top: bool  # The other levels also read their prior within the frame.
    skips: bool  # Whether the last latents are added to the mean.
    noise: float  # Its deviation, on what a network reads in training.


class Dynamics(Layer):
    """A subclass supplies `predict`, or `over_time` if it has a state."""

    def __init__(self, setting: Setting) -> None:
        super().__init__(name=setting.name)
        self.setting, self.channels = setting, setting.shape[2]
        self.seeds = keras.random.SeedGenerator(name="seeds") if setting.noise else None

    def initial_state(self, batch: Tensor) -> Any:
        return ()

    def priors(
        self, windows: Tensor, within: Gaussian, state: Any, training: bool = False
    ) -> tuple[Gaussian, Any]:
        """Predicts consecutive frames, each from its window and its prior `within` the frame.

        `windows` are [batch, times, window, height, width, channels], the oldest first. The
        distributions lack the axis of the window.
        """
        prior, state = self.over_time(windows, within, state, training)
        if self.setting.skips:
            prior = prior._replace(mean=prior.mean + windows[:, :, -1])
        return prior, state

    def over_time(
        self, windows: Tensor, within: Gaussian, state: Any, training: bool
    ) -> tuple[Gaussian, Any]:
        found = self.predict(as_batch(windows), Gaussian(*map(as_batch, within)), training)
        return Gaussian(*(by_time(one, windows.shape[1]) for one in found)), state

    def predict(self, window: Tensor, within: Gaussian, training: bool) -> Gaussian:
        raise NotImplementedError

    def _joined_width(self, frames: int) -> int:
        return self.channels * (frames + (not self.setting.is_top))

    def _joined(self, mean: Tensor, latents: Sequence[Tensor], training: bool) -> Tensor:
        parts = [*latents] if self.setting.is_top else [mean, *latents]
        return self._noisy(ops.concatenate(parts, axis=-1), training)

    def _noisy(self, x: Tensor, training: bool) -> Tensor:
        if self.seeds is None or not training:
            return x
        return x + keras.random.normal(ops.shape(x), stddev=self.setting.noise, seed=self.seeds)


class PointwiseDynamics(Dynamics):
    """Each element's mean is a multiple of its last value, plus its mean within the frame.

    Its scale is learned for each element, or that within the frame, or else 1.
    """

    def __init__(self, setting: Setting, *, learns_scale: bool, inherits_scale: bool) -> None:
        super().__init__(setting)
        self.inherits_scale = inherits_scale
        self.multiplier = self.add_weight(setting.shape, "ones", name="multiplier")
        self.log_scale = None
        if learns_scale:
            self.log_scale = self.add_weight(setting.shape, "zeros", name="log_scale")

    def predict(self, window: Tensor, within: Gaussian, training: bool) -> Gaussian:
        mean = self._noisy(window[:, -1], training) * self.multiplier
        log_scale = within.log_scale if self.inherits_scale else ops.zeros_like(mean)
        if self.log_scale is not None:
            log_scale += LOG_GAIN * self.log_scale.value
        return Gaussian(mean if self.setting.is_top else mean + within.mean, log_scale)


class ConvolutionalDynamics(Dynamics):
    """Reads the window's frames as channels, through residual networks or plain hidden layers."""

    def __init__(self, setting: Setting, stages: Sequence[Hidden], *, is_residual: bool) -> None:
        super().__init__(setting)
        self.is_residual, self.stages = is_residual, []
        width = self._joined_width(setting.window)
        for number, hidden in enumerate(stages):
            if is_residual:
                self.stages.append(Network((width, width), hidden, name=f"stage_{number}"))
            else:
                self.stages.append(HiddenLayers(width, hidden, name=f"stage_{number}"))
                width = hidden.width
        self.head = GaussianHead((width, self.channels))

    def predict(self, window: Tensor, within: Gaussian, training: bool) -> Gaussian:
        x = self._joined(within.mean, ops.unstack(window, axis=1), training)
        for stage in self.stages:
            y = stage(x, training=training)
            x = x + y if self.is_residual else y
        return self.head(x)


class Convolutional3DDynamics(Dynamics):
    """Residual stages that convolve over time too, each with a network for every dilation."""

    def __init__(
        self, setting: Setting, hidden: Hidden, depth: int, dilations: Sequence[int]
    ) -> None:
        super().__init__(setting)
        width = self._joined_width(1)
        self.stages = [
            [
                Network(
                    (width, width),
                    hidden,
                    frames=setting.window,
                    dilation=dilation,
                    name=f"stage_{stage}_branch_{branch}",
                )
                for branch, dilation in enumerate(dilations)
            ]
            for stage in range(depth)
        ]
        self.head = GaussianHead((width, self.channels), size=1)

    def predict(self, window: Tensor, within: Gaussian, training: bool) -> Gaussian:
        x = window
        if not self.setting.is_top:
            x = ops.concatenate([x, ops.stack([within.mean] * self.setting.window, axis=1)], -1)
        x = self._noisy(x, training)
        for branches in self.stages:
            x += sum(branch(x, training=training) for branch in branches)
        return self.head(x[:, -1])


class RecurrentDynamics(Dynamics):
    """A ConvLSTM, which remembers all earlier frames."""

    def __init__(self, setting: Setting, width: int, initializer: keras.Initializer) -> None:
        super().__init__(setting)
        self.lstm = ConvLSTM((self._joined_width(1), width), 3, initializer, name="lstm")
        self.head = GaussianHead((width, self.channels))

    def initial_state(self, batch: Tensor) -> Any:
        return self.lstm.initial_state(batch, *self.setting.shape[:2])

    def over_time(
        self, windows: Tensor, within: Gaussian, state: Any, training: bool
    ) -> tuple[Gaussian, Any]:
        outputs = []
        for x in ops.unstack(self._joined(within.mean, [windows[:, :, -1]], training), axis=1):
            state = self.lstm(x, state)
            outputs.append(state.hidden)
        found = self.head(as_batch(ops.stack(outputs, axis=1)))
        return Gaussian(*(by_time(one, len(outputs)) for one in found)), state


def as_batch(x: Tensor) -> Tensor:
    """[batch, times, ...] to [batch * times, ...]."""
    return ops.reshape(x, (-1, *x.shape[2:]))


def by_time(x: Tensor, times: int) -> Tensor:
    return ops.reshape(x, (-1, times, *x.shape[1:]))
