"""The tensors in a TensorFlow 1 checkpoint, under their own names."""

import glob
import os
from collections.abc import Callable, Mapping

import numpy as np

from t2t import runtime
from t2t.errors import UserError
from t2t.io import files


def read(path: str, is_wanted: Callable[[str], bool] = lambda _: True) -> dict[str, np.ndarray]:
    runtime.import_tensorflow()
    import tensorflow as tf

    folder, stem = os.path.split(path)
    local = os.path.join(files.local_copy(folder, f"{glob.escape(stem)}.*"), stem)
    try:
        with files.without_wildcards(local) as prefix:
            reader = tf.train.load_checkpoint(prefix)
            names = filter(is_wanted, sorted(reader.get_variable_to_shape_map()))
            return {name: reader.get_tensor(name) for name in names}
    except (tf.errors.OpError, ValueError, IndexError, RuntimeError) as error:
        raise UserError(
            f"Cannot read the checkpoint {path}. It needs its .index file and all of its .data "
            f"files, undamaged.\n{str(error).splitlines()[0]}"
        ) from error


def write(path: str, tensors: Mapping[str, np.ndarray]) -> None:
    """Writes the index after the data, since that is what readers look for."""
    runtime.import_tensorflow()
    import tensorflow as tf

    folder, stem = os.path.split(path)
    with files.scratch(folder) as scratch:
        local = os.path.join(scratch, stem)
        tf.raw_ops.SaveV2(
            prefix=local,
            tensor_names=list(tensors),
            shape_and_slices=[""] * len(tensors),
            tensors=list(tensors.values()),
        )
        for ending in (".data-00000-of-00001", ".index"):
            files.copy(local + ending, path + ending)
    files.write_text(os.path.join(folder, "checkpoint"), f'model_checkpoint_path: "{stem}"\n')
