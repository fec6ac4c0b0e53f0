"""Priors on a level's latents, given those of earlier frames (Kumar et al., 2020)."""

import functools
from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from t2t.hparams import HParams
from t2t.layers.conv_lstm import ConvLSTM
from t2t.layers.layer import Layer
from t2t.modalities.initializer import initializer_of
from t2t.models.glow.layers import (
    LOG_GAIN,
    Gaussian,
    GaussianHead,
    HiddenConfig,
    HiddenLayers,
    Network,
    merge_time,
    split_time,
)
from t2t.models.glow.multiscale import Shape
from t2t.tensors import Tensor


class Dynamics(Layer):
    """A subclass supplies `predict`, or `over_time` if it has a state."""

    def __init__(self, hparams: HParams, level: int, shape: Shape) -> None:
        super().__init__(name=f"dynamics_{level}")
        self.hparams, self.shape, self.channels = hparams, shape, shape[2]
        self.window = hparams.num_cond_latents + hparams.cond_first_frame  # The frames it reads.
        # The other levels also read their single-frame prior.
        self.is_top = level == hparams.n_levels - 1
        self.seeds = keras.random.SeedGenerator(name="seeds") if hparams.latent_noise else None

    def initial_state(self, batch: Tensor) -> Any:
        return ()

    def priors(
        self, windows: Tensor, frame_prior: Gaussian, state: Any, training: bool = False
    ) -> tuple[Gaussian, Any]:
        """Predicts consecutive frames, each from its window and its single-frame prior.

        `windows` are [batch, times, window, height, width, channels], the oldest first. The
        distributions lack the axis of the window.
        """
        prior, state = self.over_time(windows, frame_prior, state, training)
        if self.hparams.latent_skip:
            prior = prior._replace(mean=prior.mean + windows[:, :, -1])
        return prior, state

    def over_time(
        self, windows: Tensor, frame_prior: Gaussian, state: Any, training: bool
    ) -> tuple[Gaussian, Any]:
        found = self.predict(merge_time(windows), Gaussian(*map(merge_time, frame_prior)), training)
        return Gaussian(*(split_time(one, windows.shape[1]) for one in found)), state

    def predict(self, window: Tensor, frame_prior: Gaussian, training: bool) -> Gaussian:
        raise NotImplementedError

    def _input_width(self, frames: int) -> int:
        return self.channels * (frames + (not self.is_top))

    def _network_input(self, mean: Tensor, latents: Sequence[Tensor], training: bool) -> Tensor:
        parts = [*latents] if self.is_top else [mean, *latents]
        return self._noisy(ops.concatenate(parts, axis=-1), training)

    def _noisy(self, x: Tensor, training: bool) -> Tensor:
        if self.seeds is None or not training:
            return x
        stddev = self.hparams.latent_noise
        return x + keras.random.normal(ops.shape(x), stddev=stddev, seed=self.seeds)


class PointwiseDynamics(Dynamics):
    """Each element's mean is a multiple of its last value, plus its single-frame mean.

    Its scale is learned for each element, or is the single-frame prior's, or else is 1.
    """

    def __init__(self, hparams: HParams, level: int, shape: Shape) -> None:
        super().__init__(hparams, level, shape)
        top_scale = "prev_step" if hparams.learn_top_scale else "normal"
        scale = top_scale if self.is_top else hparams.level_scale
        self.inherits_scale = scale == "prev_level"
        self.multiplier = self.add_weight(shape, "ones", name="multiplier")
        self.log_scale = None
        if scale == "prev_step":
            self.log_scale = self.add_weight(shape, "zeros", name="log_scale")

    def predict(self, window: Tensor, frame_prior: Gaussian, training: bool) -> Gaussian:
        mean = self._noisy(window[:, -1], training) * self.multiplier
        log_scale = frame_prior.log_scale if self.inherits_scale else ops.zeros_like(mean)
        if self.log_scale is not None:
            log_scale += LOG_GAIN * self.log_scale.value
        return Gaussian(mean if self.is_top else mean + frame_prior.mean, log_scale)


