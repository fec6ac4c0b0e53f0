"""Glow (Kingma and Dhariwal, 2018): a normalising flow over images, or over frames one by one."""

import math
from typing import Any

import keras
from keras import ops

from t2t import backend, registry
from t2t.data_generators.modality_type import ModalityType
from t2t.data_generators.task import Task
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.layers.noise import Noise
from t2t.metrics.names import Metrics
from t2t.modalities.modality import Modality
from t2t.models.glow.dequantizer import Dequantizer
from t2t.models.glow.layers import Gaussian, HiddenConfig, fitting_actnorms, merge_time, split_time
from t2t.models.glow.multiscale import MultiScaleFlow
from t2t.models.model import Model, Output, per_example
from t2t.models.video.video_model import Prediction, State, VideoModel
from t2t.tensors import Features, Tensor

_FRAME_SCALE = 256 / 255  # Tensor2Tensor divided frames by 255, and its checkpoints expect that.


@registry.register_model
class Glow(Model):
    """An unconditional flow, whose loss is in bits per dimension. On video it is a `FrameGlow`."""

    suits_xla_on_cpu = False
    own_metrics = (Metrics.BITS_PER_DIM,)
    headline_metric = Metrics.BITS_PER_DIM

    def __new__(cls, hparams: HParams, task: Task) -> Any:
        return FrameGlow(hparams, task) if task.is_video else super().__new__(cls, hparams, task)

    def __init__(self, hparams: HParams, task: Task) -> None:
        super().__init__(hparams, task)
        self.examples_to_initialize = hparams.init_batch_size
        self.dequantizer = Dequantizer(hparams.n_bits_x)
        self.flow = build_flow(hparams, task.shapes["targets"])

    def make_modalities(self) -> dict[str, Modality]:
        kind = self.task.modalities["targets"]
        if kind != ModalityType.IMAGE or len(self.task.shapes["targets"]) != 3:
            raise UserError(
                f"The model {self.name} generates images, but this problem's targets are of the "
                f"kind {kind}. See docs/models/glow.md."
            )
        return {}

    def initialize(self, features: Features) -> None:
        with fitting_actnorms(self):
            self(features)

    def call(self, features: Features, training: bool = False) -> Output:
        x = self.dequantizer.dequantize(features["targets"], training)
        log_density = self.flow.encode(x, training).log_density()
        bits = self.dequantizer.bits_per_dim(log_density, math.prod(x.shape[1:]))
        return per_example(features, {"targets": bits}, {Metrics.BITS_PER_DIM: bits})

    def sample(
        self,
        labels: Tensor,
        given_pixels: Tensor,
        given_count: Tensor,
        temperature: Tensor,
        seeds: Tensor,
    ) -> Tensor:
        """As `Imagetransformer.sample`, but draws all pixels at once and ignores given ones."""
        noise, shapes = Noise(seeds), self.flow.latent_shapes
        x = self.flow.decode(lambda n, prior: prior.at(temperature * noise.normal(shapes[n])))
        return ops.cast(self.dequantizer.pixels(x), "uint8")


class FrameGlow(VideoModel):
    """Models each frame on its own, and reads no actions. It is the base of `next_frame_glow`."""

    REGISTERED_NAME = "glow"
    own_metrics = (Metrics.BITS_PER_DIM,)
    headline_metric = Metrics.BITS_PER_DIM

    def __init__(self, hparams: HParams, task: Task) -> None:
        super().__init__(hparams, task)
        self.examples_to_initialize = hparams.init_batch_size
        self.dequantizer = Dequantizer(hparams.n_bits_x, _FRAME_SCALE)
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
            frames = self._random_windows(frames, count)
        x = self.dequantizer.dequantize(frames, training)
        log_density = ops.mean(self.log_densities(x, features.get("step"), training), axis=1)
        bits = self.dequantizer.bits_per_dim(log_density, math.prod(self.frame_shape))
        return per_example(features, {"targets": bits}, {Metrics.BITS_PER_DIM: bits})

    def log_densities(self, x: Tensor, step: Tensor | None, training: bool) -> Tensor:
        """Takes dequantised clips, and returns [batch, the frames that count]."""
        return split_time(self.flow.encode(merge_time(x), training).log_density(), x.shape[1])

    def observe(self, frames: Tensor, actions: Tensor | None, rewards: Tensor | None) -> State:
        return ()

    def advance(
        self, state: State, action: Tensor | None, noise: Noise
    ) -> tuple[Prediction, State]:
        x = self.flow.decode(lambda level, prior: self._draw(prior, noise))
        return Prediction(self.dequantizer.pixels(x)), state

    def _draw(self, prior: Gaussian, noise: Noise) -> Tensor:
        return prior.at(self.hparams.temperature * noise.normal(prior.mean.shape[-3:]))

    def _random_windows(self, frames: Tensor, count: int) -> Tensor:
        choices = frames.shape[1] - count + 1
        starts = keras.random.randint((ops.shape(frames)[0], 1), 0, choices, seed=self.seeds)
        chosen = backend.gather_rows(frames, starts + ops.arange(count))
        return backend.ensure_shape(chosen, [None, count, *self.frame_shape])


def build_flow(
    hparams: HParams, shape: tuple[int, ...], needs_top_prior: bool = True
) -> MultiScaleFlow:
    height, width, channels = shape
    if height % (factor := 2**hparams.n_levels) or width % factor:
        fitting = min((side & -side).bit_length() - 1 for side in (height, width))
        advice = f"Set --hparams=n_levels={fitting}, or use" if fitting else "Use"
        raise UserError(
            f"n_levels={hparams.n_levels} halves the images that many times, so {factor} must "
            f"divide their sides, {height} and {width}. {advice} images of another size."
        )
    return MultiScaleFlow(
        (height, width, channels),
        hparams.n_levels,
        hparams.depth,
        HiddenConfig(
            hparams.coupling_width, hparams.activation == "gatu", hparams.coupling_dropout
        ),
        is_affine=hparams.coupling == "affine",
        learns_top_prior=needs_top_prior and hparams.top_prior == "single_conv",
        name="flow",
    )
