"""Glow (Kingma and Dhariwal, 2018): a normalising flow over images."""

import math
from typing import Any

from keras import ops

from t2t import registry
from t2t.data_generators.modality_type import ModalityType
from t2t.data_generators.task import Task
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.layers.noise import Noise
from t2t.metrics.names import Metrics
from t2t.modalities.modality import Modality
from t2t.models.glow.actnorm import fitting_actnorms
from t2t.models.glow.dequantizer import Dequantizer
from t2t.models.glow.frame_glow import FrameGlow
from t2t.models.glow.parts import build_flow
from t2t.models.model import Model, Output, per_example
from t2t.tensors import Features, Tensor


@registry.register_model
class Glow(Model):
    """Takes no class. Its loss is in bits per dimension. Of a video, it models each frame alone."""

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
        x = self.dequantizer.scattered(features["targets"], training)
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
        """As `Imagetransformer.sample`, but a flow draws all pixels at once, and keeps none."""
        noise, shapes = Noise(seeds), self.flow.latent_shapes
        x = self.flow.decode(lambda n, prior: prior.at(temperature * noise.normal(shapes[n])))
        return ops.cast(self.dequantizer.pixels(x), "uint8")
