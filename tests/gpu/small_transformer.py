"""A Transformer that is just large enough for a GPU's kernels, and batches for it."""

import keras
import numpy as np

from t2t import settings
from t2t.checkpoints.experiment import Experiment
from t2t.data_generators.task import Task

SIZE = 256
_HPARAMS = "hidden_size=128,filter_size=256,num_heads=2,num_hidden_layers=1"
# The lengths of each row's examples. The last row only fills the batch, and the first has no
# padding among its inputs, so that its targets' padding has no key at all.
_PACKED = {"inputs": [[20, 12], [5, 9, 7], [30], []], "targets": [[11, 6], [8, 10, 6], [3], []]}
_WIDTHS = {"inputs": 32, "targets": 24}


def build(hparams=""):
    """Each call gives the same weights."""
    keras.utils.set_random_seed(0)
    values = settings.build_hparams("transformer_base", f"{_HPARAMS},{hparams}".strip(","))
    task = Task(dict.fromkeys(_WIDTHS, "symbol"), dict.fromkeys(_WIDTHS, SIZE))
    run = Experiment("", "", "transformer", "transformer_base", values, None, task, {})
    return run.build_model()


def batch(is_packed):
    random, features = np.random.default_rng(0), {}
    for name, rows in _PACKED.items():
        segments, positions = np.zeros((2, len(rows), _WIDTHS[name]), "int32")
        for row, lengths in enumerate(rows):
            segments[row, : sum(lengths)] = np.repeat(np.arange(len(lengths)) + 1, lengths)
            positions[row, : sum(lengths)] = [n for length in lengths for n in range(length)]
        features[name] = random.integers(2, SIZE, segments.shape, "int32") * (segments > 0)
        if is_packed:
            features |= {f"{name}_segmentation": segments, f"{name}_position": positions}
    return features


def relative_error(found, expected):
    """Over all the arrays of two nests. It is NaN if any value is."""
    found, expected = (
        np.concatenate([np.asarray(one, "float64").ravel() for one in keras.tree.flatten(nest)])
        for nest in (found, expected)
    )
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)
