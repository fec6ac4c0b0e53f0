"""Tiny classifiers of images, and images for them."""

import keras
import numpy as np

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
    weights = {name: one for name, one in named_weights(model).items() if one.trainable}
    weights, others = (
        keras.tree.map_structure(backend.variable_of, weights),
        model.non_trainable_variables,
    )

    def compute(batch):
        return compute_gradients(model, weights, batch), list(map(backend.read, others))

    if backend.HAS_STATIC_SHAPES:
        pure = backend.stateless(compute, others)
        (gradients, counts), values = compiled(
            lambda *given: pure(*given)[0], [one.value for one in others], batch
        )
        backend.assign_all(others, values)
    else:
        (gradients, counts), _ = compiled(compute, batch)
    return float(counts[0]), gradients
