"""A function of eager variables, run inside an Estimator's graph."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from t2t.errors import UserError
from t2t.tensors import Features, Tensor

_BYTES_PER_CALL = 2**29  # A message to a remote session holds under 2 GB.

_Pair = tuple[tf.Variable, tf.Variable]  # An eager variable, and its copy in the graph.


class Program:
    """Is traced outside the Estimator, and called in its graph on copies of the variables.

    Building the model in `model_fn` would give it TensorFlow 1's rules, by which `ids == 0` is
    simply False. It would also need names to find its variables again, and Keras numbers unnamed
    layers, optimizers and seed generators across the process. Copies are paired by identity.
    """

    def __init__(
        self,
        function: Callable[[Features], Features],
        example: Mapping[str, np.ndarray],
        variables: Iterable[tf.Variable],
    ) -> None:
        self._names = sorted(example)
        specs = [tf.TensorSpec(example[name].shape, example[name].dtype) for name in self._names]
        self._traced = tf.function(
            lambda *values: function(dict(zip(self._names, values, strict=True))), autograph=False
        ).get_concrete_function(*specs)
        self._by_handle = {id(one.handle): one for one in (*variables, *self._traced.variables)}
        self._pairs: list[_Pair] = []
        for captured in self._traced.captured_inputs:
            if captured.dtype == tf.resource and id(captured) not in self._by_handle:
                raise UserError(
                    "--use_tpu_estimator cannot run a model that holds a look-up table, or any "
                    "other resource that is not a variable."
                )

    def __call__(self, features: Features) -> Features:
        """For `model_fn`. The methods below then concern that graph."""
        traced, self._pairs = self._traced, []
        with tf.init_scope():  # A TPU runs `model_fn` in a loop.
            captured = [self._in_graph(one) for one in traced.captured_inputs]
        outputs = tf.raw_ops.StatefulPartitionedCall(
            args=[*(features[name] for name in self._names), *captured],
            Tout=[one.dtype for one in traced.outputs],
            f=traced,
        )
        for output, known in zip(outputs, traced.outputs, strict=True):
            output.set_shape(known.shape)
        return tf.nest.pack_sequence_as(traced.structured_outputs, list(outputs))

    def scaffold(self) -> tf.compat.v1.train.Scaffold:
        """Starts each copy with its variable's value."""

        def load(_scaffold: Any, session: tf.compat.v1.Session) -> None:
            for pairs in self._parts():
                with tf.__internal__.eager_context.eager_mode():
                    values = {copy.initializer.inputs[1]: own.numpy() for own, copy in pairs}
                session.run([copy.initializer for _, copy in pairs], values)

        step = tf.compat.v1.train.get_global_step()
        saver = tf.compat.v1.train.Saver([step])  # Estimator insists on one. It is never used.
        return tf.compat.v1.train.Scaffold(step.initializer, init_fn=load, saver=saver)

    def read_back(self, session: tf.compat.v1.Session) -> None:
        for pairs in self._parts():
            values = session.run([copy for _, copy in pairs])
            for (own, _), value in zip(pairs, values, strict=True):
                own.assign(value)

    def _in_graph(self, captured: Tensor) -> Tensor:
        if captured.dtype != tf.resource:
            return tf.constant(captured.numpy())
        own = self._by_handle[id(captured)]
        copy = tf.Variable(tf.compat.v1.placeholder(own.dtype, own.shape), trainable=False)
        self._pairs.append((own, copy))
        return copy.handle

    def _parts(self) -> Iterator[list[_Pair]]:
        pairs: list[_Pair] = []
        size = 0
        for own, copy in self._pairs:
            pairs.append((own, copy))
            size += own.shape.num_elements() * own.dtype.size
            if size >= _BYTES_PER_CALL:
                yield pairs
                pairs, size = [], 0
        if pairs:
            yield pairs
