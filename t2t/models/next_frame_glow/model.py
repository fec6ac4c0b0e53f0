"""VideoFlow (Kumar et al., 2020): Glow on each frame, with priors that read the earlier frames."""

from typing import Any, NamedTuple

from keras import ops

from t2t import registry
from t2t.data_generators.task import Task
from t2t.hparams import HParams
from t2t.layers.noise import Noise
from t2t.models.glow.layers import Gaussian, merge_time, split_time
from t2t.models.glow.model import FrameGlow
from t2t.models.glow.multiscale import Encoding
from t2t.models.next_frame_glow.dynamics import DYNAMICS
from t2t.models.video.video_model import Prediction, State
from t2t.tensors import Tensor


class _LevelState(NamedTuple):
    """What a level keeps from frame to frame."""

    window: Tensor  # [batch, window, height, width, channels]
    state: Any


@registry.register_model
class NextFrameGlow(FrameGlow):
    """With `gen_mode=unconditional` it has no dynamics, and is a `FrameGlow`."""

    def __init__(self, hparams: HParams, task: Task) -> None:
        super().__init__(hparams, task)
        shapes = self.flow.latent_shapes if hparams.gen_mode == "conditional" else []
        self.dynamics = [
            DYNAMICS[hparams.latent_dist_encoder](hparams, *numbered)
            for numbered in enumerate(shapes)
        ]

    @property
    def scores_frames_alone(self) -> bool:
        hparams = self.hparams
        return hparams.gen_mode != "conditional" or hparams.model_input or self._pretrains

    @property
    def unused_weights(self) -> frozenset[str]:
        names = [
            f"{one.name}/log_scale"
            for one in self.dynamics
            if getattr(one, "log_scale", None) is None
        ]
        if not self.scores_frames_alone:
            top = f"flow/level_{self.hparams.n_levels - 1}/gaussian"
            names += [f"{top}/{one}" for one in ("edge", "norm/bias", "norm/log_scale")]
        return frozenset(names)

    def log_densities(self, x: Tensor, step: Tensor | None, training: bool) -> Tensor:
        if not self.dynamics:
            return super().log_densities(x, step, training)
        encoding, history = self._encode(x, training), self.hparams.num_cond_latents
        conditional = encoding.log_determinant[:, history:]
        for level, latents in enumerate(encoding.latents):
            prior, _ = self._conditional_priors(level, encoding, training)
            conditional += prior.log_density(latents[:, history:])
        if not self.scores_frames_alone:
            return conditional[:, self.context_length - history :]

        unconditional = encoding.log_density()
        each = ops.concatenate([unconditional[:, :history], conditional], axis=1)
        if self._pretrains and step is not None:
            each = ops.where(step > self.hparams.pretrain_steps, each, unconditional)
        return each if self.hparams.model_input else each[:, self.context_length :]

    def observe(self, frames: Tensor, actions: Tensor | None, rewards: Tensor | None) -> State:
        if not self.dynamics:
            return super().observe(frames, actions, rewards)
        encoding, count = self._encode(self.dequantizer.at(frames), False), frames.shape[1]
        states = []
        for level, latents in enumerate(encoding.latents):
            state = self.dynamics[level].initial_state(ops.shape(frames)[0])
            if state and count > self.hparams.num_cond_latents:
                _, state = self._conditional_priors(level, encoding, False)
            states.append(_LevelState(self._window(latents, count), state))
        return tuple(states)

    def advance(
        self, state: State, action: Tensor | None, noise: Noise
    ) -> tuple[Prediction, State]:
        if not self.dynamics:
            return super().advance(state, action, noise)
        states = list(state)

        def draw(level: int, frame_prior: Gaussian) -> Tensor:
            window, before = states[level]
            frame_prior = Gaussian(*(one[:, None] for one in frame_prior))
            prior, after = self.dynamics[level].priors(window[:, None], frame_prior, before)
            latents = self._draw(Gaussian(*(one[:, 0] for one in prior)), noise)
            seen = ops.concatenate([window, latents[:, None]], axis=1)
            states[level] = _LevelState(self._window(seen, seen.shape[1]), after)
            return latents

        frame = self.dequantizer.pixels(self.flow.decode(draw))
        return Prediction(frame), tuple(states)

    @property
    def _pretrains(self) -> bool:
        return self.hparams.pretrain_steps >= 0

    def _encode(self, x: Tensor, training: bool) -> Encoding:
        """Everything in the result is [batch, frames, ...]."""
        flat, count = self.flow.encode(merge_time(x), training), x.shape[1]
        *lower, top = flat.priors
        top = Gaussian(*(one + ops.zeros_like(flat.latents[-1]) for one in top))
        return Encoding(
            [split_time(one, count) for one in flat.latents],
            [Gaussian(*(split_time(one, count) for one in prior)) for prior in (*lower, top)],
            split_time(flat.log_determinant, count),
        )

    def _conditional_priors(
        self, level: int, encoding: Encoding, training: bool
    ) -> tuple[Gaussian, Any]:
        """Returns the priors of all frames that have a whole window before them, and the state."""
        latents, dynamics = encoding.latents[level], self.dynamics[level]
        times = range(self.hparams.num_cond_latents, latents.shape[1])
        windows = ops.stack([self._window(latents, time) for time in times], axis=1)
        frame_prior = Gaussian(*(one[:, times.start :] for one in encoding.priors[level]))
        state = dynamics.initial_state(ops.shape(latents)[0])
        return dynamics.priors(windows, frame_prior, state, training)

    def _window(self, latents: Tensor, time: int) -> Tensor:
        recent = latents[:, time - self.hparams.num_cond_latents : time]
        if not self.hparams.cond_first_frame:
            return recent
        return ops.concatenate([latents[:, :1], recent], axis=1)
