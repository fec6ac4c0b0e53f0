"""Lets a model set its first weights from data."""

import tensorflow as tf

from t2t.models.model import Model
from t2t.pipeline.chunks import Stretches
from t2t.pipeline.examples import Split, iterate
from t2t.training.gradients import reseed


def initialize_from_data(model: Model, split: Split, seed: int) -> None:
    """The examples depend on the seed alone, so that all workers come to the same weights."""
    if not model.examples_to_initialize:
        return
    examples = split.examples("train", Stretches(split.paths, seed)[0])
    batch = next(iterate(examples.repeat().batch(model.examples_to_initialize)))
    reseed(model, seed, 0)
    model.initialize(tf.nest.map_structure(tf.constant, batch))
