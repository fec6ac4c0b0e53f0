"""Every set of a model that predicts frames, shrunken, with clips for it."""

import keras
import numpy as np

from t2t import registry
from t2t.data_generators.task import Task
from t2t.models.weights import named_weights
from tests.models import shrunk_basic, shrunk_epva, shrunk_glow

FAMILIES = {
    name: family
    for family in (shrunk_basic, shrunk_epva, shrunk_glow)
    for name, model in family.SETS.items()
    if model.startswith("next_frame")
}
MODELS = [name for name in registry.list_models() if name.startswith("next_frame")]
ACTIONS, REWARDS = 3, 2


def shrunken_model(set_name, noise=0.0):
    """`noise` goes on each trainable weight, since some start at zero and would hide faults."""
    keras.utils.set_random_seed(0)
    family = FAMILIES[set_name]
    name, hparams = family.shrunk(set_name)
    side = getattr(family, "FRAME_SIZE", 16)
    sizes = {"inputs": 256, "targets": 256}
    kinds, shapes = dict.fromkeys(sizes, "video"), dict.fromkeys(sizes, (side, side, 3))
    for part in ("input", "target"):
        for key, size in {f"{part}_action": ACTIONS, f"{part}_reward": REWARDS}.items():
            kinds[key], sizes[key], shapes[key] = "symbol_weights_all", size, (1,)
    model = registry.model(name)(hparams, Task(kinds, sizes, shapes=shapes))
    model.create_weights()
    model.initialize(clips_for(model))
    random = np.random.default_rng(0)
    for weight in named_weights(model).values():
        if weight.trainable and noise:
            weight.assign_add(random.normal(0, noise, weight.shape).astype(weight.dtype))
    return model


def clips_for(model, seed=0, rows=2):
    random, task = np.random.default_rng(seed), model.task
    counts = model.context_length, model.hparams.video_num_target_frames
    return {
        name: random.integers(
            task.vocab_sizes[name], size=(rows, counts["target" in name], *shape)
        ).astype("int32")
        for name, shape in task.shapes.items()
    }
