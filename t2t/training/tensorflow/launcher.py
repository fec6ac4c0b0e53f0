"""Runs the training step as a graph that is traced once, for one step or for a loop of them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from t2t.backend.tensorflow import tensor_specs
from t2t.tensors import Features, Spec, Tensor


class Launcher:
    """A `devices.Launch`. `specs` has an entry for each of this process's batches of a step."""

    def __init__(
        self,
        step_fn: Callable[..., Tensor],
        specs: Sequence[Mapping[str, Spec]],
        eagerly: bool,
        coordinator: Any = None,
    ) -> None:
        self._step_fn, self._eagerly, self._coordinator = step_fn, eagerly, coordinator
        self._specs = tensor_specs(list(map(dict, specs)))

        def graph(function: Callable[..., Any], *signature: Any) -> Any:
            return function if eagerly else tf.function(function, signature, autograph=False)

        step_spec = tf.TensorSpec([], tf.int64)
        self._one_step = graph(  # A traced graph would not fill in the defaults of `step_fn`.
            lambda batches, step, learning_rate: step_fn(batches, step, learning_rate),
            *(self._specs, step_spec, tf.TensorSpec([])),
        )
        self._one_step_traced: Any = None
        ragged_specs = tf.nest.map_structure(_ragged_spec, self._specs)
        self._many_steps = graph(self._loop_fn, ragged_specs, step_spec, tf.TensorSpec([None]))

    def __call__(
        self, batches: Iterable[Sequence[Features]], first_step: int, rates: Sequence[float]
    ) -> Callable[[], Sequence[np.ndarray]]:
        steps = [
            (list(step_batches), np.int64(first_step + number), np.float32(rate))
            for number, (step_batches, rate) in enumerate(zip(batches, rates, strict=True))
        ]
        if coordinator := self._coordinator:
            pending = [coordinator.schedule(self._one_step, _as_tensors(one)) for one in steps]
            coordinator.join()
            fetched = coordinator.fetch(pending)
            return lambda: fetched
        if len(steps) > 1:
            ragged = tf.nest.map_structure(_to_ragged, *(step[0] for step in steps))
            arguments = ragged, np.int64(first_step), np.array(rates, "float32")
            return self._many_steps(*_as_tensors(arguments)).numpy
        one_step = self._one_step
        if not (self._eagerly or tf.config.functions_run_eagerly()):
            # Calling the traced graph saves a third of a millisecond, which small models notice.
            self._one_step_traced = self._one_step_traced or one_step.get_concrete_function()
            one_step = self._one_step_traced
        report = one_step(*_as_tensors(steps[0]))
        return lambda: [report.numpy()]

    def _loop_fn(self, ragged: Any, first_step: Tensor, learning_rates: Tensor) -> Tensor:
        """Takes several steps, whose batches may differ in shape. Returns their stacked reports."""

        def take_step(number: Tensor) -> Tensor:
            batches = [
                {name: _from_ragged(batch[name], spec, number) for name, spec in specs.items()}
                for specs, batch in zip(self._specs, ragged, strict=True)
            ]
            return self._step_fn(batches, first_step + number, learning_rates[number])

        numbers = tf.range(tf.size(learning_rates, tf.int64))
        return tf.map_fn(take_step, numbers, fn_output_signature=tf.float32, parallel_iterations=1)


def _to_ragged(*arrays: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Joins arrays of different shapes into their flat values, their offsets and their shapes."""
    offsets = np.cumsum([0, *map(np.size, arrays)], dtype="int64")
    shapes = np.array([np.shape(one) for one in arrays], "int64")
    return np.concatenate([np.ravel(one) for one in arrays]), offsets, shapes


def _ragged_spec(spec: tf.TensorSpec) -> tuple[tf.TensorSpec, ...]:
    shapes = tf.TensorSpec([None, spec.shape.rank], tf.int64)
    return tf.TensorSpec([None], spec.dtype), tf.TensorSpec([None], tf.int64), shapes


def _from_ragged(ragged: Sequence[Tensor], spec: tf.TensorSpec, index: Tensor) -> Tensor:
    values, offsets, shapes = ragged
    shape = spec.shape if spec.shape.is_fully_defined() else shapes[index]
    flat = values[offsets[index] : offsets[index + 1]]
    return tf.ensure_shape(tf.reshape(flat, shape), spec.shape)


def _as_tensors(arguments: Any) -> Any:
    return tf.nest.map_structure(tf.convert_to_tensor, arguments)
