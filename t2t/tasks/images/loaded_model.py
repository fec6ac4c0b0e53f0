"""What loaded classifiers and generators share: reading, preprocessing and batching images."""

import functools
import math
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn

import numpy as np
import tensorflow as tf

from t2t import backend, registry
from t2t.checkpoints.experiment import Experiment
from t2t.errors import UserError, did_you_mean
from t2t.hparams import HParams
from t2t.inference import batching
from t2t.inference.keras_engine import KerasEngine
from t2t.inference.loaded_model import LoadedModel
from t2t.io import files, images
from t2t.io.pixel_ranges import PixelRange
from t2t.models.model import Model
from t2t.tasks.images import properties
from t2t.tasks.images.interpolation import Interpolator
from t2t.tensors import Tensor

_PIXELS_PER_BATCH = 2**16

# A path, the bytes of a file, or values from 0 to 255 as [height, width] or with channels.
Image = str | os.PathLike[str] | bytes | np.ndarray


class ImageModel(LoadedModel):
    def __init__(self, run: Experiment, models: Sequence[Model], step: int) -> None:
        super().__init__(run, KerasEngine(models), step)
        self.classes = properties.class_names(run)
        self.models = models

    # The rest serves t2t's commands, and may change.

    def read(self, image: Image) -> np.ndarray:
        """Returns the image as datagen would have stored it."""
        run = self.experiment
        return read_image(image, properties.stored_shape(run), properties.pixel_range(run))

    def label_id(self, label: str) -> int:
        if label not in self.classes:
            hint = did_you_mean(str(label), self.classes)
            raise UserError(f"{label!r} is not one of the {len(self.classes)} classes.{hint}")
        return self.classes.index(label)

    @functools.cached_property
    def _preprocess(self) -> Any:
        spec = tf.TensorSpec([None, *properties.stored_shape(self.experiment)], tf.uint8)
        return backend.function(functools.partial(preprocessed, self.experiment), (), [spec])

    def _in_batches(
        self, work: Callable[[list[int]], Any], count: int, options: HParams, description: str
    ) -> list[Any]:
        [shape] = self.experiment.task.shapes.values()
        pixels = math.prod(shape[:2])
        per_worker = math.ceil(count / self.engine.workers)  # No worker stays idle.
        size = options.batch_size or max(min(_PIXELS_PER_BATCH // pixels, per_worker), 1)
        batches = batching.consecutive_batches(count, size)
        return batching.run_batches(work, batches, self.engine.workers, description, "images")


class GenerativeModel(LoadedModel):
    """A model that writes images or frames, and no text."""

    model: Model
    usage: str
    writes_lines = False

    def interpolate(self, first: Image, last: Image, **options: Any) -> np.ndarray:
        """Returns `num_interp` images on a line through a flow's latents."""
        interpolator = Interpolator(self.model)
        settings = interpolator.options(**options)
        return interpolator.between(self.as_target(first), self.as_target(last), settings)

    def as_target(self, image: Image) -> np.ndarray:
        """Returns the image in the form that the model generates."""
        raise NotImplementedError

    def decode_texts(self, *_: Any, **__: Any) -> NoReturn:
        raise UserError(f"This model {self.purpose}. {self.usage}")

    def score_texts(self, *_: Any, **__: Any) -> NoReturn:
        raise UserError(f"This model {self.purpose}. t2t-eval measures it.")

    nbest, score = decode_texts, score_texts


def listed(items: Iterable[Any]) -> list[Any]:
    is_one = isinstance(items, str | bytes | os.PathLike)
    if is_one or (isinstance(items, np.ndarray) and items.ndim == 3 and items.shape[2] <= 4):
        raise UserError('Give a list, such as ["cat.png"], even of one.')
    return list(items)


def read_image(
    image: Image, shape: tuple[int, ...], pixel_range: PixelRange | None = None
) -> np.ndarray:
    """Returns the image as datagen would have stored it in that shape.

    With a `pixel_range`, an array of any type but uint8 is on the scale of the data.
    """
    height, width, channels = shape
    if not isinstance(image, str | os.PathLike | bytes):
        array = np.asarray(image)
        has_shape = array.size and array.ndim in (2, 3) and array.shape[2:] <= (4,)
        if has_shape and pixel_range and array.dtype.kind in "iuf" and array.dtype != np.uint8:
            array = np.asarray(images.from_values(np.atleast_3d(array), pixel_range, "The array"))
        if not (has_shape and array.dtype.kind in "iu" and 0 <= array.min() <= array.max() <= 255):
            raise UserError(
                "An image's array must hold integers from 0 to 255, as [height, width, "
                f"channels]. This one is {array.dtype}, {list(array.shape)}."
            )
        image = images.to_png(array)
    source = image if isinstance(image, bytes) else files.user_path(image)
    return images.read(source, (height, width), channels, pixel_range)


def preprocessed(run: Experiment, stored: Tensor) -> Tensor:
    """Runs the problem's `preprocess_example` on each image, as evaluation does."""
    problem = registry.problem(run.problem_name)
    shape = run.task.shapes["targets" if properties.generates_images(run) else "inputs"]

    def one(pixels: Tensor) -> Tensor:
        example = {"inputs": pixels, "targets": tf.zeros([1], tf.int64)}
        result = problem.preprocess_example(example, "infer", run.hparams)
        if not isinstance(result, dict):
            raise UserError(f"To decode, {problem.name} must preprocess an image into one example.")
        return tf.ensure_shape(tf.cast(result["inputs"], tf.float32), shape)

    return tf.map_fn(one, stored, fn_output_signature=tf.TensorSpec(shape))
