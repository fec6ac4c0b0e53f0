"""Tiny classifiers of images, and images for them."""

import numpy as np
import tensorflow as tf

from t2t import registry, settings
from t2t.data_generators.task import Task
from t2t.training.optimizers import build_optimizer
from t2t.training.train_step import TrainStep

# A set for each model, and what shrinks it.
TINY = {
    "basic_fc_relu": ("basic_fc_small", "hidden_size=16"),
    "xception": ("xception_tiny", "hidden_size=8,num_hidden_layers=1,dropout=0"),
    "resnet": ("resnet_cifar_15", "layer_sizes=[1,1,1],filter_sizes=[4,4,6,8]"),
    "revnet": (
        "revnet_38_cifar",
        "num_channels_init_block=8,num_channels=[4,7],num_layers_per_block=[1,1]",
    ),
}


def image_task(shape, classes=3, **options):
    kinds, sizes = (
        {"inputs": "image", "targets": "class_label"},
        {"inputs": 256, "targets": classes},
    )
    return Task(kinds, sizes, shapes={"inputs": shape}, **options)


def classifier(name, changes="", shape=(7, 10, 1)):
    hparams = settings.build_hparams(*TINY[name]).parse(changes)
    model = registry.model(name)(hparams, image_task(shape))
    model.create_weights()
    return model


def stripes(rows, shape=(7, 10, 1), seed=0):
    """Noisy stripes across (class 0), down (1) or diagonal (2), in any phase."""
    random = np.random.default_rng(seed)
    labels, (down, across) = np.arange(rows) % 3, np.indices(shape[:2])
    waves = np.stack([down, across, down + across])[labels] + random.integers(2, size=(rows, 1, 1))
    images = (waves % 2 * 2 - 1)[..., None] + random.normal(0, 0.3, (rows, *shape))
    return {"inputs": images.astype("float32"), "targets": labels[:, None].astype("int32")}


def step_of(model, batch, **options):
    spec = {name: tf.TensorSpec(value.shape, value.dtype) for name, value in batch.items()}
    return TrainStep(model, build_optimizer(model.hparams), spec, **{"use_xla": False, **options})
