"""The graphs that the decoder and an export share. Each takes a batch."""

import math
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from t2t import registry
from t2t.checkpoints.experiment import Experiment
from t2t.errors import UserError
from t2t.inference import tensorflow_engine
from t2t.inference.engine import Search
from t2t.models.model import Model
from t2t.tasks.images import kinds
from t2t.tensors import Tensor

_COLDEST = 1e-6  # Sampling at this temperature takes the likeliest value.


def preprocessed(run: Experiment, stored: Tensor) -> Tensor:
    """Runs the problem's `preprocess_example` on each image, as evaluation does."""
    problem = registry.problem(run.problem_name)
    shape = run.task.shapes["targets" if kinds.makes_images(run) else "inputs"]

    def one(pixels: Tensor) -> Tensor:
        example = {"inputs": pixels, "targets": tf.zeros([1], tf.int64)}
        result = problem.preprocess_example(example, "infer", run.hparams)
        if not isinstance(result, dict):
            raise UserError(f"To decode, {problem.name} must preprocess an image into one example.")
        return tf.ensure_shape(tf.cast(result["inputs"], tf.float32), shape)

    return tf.map_fn(one, stored, fn_output_signature=tf.TensorSpec(shape))


def probabilities(models: Sequence[Model], images: Tensor) -> Tensor:
    """Returns [batch, classes] for preprocessed images."""
    found = tensorflow_engine.class_probabilities(models, {"inputs": images})
    return found[:, : models[0].task.vocab_sizes["targets"]]


def sample(
    model: Model, labels: Tensor, given: Tensor, count: Tensor, temperature: Tensor, seeds: Tensor
) -> Tensor:
    """Keeps the first `count` pixels of each of `given`, and draws the rest. Both are uint8."""
    if hasattr(model, "sample"):
        return model.sample(labels, given, count + tf.zeros_like(seeds), temperature, seeds)
    if len(model.task.shapes["targets"]) != 1:
        raise UserError(f"The model {model.name} has no method `sample` to draw images with.")

    length, kept = math.prod(given.shape[1:]), count * given.shape[-1]
    values, zeros = tf.cast(tf.reshape(given, [-1, length]), tf.int32), tf.zeros_like(seeds)
    features = {"rows": zeros, "prefix": values[:, : kept + 1], "prefix_lengths": zeros + kept}
    numbers = {
        "limits": zeros + length - kept,
        "temperature": tf.maximum(temperature, _COLDEST),
        "uniforms": tf.map_fn(
            lambda seed: tf.random.stateless_uniform([length], [seed, 0]),
            seeds,
            fn_output_signature=tf.TensorSpec([length]),
        ),
    }
    search = Search(temperature=1.0, stop_at_eos=False)
    drawn = tensorflow_engine.search_batch([model], search, False, features, numbers).ids[:, 0]
    whole = tf.concat([values[:, :kept], drawn], axis=1)
    return tf.cast(tf.reshape(whole, [-1, *given.shape[1:]]), tf.uint8)


def seeds(seed: int, count: int) -> np.ndarray:
    """One for each image. Asking for more only adds to the end. A seed of -1 is any."""
    return np.random.default_rng(seed if seed >= 0 else None).integers(
        2**31, size=count, dtype="i4"
    )


def request_seeds(seed: int, count: Tensor) -> Tensor:
    """Those of an export. With a seed, each request gets the decoder's first draw."""
    if seed >= 0:
        return tf.fill([count], seeds(seed, 1)[0])
    # Unlike tf.random.uniform, this ignores the seed of a training.
    return tf.raw_ops.RandomUniformInt(shape=[count], minval=0, maxval=2**31 - 1)
