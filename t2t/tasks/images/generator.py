"""What `t2t.load` returns for a generator of images."""

import functools
import math
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from keras import ops

from t2t import backend
from t2t.checkpoints.experiment import Experiment
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.inference.decode_hparams import decode_hparams
from t2t.inference.engine import Search, sample_seeds
from t2t.inference.search_graph import search_batch
from t2t.inference.task_kind import OutputEvaluator
from t2t.io.summaries import SummaryWriter
from t2t.layers.noise import Noise
from t2t.models.model import Model
from t2t.tasks.images import properties
from t2t.tasks.images.loaded_model import GenerativeModel, Image, ImageModel, listed
from t2t.tensors import Spec, Tensor

MAX_SAMPLES = 100_000
_VALUES_WORTH_COMPILING = 512
_MIN_TEMPERATURE = 1e-6  # Sampling at this temperature takes the likeliest value.


class ImageGenerator(GenerativeModel, ImageModel):
    """Gives uint8, [images, height, width, channels]. Keyword options are decode hparams."""

    purpose = "generates images"
    usage = "Call its sample or its complete."

    def __init__(self, run: Experiment, models: Sequence[Model], step: int) -> None:
        if len(models) > 1:
            raise UserError("Images are drawn from one model, not from an ensemble.")
        super().__init__(run, models, step)
        [self.model] = models
        self.shape = properties.generated_shape(run)
        self.defaults = {"temperature": properties.temperature(run.hparams)}
        self._samplers: dict[int | None, Callable[..., Tensor]] = {}

    def sample(self, labels: Iterable[str] | None = None, **options: Any) -> np.ndarray:
        """Draws `num_samples` images of each label. Without any, it cycles through the classes."""
        settings = decode_hparams("", self.defaults, **options)
        count = max(settings.num_samples, 1)
        if labels is None:
            return self.draw(self.cycled_labels(count), None, settings)
        ids = self.label_ids(listed(labels))
        check_count(len(ids) * count)
        return self.draw(np.repeat(ids, count), None, settings)

    def complete(
        self, images: Iterable[Image], labels: Iterable[str] | None = None, **options: Any
    ) -> np.ndarray:
        """Keeps the upper `given_share` of each image, and draws the rest `num_samples` times."""
        settings = decode_hparams("", self.defaults, **options)
        stored, count = [self.read(one) for one in listed(images)], max(settings.num_samples, 1)
        ids = [0] * len(stored) if labels is None else self.label_ids(listed(labels))
        if len(ids) != len(stored) or (labels is None and self.classes):
            raise UserError("This model draws by class. Give a label for each image.")
        check_count(len(ids) * count)
        given = np.repeat(self.as_targets(stored), count, axis=0)
        return self.draw(np.repeat(ids, count), given, settings)

    def cycled_labels(self, count: int) -> np.ndarray:
        check_count(count)
        return np.arange(count) % max(len(self.classes), 1)

    def label_ids(self, labels: Sequence[str]) -> list[int]:
        if labels and not self.classes:
            raise UserError("This model was trained without classes, so it takes no label.")
        return [self.label_id(label) for label in labels]

    def as_target(self, image: Image) -> np.ndarray:
        return self.as_targets([self.read(image)])[0]

    def as_targets(self, stored: Sequence[np.ndarray]) -> np.ndarray:
        images: Any = self._preprocess(np.stack(stored)) if stored else []
        return np.asarray(images, np.uint8).reshape(-1, *self.shape)

    def draw(self, labels: np.ndarray, given: np.ndarray | None, options: HParams) -> np.ndarray:
        check_sampling(options)
        if given is not None and properties.is_flow(self.experiment.hparams):
            raise UserError(
                "A flow draws all pixels at once, so it cannot complete an image. "
                "t2t-interpolate walks between two."
            )
        height, width, _ = self.shape
        kept = 0 if given is None else min(round(options.given_share * height), height - 1) * width
        seeds, sampler = sample_seeds(options.seed, len(labels)), self._sampler(kept)

        def arguments_of(batch: list[int]) -> list[np.ndarray]:
            start = np.zeros((len(batch), *self.shape), np.uint8) if given is None else given[batch]
            return [labels[batch].astype("int32"), start, seeds[batch]]

        def compute(labels: np.ndarray, start: np.ndarray, seeds: np.ndarray) -> Tensor:
            return sampler(labels, start, kept, options.temperature, seeds)

        drawn = self._in_batches(arguments_of, compute, len(labels), options, "Drawing")
        return np.array(drawn, np.uint8).reshape(-1, *self.shape)

    def _sampler(self, kept: int) -> Callable[..., Tensor]:
        # For a language model, the number of kept pixels decides the shapes of its search.
        fixed = kept if backend.HAS_STATIC_SHAPES and not hasattr(self.model, "sample") else None
        if fixed not in self._samplers:
            is_large = math.prod(self.shape) >= _VALUES_WORTH_COMPILING
            self._samplers[fixed] = _compile_sampler(self.model, self.shape, is_large, fixed)
        return self._samplers[fixed]


