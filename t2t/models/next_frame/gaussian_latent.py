"""The Gaussian latent of SV2P (Babaeizadeh et al., 2018)."""

import math

from keras import ops

from t2t.hparams import HParams
from t2t.layers.convolution import Convolution
from t2t.layers.layer import Layer
from t2t.layers.layer_norm import WholeNorm
from t2t.layers.linear import Linear
from t2t.layers.noise import Noise
from t2t.layers.precision import full
from t2t.modalities.initializer import initializer_of
from t2t.models.next_frame.injection import Shape
from t2t.models.next_frame.lesson import Lesson
from t2t.models.next_frame.strided import with_even_sides
from t2t.tensors import Tensor

_ADDED_CHANNELS = 128


class GaussianLatent(Layer):
    """Appends a draw to every place of the map.

    In training a tower of convolutions, which sees the true frame, gives its mean and variance.
    In prediction, and in the first stage of training, it is a standard normal.
    """

    def __init__(self, shape: Shape, frame_shape: Shape, frames: int, hparams: HParams) -> None:
        """`frames` counts those of a lesson."""
        super().__init__(name="latent")
        self.hparams, initializer = hparams, initializer_of(hparams)
        self.result_shape = (*shape[:2], shape[-1] + _ADDED_CHANNELS)
        self.frames = min(hparams.latent_num_frames or frames, frames)

        def convolution(widths: tuple[int, int], stride: int, name: str) -> Convolution:
            return Convolution(widths, 3, initializer, stride=stride, use_bias=True, name=name)

        plan = [(8, 2), (16, 1)] if hparams.small_mode else [(32, 2), (64, 2), (64, 1)]
        width, shrinkage = self.frames * frame_shape[-1], 2
        self.convolutions, self.norms = [], []
        for number, (after, stride) in enumerate(plan):
            after = 1 if hparams.tiny_mode else after
            self.convolutions.append(convolution((width, after), stride, f"conv_{number}"))
            self.norms.append(WholeNorm(after, name=f"norm_{number}"))
            width, shrinkage = after, shrinkage * stride
        self.mean = convolution((width, hparams.latent_channels), 2, "mean")
        self.log_variance = convolution((width, hparams.latent_channels), 2, "log_variance")
        places = math.prod(-(-side // shrinkage) for side in frame_shape[:2])
        self.size = places * hparams.latent_channels
        self.projection = Linear(self.size, _ADDED_CHANNELS, initializer, name="projection")

    def inject(
        self, x: Tensor, action: Tensor | None, noise: Noise, lesson: Lesson | None
    ) -> tuple[Tensor, Tensor | None]:
        """Returns the map, and in training the weighted KL term, [batch]."""
        draw, loss = noise.normal((self.size,)), None
        if lesson is not None:
            is_on = ops.cast(lesson.step >= self.hparams.num_iterations_1st_stage, "float32")
            mean, log_variance = (is_on * one for one in self._posterior(lesson.frames))
            draw = mean + ops.exp(log_variance / 2) * draw
            if self.hparams.stochastic_model:
                loss = kl_weight(self.hparams, lesson.step, noise) * self._kl(mean, log_variance)
        everywhere = ops.tile(self.projection(draw)[:, None, None], (1, *x.shape[1:3], 1))
        return ops.concatenate([x, everywhere], axis=-1), loss

    def _posterior(self, frames: list[Tensor]) -> list[Tensor]:
        x = with_even_sides(ops.concatenate(frames[: self.frames], axis=-1))
        for convolve, norm in zip(self.convolutions, self.norms, strict=True):
            x = norm(ops.relu(convolve(x)))
        # Despite its name, `latent_std_min` is the least log-variance.
        log_variance = full(ops.relu(self.log_variance(x))) + self.hparams.latent_std_min
        return [ops.reshape(one, (-1, self.size)) for one in (full(self.mean(x)), log_variance)]

    def _kl(self, mean: Tensor, log_variance: Tensor) -> Tensor:
        nats = ops.sum(ops.square(mean) + ops.exp(log_variance) - log_variance - 1, axis=1) / 2
        if capacity := self.hparams.information_capacity:  # Burgess et al. (2018), for the mean.
            return (nats - capacity) * ops.sign(ops.mean(nats) - capacity)
        return nats


def kl_weight(hparams: HParams, step: Tensor, noise: Noise) -> Tensor:
    """Is 0 in the first two stages, and then rises to its full value at `anneal_end`."""
    start = hparams.num_iterations_1st_stage + hparams.num_iterations_2nd_stage
    steps = max(hparams.anneal_end - start, 1)
    done = ops.clip(step - start, 0.0, steps)
    lacking = 1 - done / steps
    if hparams.latent_loss_multiplier_schedule == "constant":
        lacking = 0.0
    elif hparams.latent_loss_multiplier_schedule == "noisy_linear_cosine_decay":
        shaken = lacking + noise.normal(())[0] * (1 + done) ** -0.275  # Bello et al. (2017)
        lacking = shaken * (1 + ops.cos(math.pi * done / steps)) / 2 + 0.001
    share = ops.where(step > hparams.anneal_end, 1.0, ops.maximum(1 - lacking, 0.0))
    return hparams.latent_loss_multiplier * ops.where(step < start, 0.0, share)
