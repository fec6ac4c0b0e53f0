"""Tiny models with noise on every weight, and batches for them."""

import contextlib

import numpy as np
from keras import ops

from t2t import backend, registry
from t2t.data_generators.task import Task
from t2t.models.weights import named_weights
from t2t.tensors import Spec
from t2t.training.optimizers import build_optimizer
from t2t.training.train_step import TrainStep

VOCABULARY = 11
PAIRS = Task({"inputs": "symbol", "targets": "symbol"}, dict.fromkeys(["inputs", "targets"], 11), 3)
TEXT = Task({"targets": "symbol"}, {"targets": VOCABULARY})
LABELS = Task({"inputs": "symbol", "targets": "class_label"}, {"inputs": VOCABULARY, "targets": 3})

SHRUNK = (
    "hidden_size=8,filter_size=12,num_heads=2,num_hidden_layers=1,max_length=16,"
    "attention_dropout=0,relu_dropout=0,layer_prepostprocess_dropout=0"
)


def tiny_model(task, changes="", model_class=None):
    hparams = registry.hparams("transformer_base").replace(recompute_layers=False)
    hparams.parse(SHRUNK).parse(changes)
    model = (model_class or registry.model("transformer"))(hparams, task)
    model.create_weights()
    random = np.random.default_rng(0)
    for name, weight in named_weights(model).items():
        weight.assign(random.normal(name.endswith("scale"), 0.4, weight.shape))
    return model


def padded(rows, extra=0):
    width = max(map(len, rows)) + extra
    return ops.convert_to_tensor([[*row, *[0] * (width - len(row))] for row in rows], "int32")


def batch_of(task, examples, extra=0):
    return {name: padded([one[name] for one in examples], extra) for name in task.modalities}


def train_step(model, names, **options):
    specs = {name: Spec([None, None], "int32") for name in names}
    return TrainStep(model, build_optimizer(model.hparams), specs, use_xla=False, **options)


@contextlib.contextmanager
def eagerly():
    """Tracing a training step takes as long as twenty tiny steps without a graph."""
    if backend.NAME == "jax":  # It compiles even single operations, so that would be no faster.
        yield
        return
    import tensorflow as tf

    tf.config.run_functions_eagerly(True)
    try:
        yield
    finally:
        tf.config.run_functions_eagerly(False)


def assert_close(found, expected, tolerance=1e-4, label=""):
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance, err_msg=label)
