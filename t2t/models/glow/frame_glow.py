"""Glow on the frames of a video, each alone."""

import math

import keras
import tensorflow as tf
from keras import ops

from t2t.data_generators.task import Task
from t2t.hparams import HParams
from t2t.layers.noise import Noise
from t2t.metrics.names import Metrics
from t2t.models.glow.actnorm import fitting_actnorms
from t2t.models.glow.dequantizer import Dequantizer
from t2t.models.glow.dynamics import as_batch, by_time
from t2t.models.glow.gaussian import Gaussian
from t2t.models.glow.parts import build_flow
from t2t.models.model import Output, per_example
from t2t.models.video.video_model import Prediction, State, VideoModel
from t2t.tensors import Features, Tensor

_STRETCH = 256 / 255  # Tensor2Tensor divided frames by 255, and its checkpoints expect that.


class FrameGlow(VideoModel):
    """What `glow` is on a video, and the base of `next_frame_glow`. It reads no actions."""

    REGISTERED_NAME = "glow"
    own_metrics = (Metrics.BITS_PER_DIM,)
    headline_metric = Metrics.BITS_PER_DIM

    def __init__(self, hparams: HParams, task: Task) -> None:
        super().__init__(hparams, task)
        self.examples_to_initialize = hparams.init_batch_size
        self.dequantizer = Dequantizer(hparams.n_bits_x, _STRETCH)
        self.flow = build_flow(hparams, self.frame_shape, self.scores_frames_alone)
        self.seeds = keras.random.SeedGenerator(name="seeds")

    @property
    def scores_frames_alone(self) -> bool:
        return True

    def initialize(self, features: Features) -> None:
        with fitting_actnorms(self):  # More frames would only take memory.
            self(features | {"targets": features["targets"][:, :1]})

    def call(self, features: Features, training: bool = False) -> Output:
        frames = ops.concatenate([features["inputs"], features["targets"]], axis=1)
        if training and (count := self.hparams.get("num_train_frames", -1)) > 0:
            frames = self._excerpts(frames, count)
        x = self.dequantizer.scattered(frames, training)
        log_density = ops.mean(self.log_densities(x, features.get("step"), training), axis=1)
        bits = self.dequantizer.bits_per_dim(log_density, math.prod(self.frame_shape))
        return per_example(features, {"targets": bits}, {Metrics.BITS_PER_DIM: bits})

    def log_densities(self, x: Tensor, step: Tensor | None, training: bool) -> Tensor:
        """Takes dequantised clips, and returns [batch, the frames that count]."""
        return by_time(self.flow.encode(as_batch(x), training).log_density(), x.shape[1])

    def observe(self, frames: Tensor, actions: Tensor | None, rewards: Tensor | None) -> State:
        return ()

    def advance(
        self, state: State, action: Tensor | None, noise: Noise
    ) -> tuple[Prediction, State]:
        x = self.flow.decode(lambda level, prior: self._draw(prior, noise))
        return Prediction(self.dequantizer.pixels(x)), state

    def _draw(self, prior: Gaussian, noise: Noise) -> Tensor:
        return prior.at(self.hparams.temperature * noise.normal(prior.mean.shape[-3:]))

    def _excerpts(self, frames: Tensor, count: int) -> Tensor:
        places = frames.shape[1] - count + 1
        starts = keras.random.randint((ops.shape(frames)[0], 1), 0, places, seed=self.seeds)
        chosen = tf.gather(frames, starts + tf.range(count), batch_dims=1)
        return tf.ensure_shape(chosen, [None, count, *self.frame_shape])
