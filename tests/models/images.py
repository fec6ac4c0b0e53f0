"""Tiny classifiers of images, and images for them."""

from unittest import mock

import keras
import numpy as np
import pytest

from t2t import backend, registry, settings
from t2t.data_generators.task import Task
from t2t.models.weights import named_weights
from t2t.tensors import Spec
from t2t.training.optimizers import build_optimizer
from t2t.training.train_step import TrainStep, compute_gradients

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
    spec = {name: Spec(value.shape, value.dtype.name) for name, value in batch.items()}
    return TrainStep(model, build_optimizer(model.hparams), spec, **{"use_xla": False, **options})


def compiled(function, *arguments):
    """Returns arrays. Uncompiled, JAX would compile each operation, which takes far longer."""
    arguments = keras.tree.map_structure(keras.ops.convert_to_tensor, arguments)
    run = backend.function(function) if backend.HAS_STATIC_SHAPES else function
    return backend.to_numpy(run(*arguments))


def gradients_of(model, batch):
    """Returns the training loss and its gradients, and updates batch norm's statistics."""
    named, others = named_weights(model), model.non_trainable_variables
    weights = {name: backend.variable_of(one) for name, one in named.items() if one.trainable}

    def compute(batch):
        return compute_gradients(model, weights, batch)

    if backend.HAS_STATIC_SHAPES:
        pure = backend.stateless(compute, others)
        (gradients, counts), values = compiled(pure, [one.value for one in others], batch)
        backend.assign_all(others, values)
    else:
        gradients, counts = compiled(compute, batch)
    return float(counts[0]), gradients


def default_on_accelerator(build):
    """Returns `build()` in float32, and with the same weights as a modern GPU would run it."""
    exact = build()
    with mock.patch.object(backend, "has_fast_bfloat16", lambda: True):
        rounded = build()
    assert (exact.compute_dtype, rounded.compute_dtype) == ("float32", "bfloat16")
    for ours, theirs in zip(exact.weights, rounded.weights, strict=True):
        theirs.assign(ours)
    return exact, rounded


def assert_trains_alike(models, batch):
    (loss, expected), (rounded_loss, found) = (gradients_of(one, batch) for one in models)
    assert 0 < abs(rounded_loss / loss - 1) < 0.01
    expected, found = (np.concatenate([one[k].ravel() for k in found]) for one in (expected, found))
    assert found @ expected / np.linalg.norm(found) / np.linalg.norm(expected) > 0.98
    assert abs(np.linalg.norm(found) / np.linalg.norm(expected) - 1) < 0.05


def on_jax_too(cases, *chosen):
    """Parameters of a test, of which only the `chosen` also run on JAX."""
    return [pytest.param(one, marks=[pytest.mark.jax] * (one in chosen)) for one in cases]
