"""Tiny basic video models, and random clips for them."""

import numpy as np

from t2t import registry
from t2t.data_generators.task import Task
from tests.models.shrunk_basic import shrunk


def clip_task(frame_shape=(8, 8, 3), **beside):
    """`action` and `reward` give a number of classes, or a shape for real numbers."""
    kinds = dict.fromkeys(("inputs", "targets"), "video")
    sizes, shapes = dict.fromkeys(kinds, 256), dict.fromkeys(kinds, frame_shape)
    for name, size in beside.items():
        for feature in (f"input_{name}", f"target_{name}"):
            if isinstance(size, int):
                kinds[feature], sizes[feature], shapes[feature] = "symbol_weights_all", size, (1,)
            else:
                kinds[feature], shapes[feature] = "real", size
    return Task(kinds, sizes, shapes=shapes)


def basic_model(set_ending, changes="", **options):
    name, hparams = shrunk(f"next_frame_{set_ending}")
    return registry.model(name)(hparams.parse(changes), clip_task(**options))


def random_clips(model, rows=2, seed=0):
    draw, features = np.random.default_rng(seed), {}
    for name, shape in model.task.shapes.items():
        side = "target" if name.startswith("target") else "input"
        shape = rows, model.hparams.get(f"video_num_{side}_frames"), *shape
        if size := model.task.vocab_sizes.get(name):
            features[name] = draw.integers(size, size=shape).astype("int32")
        else:
            features[name] = draw.normal(size=shape).astype("float32")
    return features