class SampleEvaluator(OutputEvaluator):
    """Shows a generator's samples. Seeds and classes are fixed, so only training changes them."""

    def record_samples(self, step: int, count: int) -> None:
        run, seeds = self.evaluation.run, np.arange(count, dtype="int32")
        if not hasattr(self.evaluation.model, "sample"):
            return
        labels = seeds % run.task.vocab_sizes.get("inputs", 1)
        blank = np.zeros((count, *run.task.shapes["targets"]), "uint8")
        images = self._sampler(labels, blank, 0, properties.temperature(run.hparams), seeds)
        with SummaryWriter(os.path.join(run.folder, "eval")) as writer:
            writer.image("samples", np.concatenate(list(np.asarray(images)), axis=1), step)

    @functools.cached_property
    def _sampler(self) -> Callable[..., Tensor]:
        model = self.evaluation.model
        return _compile_sampler(model, model.task.shapes["targets"], is_worth_xla=True)


def _compile_sampler(
    model: Model, shape: Sequence[int], is_worth_xla: bool, fixed_count: int | None = None
) -> Callable[..., Tensor]:
    """Returns `sample_images` for the model. A `fixed_count` replaces the argument `count`."""

    def compute(labels: Tensor, given: Tensor, count: Tensor, *others: Tensor) -> Tensor:
        count = count if fixed_count is None else fixed_count
        return sample_images(model, labels, given, count, *others)

    each = Spec([None], "int32")
    specs = each, Spec([None, *shape], "uint8"), Spec([], "int32"), Spec([]), each
    # XLA takes a seventh of the time per step. A language model's search has no fixed shapes.
    gains = hasattr(model, "sample") and model.suits_xla_on_cpu
    return backend.function(compute, [model], specs, xla=gains and is_worth_xla)


def sample_images(
    model: Model, labels: Tensor, given: Tensor, count: Tensor, temperature: Tensor, seeds: Tensor
) -> Tensor:
    """Keeps the first `count` pixels of each of `given`, and draws the rest. Both are uint8.

    With static shapes, a language model needs an integer as `count`.
    """
    zeros = ops.zeros_like(seeds)
    if hasattr(model, "sample"):
        return model.sample(labels, given, zeros + count, temperature, seeds)
    if len(model.task.shapes["targets"]) != 1:
        raise UserError(f"The model {model.name} has no method `sample` to draw images with.")

    # A language model of pixels continues the given values.
    length, kept = math.prod(given.shape[1:]), count * given.shape[-1]
    values = ops.cast(ops.reshape(given, (-1, length)), "int32")
    features = {"rows": zeros, "prefix": values[:, : kept + 1], "prefix_lengths": zeros + kept}
    numbers = {
        "limits": zeros + length - kept,
        "temperature": ops.maximum(temperature, _MIN_TEMPERATURE),
        "uniforms": Noise(seeds).uniform([length]),
    }
    search = Search(temperature=1.0, stop_at_eos=False)
    max_steps = length - kept if backend.HAS_STATIC_SHAPES else None
    drawn = search_batch([model], search, features, numbers, max_steps).ids[:, 0]
    whole = ops.concatenate([values[:, :kept], drawn], axis=1)
    return ops.cast(ops.reshape(whole, (-1, *given.shape[1:])), "uint8")


def check_count(images: int) -> None:
    if images > MAX_SAMPLES:
        raise UserError(f"{images:,} images are asked for. The limit is {MAX_SAMPLES:,}.")


def check_sampling(options: HParams) -> None:
    if options.top_k or options.top_p < 1 or options.return_beams:
        raise UserError("Images are drawn with a temperature, not top_k, top_p or return_beams.")
