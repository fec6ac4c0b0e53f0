"""Tiny Glows, and clips for them."""

import numpy as np

from t2t import backend, registry, settings
from t2t.data_generators.task import Task
from t2t.hparams import rules
from t2t.models import family

SHAPE = (4, 8, 1)
_SMALL = "n_levels=2,depth=1,coupling=affine,coupling_width=4,temperature=1"
_SMALL_DYNAMICS = "latent_encoder_width=4,latent_pre_output_channels=4,video_num_target_frames=2"


def task_of(shape, is_video):
    shape = tuple(shape)
    if not is_video:
        kinds = {"inputs": "class_label", "targets": "image"}
        return Task(kinds, {"inputs": 3, "targets": 256}, shapes={"targets": shape})
    sides = ("inputs", "targets")
    shapes = dict.fromkeys(sides, shape)
    return Task(dict.fromkeys(sides, "video"), dict.fromkeys(sides, 256), shapes=shapes)


def fresh(name, changes="", shape=SHAPE, is_video=None):
    hparams = settings.build_hparams(f"{name}_tiny", _SMALL)
    hparams.parse(_SMALL_DYNAMICS if name != "glow" else "").parse(changes)
    rules.check_hparams(hparams, family.of(name))
    backend.set_random_seed(0)
    return registry.model(name)(hparams, task_of(shape, is_video or name != "glow"))


def disturbed(layer, deviation=0.1):
    """The last convolutions start at zero, which would hide all that lies before them."""
    random = np.random.default_rng(0)
    for weight in layer.trainable_weights:
        weight.assign(weight.numpy() + random.normal(0, deviation, weight.shape))
    return layer


def pixels(*shape, seed=0):
    return np.random.default_rng(seed).integers(256, size=shape, dtype="int32")


def clips(model, rows=2):
    counts = {"inputs": model.context_length, "targets": model.hparams.video_num_target_frames}
    return {
        name: pixels(rows, count, *model.frame_shape, seed=len(name))
        for name, count in counts.items()
    }
