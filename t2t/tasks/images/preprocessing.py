"""Runs a problem's `preprocess_example` on stored images. It is TensorFlow on either back end."""

import functools
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from t2t import registry
from t2t.checkpoints.experiment import Experiment
from t2t.errors import UserError
from t2t.tasks.images import properties
from t2t.tensors import Tensor


def on_arrays(run: Experiment) -> Callable[[np.ndarray], np.ndarray]:
    spec = tf.TensorSpec([None, *properties.stored_shape(run)], tf.uint8)
    traced = tf.function(functools.partial(preprocessed, run), autograph=False)
    graph = traced.get_concrete_function(spec)
    return lambda stored: graph(tf.constant(stored, tf.uint8)).numpy()


def preprocessed(run: Experiment, stored: Tensor) -> Tensor:
    """Runs the problem's `preprocess_example` on each image, as evaluation does."""
    problem = registry.problem(run.problem_name)
    side = "targets" if properties.generates_images(run) else "inputs"
    shape = run.task.shapes[side]
    side = "inputs" if problem.was_reversed or problem.was_copy else side

    def one(pixels: Tensor) -> Tensor:
        example = {"inputs": pixels, "targets": tf.zeros([1], tf.int64)}
        result = problem.preprocess_example(example, "infer", run.hparams)
        if not isinstance(result, dict):
            raise UserError(f"To decode, {problem.name} must preprocess an image into one example.")
        return tf.ensure_shape(tf.cast(result[side], tf.float32), shape)

    return tf.map_fn(one, stored, fn_output_signature=tf.TensorSpec(shape))
