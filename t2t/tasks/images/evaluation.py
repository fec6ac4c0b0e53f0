"""Shows in TensorBoard what a model of images draws."""

import os
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from t2t.checkpoints.experiment import Experiment
from t2t.io.summaries import SummaryWriter
from t2t.models.model import Model
from t2t.tasks.images import kinds


class ImageSampleEvaluator:
    """Keeps its seeds and classes, so that an image changes only as the model does."""

    names: Sequence[str] = ()
    headline: str | None = None

    def __init__(self, run: Experiment, model: Model) -> None:
        self._folder, self._model = os.path.join(run.folder, "eval"), model
        self.tokenizers: dict[str, str] = {}
        self._sample = tf.function(
            model.sample, autograph=False, jit_compile=model.suits_xla_on_cpu
        )

    def measure(self, most_examples: int | None) -> dict[str, float]:
        return {}  # The likelihood comes from the batches.

    def record_samples(self, step: int, count: int) -> None:
        """Writes `count` images side by side."""
        task, seeds = self._model.task, np.arange(count, dtype="int32")
        labels = seeds % task.vocab_sizes.get("inputs", 1)
        blank = np.zeros((count, *task.shapes["targets"]), "uint8")
        temperature = np.float32(kinds.temperature(self._model.hparams))
        images = self._sample(labels, blank, 0 * seeds, temperature, seeds).numpy()
        with SummaryWriter(self._folder) as writer:
            writer.image("samples", np.concatenate(images, axis=1), step)
