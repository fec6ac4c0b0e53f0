"""Several steps in one call to the devices. Their batches may differ in shape."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from t2t.tensors import Features, Tensor

Specs = Sequence[Mapping[str, tf.TensorSpec]]  # One for each batch of a step.


def joined(batches: Sequence[Sequence[Features]], first_step: int, rates: Sequence[float]) -> Any:
    """Returns the arguments of `run`. Each feature is its values, its offsets and its shapes."""

    def join(*steps: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        offsets = np.cumsum([0, *map(np.size, steps)], dtype="int64")
        shapes = np.array([np.shape(one) for one in steps], "int64")
        return np.concatenate([np.ravel(one) for one in steps]), offsets, shapes

    features = tf.nest.map_structure(join, *map(list, batches))
    return features, np.int64(first_step), np.array(rates, "float32")


def signature(specs: Specs) -> list[Any]:
    def join(spec: tf.TensorSpec) -> tuple[tf.TensorSpec, ...]:
        offsets = tf.TensorSpec([None], tf.int64)
        shapes = tf.TensorSpec([None, spec.shape.rank], tf.int64)
        return tf.TensorSpec([None], spec.dtype), offsets, shapes

    return [tf.nest.map_structure(join, specs), tf.TensorSpec([], tf.int64), tf.TensorSpec([None])]


def run(
    step: Callable[[list[Features], Tensor, Tensor], Tensor],
    specs: Specs,
    features: Any,
    first_step: Tensor,
    rates: Tensor,
) -> Tensor:
    """Returns the steps' reports, stacked."""

    def take_step(number: Tensor) -> Tensor:
        def cut(spec: tf.TensorSpec, values: Tensor, offsets: Tensor, shapes: Tensor) -> Tensor:
            shape = spec.shape if spec.shape.is_fully_defined() else shapes[number]
            piece = values[offsets[number] : offsets[number + 1]]
            return tf.ensure_shape(tf.reshape(piece, shape), spec.shape)

        batches = [
            {name: cut(spec, *batch[name]) for name, spec in batch_spec.items()}
            for batch_spec, batch in zip(specs, features, strict=True)
        ]
        return step(batches, first_step + number, rates[number])

    numbers = tf.range(tf.size(rates, tf.int64))
    return tf.map_fn(take_step, numbers, fn_output_signature=tf.float32, parallel_iterations=1)
