"""What loaded classifiers and generators share: reading, preprocessing and batching images."""

import functools
import math
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn

import numpy as np

from t2t import backend, runtime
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
    _pixels_per_accelerated_batch = _PIXELS_PER_BATCH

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
    def _preprocess(self) -> Callable[[np.ndarray], np.ndarray]:
        runtime.import_tensorflow()
        from t2t.tasks.images import preprocessing

        return preprocessing.on_arrays(self.experiment)

    def _in_batches(
        self,
        arguments_of: Callable[[list[int]], Sequence[np.ndarray]],
        compute: Callable[..., Tensor],
        count: int,
        options: HParams,
        description: str,
    ) -> list[np.ndarray]:
        """Returns the rows of `compute(*arguments_of(indices))`. Each argument has such rows."""
        shape = max(self.experiment.task.shapes.values(), key=math.prod)
        pixels = self._pixels_per_accelerated_batch if backend.accelerator() else _PIXELS_PER_BATCH
        limit = options.batch_size or max(pixels // math.prod(shape[:2]), 1)
        # No worker stays idle.
        size = max(count if options.batch_size else math.ceil(count / self.engine.workers), 1)
        size = min(_round_up(size) if backend.HAS_STATIC_SHAPES else size, limit)

        def work(batch: list[int]) -> Any:
            arguments = arguments_of(batch)
            if backend.HAS_STATIC_SHAPES:  # The last batch repeats its last row.
                arguments = [one.take(range(size), axis=0, mode="clip") for one in arguments]
            return np.asarray(compute(*arguments))[: len(batch)]

        batches = batching.consecutive_batches(count, size)
        return batching.run_batches(work, batches, self.engine.workers, description, "images")


class GenerativeModel(LoadedModel):
    """A model that writes images or frames, and no text."""

    model: Model
    usage: str
    writes_lines = False

    def interpolate(self, first: Image, last: Image, **options: Any) -> np.ndarray:
        """Returns `num_interp` images on a line through a flow's latents."""
        settings = self._interpolator.options(**options)
        return self._interpolator.between(self.as_target(first), self.as_target(last), settings)

    @functools.cached_property
    def _interpolator(self) -> Interpolator:
        return Interpolator(self.model)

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


def _round_up(size: int) -> int:
    """Returns the next of 1, 2, 3, 4, 6, 8, 12 and so on."""
    step = 2 ** max(size.bit_length() - 2, 0)
    return math.ceil(size / step) * step