class ConvolutionalDynamics(Dynamics):
    """Reads the window's frames as channels, through residual networks or plain hidden layers."""

    def __init__(self, hparams: HParams, level: int, shape: Shape) -> None:
        super().__init__(hparams, level, shape)
        self.is_residual, self.stages = hparams.latent_architecture == "glow_resnet", []
        width = self._input_width(self.window)
        for number, hidden in enumerate(_stages(hparams)):
            if self.is_residual:
                self.stages.append(Network((width, width), hidden, name=f"stage_{number}"))
            else:
                self.stages.append(HiddenLayers(width, hidden, name=f"stage_{number}"))
                width = hidden.width
        self.head = GaussianHead((width, self.channels))

    def predict(self, window: Tensor, frame_prior: Gaussian, training: bool) -> Gaussian:
        x = self._network_input(frame_prior.mean, ops.unstack(window, axis=1), training)
        for stage in self.stages:
            y = stage(x, training=training)
            x = x + y if self.is_residual else y
        return self.head(x)


class Convolutional3DDynamics(Dynamics):
    """Residual stages that convolve over time too, each with a network for every dilation."""

    def __init__(self, hparams: HParams, level: int, shape: Shape) -> None:
        super().__init__(hparams, level, shape)
        width = self._input_width(1)
        is_gated = hparams.latent_activation == "gatu"
        hidden = HiddenConfig(hparams.latent_encoder_width, is_gated, hparams.latent_dropout)
        network = functools.partial(Network, (width, width), hidden, frames=self.window)
        self.stages = [
            [
                network(dilation=dilation, name=f"stage_{stage}_branch_{branch}")
                for branch, dilation in enumerate(_dilations(hparams, shape[0]))
            ]
            for stage in range(hparams.latent_encoder_depth)
        ]
        self.head = GaussianHead((width, self.channels), size=1)

    def predict(self, window: Tensor, frame_prior: Gaussian, training: bool) -> Gaussian:
        x = window
        if not self.is_top:
            x = ops.concatenate([x, ops.stack([frame_prior.mean] * self.window, axis=1)], -1)
        x = self._noisy(x, training)
        for branches in self.stages:
            x += sum(branch(x, training=training) for branch in branches)
        return self.head(x[:, -1])


class RecurrentDynamics(Dynamics):
    """A ConvLSTM, which remembers all earlier frames."""

    def __init__(self, hparams: HParams, level: int, shape: Shape) -> None:
        super().__init__(hparams, level, shape)
        width, initializer = hparams.latent_encoder_width, initializer_of(hparams)
        self.lstm = ConvLSTM((self._input_width(1), width), 3, initializer, name="lstm")
        self.head = GaussianHead((width, self.channels))

    def initial_state(self, batch: Tensor) -> Any:
        return self.lstm.initial_state(batch, *self.shape[:2])

    def over_time(
        self, windows: Tensor, frame_prior: Gaussian, state: Any, training: bool
    ) -> tuple[Gaussian, Any]:
        outputs = []
        inputs = self._network_input(frame_prior.mean, [windows[:, :, -1]], training)
        for x in ops.unstack(inputs, axis=1):
            state = self.lstm(x, state)
            outputs.append(state.hidden)
        found = self.head(merge_time(ops.stack(outputs, axis=1)))
        return Gaussian(*(split_time(one, len(outputs)) for one in found)), state


DYNAMICS: dict[str, type[Dynamics]] = {
    "pointwise": PointwiseDynamics,
    "conv_net": ConvolutionalDynamics,
    "conv3d_net": Convolutional3DDynamics,
    "conv_lstm": RecurrentDynamics,
}


def _stages(hparams: HParams) -> list[HiddenConfig]:
    depth = hparams.latent_encoder_depth
    match hparams.latent_architecture:
        case "glow_resnet":
            hidden = HiddenConfig(hparams.latent_encoder_width, dropout=hparams.coupling_dropout)
            return [hidden] * depth
        case "glow_nn":
            last_width = hparams.latent_pre_output_channels  # Each stage doubles the width.
            return [HiddenConfig(last_width >> n) for n in reversed(range(depth))]
    return []


def _dilations(hparams: HParams, height: int) -> list[int]:
    """The hparam counts the gaps between two taps. A kernel taller than the level is left out."""
    gaps = hparams.latent_dilation_rates if hparams.latent_apply_dilations else []
    return [1, *(count + 1 for count in gaps if 2 * count + 3 <= height)]
