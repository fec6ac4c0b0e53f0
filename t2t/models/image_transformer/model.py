"""The Image Transformer (Parmar et al., 2018), which generates an image row by row."""

import logging
from typing import Any

import numpy as np
from keras import ops

from t2t import backend, registry
from t2t.data_generators.modality_type import ModalityType
from t2t.data_generators.task import Task
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.modalities.initializer import initializer_of
from t2t.modalities.modality import Modality
from t2t.models.image_transformer.decoder import build_decoder, generation_blocks
from t2t.models.image_transformer.experts import Experts
from t2t.models.image_transformer.modalities import (
    CategoricalImage,
    ImageModality,
    LabelInputs,
    LogisticMixtureImage,
    gumbel_sample,
)
from t2t.models.model import Model
from t2t.tensors import Features, Spec, Tensor

logger = logging.getLogger(__name__)


@registry.register_model
class Imagetransformer(Model):
    """Predicts each position from those before it and, unless `unconditional`, from a class."""

    has_encoder = False

    def __init__(self, hparams: HParams, task: Task) -> None:
        super().__init__(hparams, task)
        self.blocks = generation_blocks(hparams, *self.image.grid)
        self.decoder = build_decoder(hparams, self.depth, *self.image.grid, self.has_encoder)

    @property
    def depth(self) -> int:
        return self.hparams.num_decoder_layers or self.hparams.num_hidden_layers

    @property
    def is_conditional(self) -> bool:
        return not self.hparams.unconditional

    @property
    def image(self) -> ImageModality:
        return self.modalities["targets"]

    @property
    def unused_weights(self) -> frozenset[str]:
        return frozenset() if self.is_conditional else frozenset({"inputs/table"})

    def make_modalities(self) -> dict[str, Modality]:
        hparams, task = self.hparams, self.task
        self._check_task()
        width, initializer = hparams.hidden_size, initializer_of(hparams)
        shape, modalities = task.shapes["targets"], dict[str, Modality]()
        if self.is_conditional:
            scale = width**0.5 if hparams.multiply_embedding_mode == "sqrt_depth" else 1.0
            classes = task.table_size("inputs", hparams.vocab_divisor)
            modalities["inputs"] = LabelInputs(classes, width, scale, initializer, name="inputs")
        modalities["targets"] = (
            LogisticMixtureImage(shape, width, hparams.num_mixtures, initializer, name="targets")
            if hparams.get("likelihood") == "dmol"
            else CategoricalImage(shape, width, initializer, name="targets")
        )
        return modalities

    def body(self, features: Features, training: bool) -> tuple[Tensor, dict[str, Tensor]]:
        x = self.blocks.shift(features["targets"])
        if self.is_conditional:
            x += features["inputs"]
        x, caches = self.decoder(x, ops.arange(self.image.length), bias=None, training=training)
        extras = [cache["feed_forward"] for cache in caches]
        if not (imbalances := [one["imbalance"] for one in extras if "imbalance" in one]):
            return x, {}
        counts = ops.cast(features.get("is_example", ops.ones_like(imbalances[0])), "float32")
        mean = ops.sum(sum(imbalances) * counts) / ops.maximum(ops.sum(counts), 1.0)
        return x, {"balance": self.hparams.moe_loss_coef * mean}

    def read_inputs(self, inputs: Tensor) -> Any:
        """Computes once what `next_logits` needs of the inputs."""
        return inputs

    def next_logits(
        self, previous: Tensor, inputs: Any, index: Tensor, cache: Any
    ) -> tuple[Tensor, Any]:
        """Returns the logits of position `index`, from the last step's values, [batch, depth].

        Positions come in the order of `blocks`. The first cache is `decoder.empty_cache(batch)`.
        """
        x, position = self._embed_previous(previous, index), ops.reshape(index, (1,))
        if self.is_conditional:
            x += self.modalities["inputs"].embed(inputs)
        x, cache = self.decoder(x, position, caches=cache, bias=None, index=index)
        return self.image.logits(x)[:, 0], cache

    def sample(
        self,
        inputs: Tensor,
        given_pixels: Tensor,
        given_count: Tensor,
        temperature: Tensor,
        seeds: Tensor,
    ) -> Tensor:
        """Keeps the first `given_count` pixels of each image, row by row, and draws the rest.

        `given_pixels` and the uint8 result are [batch, height, width, channels].
        `given_count`, `seeds` and, if they are labels, `inputs` are [batch]. It can be traced, and
        runs fastest under XLA.
        """
        image, batch = self.image, ops.shape(seeds)[0]
        given = ops.reshape(ops.cast(given_pixels, "int32"), (batch, image.length, image.depth))
        first_drawn = ops.cast(given_count, "int32")[:, None] * (image.channels // image.depth)
        temperature = ops.cast(temperature, "float32")
        order, inputs = self.blocks.order, self.read_inputs(inputs)

        def step(count: Tensor, state: tuple[Tensor, Any]) -> tuple[Any, Tensor]:
            index = ops.take(order, count)

            def sampler(logits: Tensor, temperature: Tensor, number: int) -> Tensor:
                return gumbel_sample(logits, temperature, seeds, index * (image.depth + 1) + number)

            previous, cache = state
            logits, cache = self.next_logits(previous, inputs, index, cache)
            drawn = image.draw(logits, temperature, sampler)
            values = ops.where(index < first_drawn, ops.take(given, index, axis=1), drawn)
            return (values, cache), values

        zeros = ops.zeros((batch, image.depth), "int32")
        start = zeros, self.decoder.empty_cache(batch)
        values = backend.scan(step, start, image.length, Spec(zeros.shape, "int32"))
        values = ops.swapaxes(
            ops.take(values, np.argsort(order), axis=0), 0, 1
        )  # [batch, length, depth]
        return ops.cast(ops.reshape(values, (-1, *image.image_shape)), "uint8")

    def _embed_previous(self, previous: Tensor, index: Tensor) -> Tensor:
        source = ops.take(self.blocks.previous, ops.reshape(index, (1,)))
        x = self.image.embed_at(previous[:, None], source)
        return x * ops.cast(source >= 0, x.dtype)

    def _check_task(self) -> None:
        kinds = self.task.modalities
        if kinds["targets"] != ModalityType.IMAGE or len(self.task.shapes["targets"]) != 3:
            advice = "See docs/models/image-transformer.md."
            if kinds.get("inputs") == ModalityType.IMAGE:
                advice = "Add _rev to the name of the problem."
            raise UserError(
                f"The model {self.name} generates images, but this problem's targets are of the "
                f"kind {kinds['targets']}. {advice}"
            )
        if self.is_conditional and kinds.get("inputs") != ModalityType.CLASS_LABEL:
            raise UserError(
                f"The model {self.name} is conditioned on a class, but this problem has no labels. "
                "Set --hparams=unconditional=True."
                + " Or, to read its images, take img2img_transformer."
                * ("inputs" in self.task.shapes)
            )


@registry.register_model
class ImagetransformerMoe(Imagetransformer):
    """As in Tensor2Tensor, `num_hidden_layers` counts its layers."""

    def __init__(self, hparams: HParams, task: Task) -> None:
        super().__init__(hparams, task)
        if not any(isinstance(one.feed_forward.inner, Experts) for one in self.decoder.blocks):
            logger.warning("No layer has experts. imagetransformer_moe_tiny has some.")

    @property
    def depth(self) -> int:
        return self.hparams.num_hidden_layers
