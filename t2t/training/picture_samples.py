"""Shows in TensorBoard what a model of pictures draws."""

import os

import numpy as np
import tensorflow as tf

from t2t.inference.pictures import kinds
from t2t.io.summaries import SummaryWriter
from t2t.models.model import Model


class PictureSamples:
    """Keeps its seeds and classes, so that a picture changes only as the model does."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._sample = tf.function(
            model.sample, autograph=False, jit_compile=model.suits_xla_on_cpu
        )

    def record(self, folder: str, step: int, count: int) -> None:
        """Writes `count` pictures side by side."""
        task, seeds = self._model.task, np.arange(count, dtype="int32")
        labels = seeds % task.vocab_sizes.get("inputs", 1)
        blank = np.zeros((count, *task.shapes["targets"]), "uint8")
        temperature = np.float32(kinds.temperature(self._model.hparams))
        pictures = self._sample(labels, blank, 0 * seeds, temperature, seeds).numpy()
        with SummaryWriter(os.path.join(folder, "eval")) as writer:
            writer.image("samples", np.concatenate(pictures, axis=1), step)
