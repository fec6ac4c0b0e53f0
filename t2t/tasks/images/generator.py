"""What `t2t.load` returns for a generator of images."""

import functools
import math
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

import numpy as np
import tensorflow as tf

from t2t.checkpoints.experiment import Experiment
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.inference.decode_hparams import decode_hparams
from t2t.inference.tensorflow_engine import traced
from t2t.models.model import Model
from t2t.tasks.images import graphs, kinds
from t2t.tasks.images.interpolation import Interpolator
from t2t.tasks.images.loaded_model import ImageModel, listed
from t2t.tasks.images.reading import Image

MOST_SAMPLES = 100_000
_VALUES_WORTH_COMPILING = 512


class ImageGenerator(ImageModel):
    """Gives uint8, [images, height, width, channels]. Keyword options are decode hparams."""

    def __init__(self, run: Experiment, models: Sequence[Model], step: int) -> None:
        if len(models) > 1:
            raise UserError("Images are drawn from one model, not from an ensemble.")
        super().__init__(run, models, step)
        [self.model] = models
        self.shape = kinds.generated_shape(run)
        self.defaults = {"temperature": kinds.temperature(run.hparams)}

    def sample(self, labels: Iterable[str] | None = None, **options: Any) -> np.ndarray:
        """Draws `num_samples` images of each label. Without any, the classes take turns."""
        settings = decode_hparams("", self.defaults, **options)
        count = max(settings.num_samples, 1)
        if labels is None:
            return self.draw(self.in_turn(count), None, settings)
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

    def interpolate(self, first: Image, last: Image, **options: Any) -> np.ndarray:
        """Returns `num_interp` images on a line through a flow's latents. See docs/models/glow.md."""
        interpolator = Interpolator(self.model)
        settings = interpolator.options(**options)
        return interpolator.between(self.as_target(first), self.as_target(last), settings)

    def decode_texts(self, *_: Any, **__: Any) -> NoReturn:
        raise UserError("This model generates images. Call its sample or its complete.")

    def score_texts(self, *_: Any, **__: Any) -> NoReturn:
        raise UserError("This model generates images. t2t-eval gives their likelihood.")

    def score(self, *_: Any, **__: Any) -> NoReturn:
        self.score_texts()

    def in_turn(self, count: int) -> np.ndarray:
        check_count(count)
        return np.arange(count) % max(len(self.classes), 1)

    def label_ids(self, labels: Sequence[str]) -> list[int]:
        if labels and not self.classes:
            raise UserError("This model was trained without classes, so it takes no label.")
        return [self.label_id(label) for label in labels]

    def as_target(self, image: Image) -> np.ndarray:
        return self.as_targets([self.read(image)])[0]

    def as_targets(self, stored: Sequence[np.ndarray]) -> np.ndarray:
        images = self._preprocess(tf.constant(np.stack(stored))) if stored else []
        return np.asarray(images, np.uint8).reshape(-1, *self.shape)

    def draw(self, labels: np.ndarray, given: np.ndarray | None, options: HParams) -> np.ndarray:
        check_sampling(options)
        if given is not None and kinds.is_flow(self.experiment.hparams):
            raise UserError(
                "A flow draws all pixels at once, so it cannot complete an image. "
                "t2t-interpolate walks between two."
            )
        height, width, _ = self.shape
        kept = 0 if given is None else min(round(options.given_share * height), height - 1) * width
        seeds, graph = graphs.seeds(options.seed, len(labels)), self._sample

        def work(batch: list[int]) -> np.ndarray:
            start = np.zeros((len(batch), *self.shape), np.uint8) if given is None else given[batch]
            numbers = np.int32(kept), np.float32(options.temperature), seeds[batch]
            return graph(*map(tf.constant, (labels[batch].astype("i4"), start, *numbers))).numpy()

        drawn = self._in_batches(work, len(labels), options, "Drawing")
        return np.array(drawn, np.uint8).reshape(-1, *self.shape)

    @functools.cached_property
    def _sample(self) -> Any:
        each, images = (
            tf.TensorSpec([None], tf.int32),
            tf.TensorSpec([None, *self.shape], "uint8"),
        )
        specs = each, images, tf.TensorSpec([], tf.int32), tf.TensorSpec([]), each
        # XLA takes a seventh of the time a step. A language model's search has no fixed shapes.
        gains = hasattr(self.model, "sample") and self.model.suits_xla_on_cpu
        use_xla = gains and math.prod(self.shape) >= _VALUES_WORTH_COMPILING
        return traced(functools.partial(graphs.sample, self.model), *specs, use_xla=use_xla)


def check_count(images: int) -> None:
    if images > MOST_SAMPLES:
        raise UserError(f"{images:,} images are asked for. The limit is {MOST_SAMPLES:,}.")


def check_sampling(options: HParams) -> None:
    if options.top_k or options.top_p < 1 or options.return_beams:
        raise UserError("Images are drawn with a temperature, not top_k, top_p or return_beams.")
