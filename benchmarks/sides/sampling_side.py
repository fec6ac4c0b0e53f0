"""t2t's sampling of images, with fresh weights, which cost as much as trained ones."""

from typing import Any

import family_batch
import numpy as np
import timing

from t2t import registry, runtime, settings
from t2t.data_generators.task import Task


def sample(hparams_set: str, size: int, rows: int, repeats: int) -> dict[str, Any]:
    runtime.import_tensorflow()
    import tensorflow as tf

    kinds, shape = {"inputs": "class_label", "targets": "image"}, (size, size, 3)
    task = Task(kinds, {"inputs": 10, "targets": 256}, shapes={"targets": shape})
    model = registry.model("imagetransformer")(settings.build_hparams(hparams_set), task)
    draw = tf.function(model.sample, autograph=False, jit_compile=True)
    seeds, blank = np.arange(rows, dtype="int32"), np.zeros((rows, *shape), "uint8")
    arguments = seeds % 10, blank, 0 * seeds, np.float32(1), seeds
    return family_batch.report(lambda: draw(*arguments).numpy(), repeats, model.count_params())


if __name__ == "__main__":
    timing.main(sample)
