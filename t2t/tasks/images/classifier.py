"""What `t2t.load` returns for a classifier of images."""

import functools
import logging
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from t2t import backend
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.inference.decode_hparams import decode_hparams
from t2t.inference.hypotheses import NO_OUTPUT, Hypothesis
from t2t.inference.keras_engine import class_probabilities
from t2t.models.model import Model
from t2t.tasks.images import properties
from t2t.tasks.images.loaded_model import Image, ImageModel, listed
from t2t.tensors import Spec, Tensor

logger = logging.getLogger(__name__)


class ImageClassifier(ImageModel):
    """`decode`, `nbest` and `score` take images where those of a model of text take inputs."""

    purpose = "labels images"
    _pixels_per_accelerated_batch = 2**21  # Unlike a generator, it keeps no cache for an image.

    def nbest(
        self, inputs: Iterable[Image], *, prefixes: Iterable[str] | None = None, **options: Any
    ) -> list[list[Hypothesis]]:
        """Returns all labels of each image with their probabilities, the likeliest first."""
        settings = decode_hparams("", self.defaults, **{"return_beams": True, **options})
        _refuse_prefixes(prefixes)
        rows = self._probabilities(listed(inputs), settings, self.read)
        return [self._ranked_classes(row, settings) for row in rows]

    def score(self, inputs: Iterable[Image], targets: Iterable[str] | None = None) -> list[float]:
        """Returns the log-probability of each image's label."""
        labels = [] if targets is None else listed(targets)
        options = decode_hparams("", self.defaults)
        return [total for total, _ in self.score_texts(listed(inputs), labels, options)]

    @functools.cached_property
    def skipped(self) -> list[str]:
        """Why `decode_texts` gave some paths no label."""
        return []

    def decode_texts(
        self, texts: Sequence[str], prefixes: Sequence[str] | None, options: HParams
    ) -> list[list[Hypothesis]]:
        """Takes paths. One that is blank or cannot be read gets an empty answer."""
        _refuse_prefixes(prefixes)
        errors = {}

        def read(line: int) -> np.ndarray:
            try:
                return self.read(texts[line].strip())
            except UserError as error:
                errors[line] = str(error)
                return np.zeros(properties.stored_shape(self.experiment), np.uint8)

        lines = [line for line, text in enumerate(texts) if text.strip()]
        rows = dict(zip(lines, self._probabilities(lines, options, read), strict=True))
        if lines and len(errors) == len(lines):
            raise UserError(f"No image can be read. {errors[lines[0]]}")
        for line, message in sorted(errors.items()):
            logger.warning("%s It gets no label.", message)
            self.skipped.append(message)
            del rows[line]
        return [
            self._ranked_classes(rows[line], options) if line in rows else [NO_OUTPUT]
            for line in range(len(texts))
        ]

    def decode_preprocessed(
        self, images: Sequence[np.ndarray], options: HParams
    ) -> list[list[Hypothesis]]:
        rows = np.asarray(self._classify(np.stack(images).astype("float32")))
        return [self._ranked_classes(row, options) for row in rows]

    def score_texts(
        self, sources: Sequence[Any], targets: Sequence[str], options: HParams
    ) -> list[tuple[float, int]]:
        if len(sources) != len(targets):
            raise UserError(f"There are {len(sources)} images and {len(targets)} labels.")
        labels = [self.label_id(label) for label in targets]
        rows = self._probabilities(sources, options, self.read)
        tiny = np.finfo("f").tiny
        return [(math.log(max(row[n], tiny)), 1) for row, n in zip(rows, labels, strict=True)]

    @functools.cached_property
    def _classify(self) -> Any:
        spec = Spec([None, *self.experiment.task.shapes["inputs"]])
        return backend.function(functools.partial(probabilities, self.models), self.models, [spec])

    def _probabilities(
        self, sources: Sequence[Any], options: HParams, read: Callable[[Any], np.ndarray]
    ) -> list[np.ndarray]:
        preprocess, classify = self._preprocess, self._classify

        def images_of(batch: list[int]) -> list[np.ndarray]:
            return [preprocess(np.stack([read(sources[n]) for n in batch]))]

        return self._in_batches(images_of, classify, len(sources), options, "Labelling")


def probabilities(models: Sequence[Model], images: Tensor) -> Tensor:
    """Returns [batch, classes] for preprocessed images."""
    found = class_probabilities(models, {"inputs": images})
    return found[:, : models[0].task.vocab_sizes["targets"]]


def _refuse_prefixes(prefixes: Iterable[str] | None) -> None:
    if prefixes is not None:
        raise UserError("A classifier takes no prefixes.")
