"""What the loaded classifiers and generators of images share."""

import functools
import math
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn

import numpy as np
import tensorflow as tf

from t2t.checkpoints.experiment import Experiment
from t2t.errors import UserError, did_you_mean
from t2t.hparams import HParams
from t2t.inference import batching
from t2t.inference.loaded_model import LoadedModel
from t2t.inference.tensorflow_engine import TensorFlowEngine, traced
from t2t.models.model import Model
from t2t.tasks.images import graphs, kinds
from t2t.tasks.images.reading import Image, read_image

_PIXELS_PER_BATCH = 2**16


class ImageModel(LoadedModel):
    def __init__(self, run: Experiment, models: Sequence[Model], step: int) -> None:
        super().__init__(run, TensorFlowEngine(models), step)
        self.classes = kinds.class_names(run)
        self._models = models

    # The rest serves t2t's commands, and may change.

    def read(self, image: Image) -> np.ndarray:
        """Returns the image as datagen would have stored it."""
        run = self.experiment
        return read_image(image, kinds.stored_shape(run), kinds.pixel_range(run))

    def label_id(self, label: str) -> int:
        if label not in self.classes:
            hint = did_you_mean(str(label), self.classes)
            raise UserError(f"{label!r} is not one of the {len(self.classes)} classes.{hint}")
        return self.classes.index(label)

    def check_alignments(self, options: HParams) -> NoReturn:
        raise UserError("Alignments link the words of two texts. This is a model of images.")

    def attend(self, text: str, target: str | None, options: HParams, limit: int) -> NoReturn:
        raise UserError("The attention view shows models of text. This is a model of images.")

    @functools.cached_property
    def _preprocess(self) -> Any:
        spec = tf.TensorSpec([None, *kinds.stored_shape(self.experiment)], tf.uint8)
        return traced(functools.partial(graphs.preprocessed, self.experiment), spec)

    def _in_batches(
        self, work: Callable[[list[int]], Any], count: int, options: HParams, doing: str
    ) -> list[Any]:
        [shape] = self.experiment.task.shapes.values()
        pixels = math.prod(shape[:2])
        a_share = math.ceil(count / self._engine.workers)  # No worker stays idle.
        size = options.batch_size or max(min(_PIXELS_PER_BATCH // pixels, a_share), 1)
        batches = [list(range(count)[start : start + size]) for start in range(0, count, size)]
        with batching.progress_of(doing, count, "images") as bar:
            return batching.run_batches(work, batches, self._engine.workers, bar)


def listed(items: Iterable[Any]) -> list[Any]:
    is_one = isinstance(items, str | bytes | os.PathLike)
    if is_one or (isinstance(items, np.ndarray) and items.ndim == 3 and items.shape[2] <= 4):
        raise UserError('Give a list, such as ["cat.png"], even of one.')
    return list(items)
