"""The replicas of a tf.distribute strategy."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from t2t.tensors import Spec, Tensor
from t2t.training.devices import Devices, Launch
from t2t.training.tensorflow.launcher import Launcher


@dataclasses.dataclass
class TensorFlowDevices(Devices):
    strategy: tf.distribute.Strategy = dataclasses.field(default_factory=tf.distribute.get_strategy)
    coordinator: Any = None  # What hands steps to asynchronous workers.

    def __post_init__(self) -> None:
        self.replicas = self.strategy.num_replicas_in_sync

    def scope(self) -> contextlib.AbstractContextManager[Any]:
        return self.strategy.scope()

    def launcher(
        self,
        step_fn: Callable[..., Tensor],
        variables: Sequence[Any],
        batch_spec: Mapping[str, Spec],
        eagerly: bool,
    ) -> Launch:
        offset = self.worker[0] * self.local_batches
        own_step = functools.partial(step_fn, offset=offset)
        return Launcher(own_step, [batch_spec] * self.local_batches, eagerly, self.coordinator)

    def with_xla(self, function: Callable[..., Any], xla: bool) -> Callable[..., Any]:
        return tf.function(function, autograph=False, jit_compile=xla)

    def all_gather(self, numbers: Any) -> np.ndarray:
        own = np.asarray(numbers, "float64")
        if self.worker[1] == 1:
            return own[None]
        gathered = self._gather(own.ravel()).numpy()[:: self.local_replicas]
        return gathered.reshape(-1, *own.shape)

    def replica_values(self, variable: tf.Variable) -> np.ndarray:
        own = [one.numpy() for one in self.strategy.experimental_local_results(variable)]
        return self.all_gather(own).reshape(self.replicas, *own[0].shape).astype(own[0].dtype)

    def assign_replica_values(self, variable: tf.Variable, values: np.ndarray) -> None:
        copies = self.strategy.experimental_local_results(variable)
        for index, copy in enumerate(copies, self.worker[0] * self.local_replicas):
            copy.assign(values[index])

    def distribute(self, items: list[Any]) -> Any:
        if self.replicas == 1:
            return items
        size = len(items) // self.local_replicas

        def own_items(context: tf.distribute.experimental.ValueContext) -> list[Any]:
            return items[context.replica_id_in_sync_group % self.local_replicas * size :][:size]

        return self.strategy.experimental_distribute_values_from_function(own_items)

    def run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        # Given a tf.function, a strategy would compile all replicas as one. The lambda hides it.
        return self.strategy.run(lambda *own: function(*own), arguments)

    def first(self, value: Any) -> Any:
        return self.strategy.experimental_local_results(value)[0]

    def total(self, value: Any) -> Tensor:
        return self.strategy.reduce("SUM", value, axis=None)

    def all_reduce(self, values: Any) -> Any:
        all_reduce = tf.distribute.get_replica_context().all_reduce
        if self.worker[1] == 1:
            return all_reduce("SUM", values)
        # Between machines, each tensor would be an exchange of its own.
        parts = tf.nest.flatten(values)
        total = all_reduce("SUM", tf.concat([tf.reshape(one, [-1]) for one in parts], 0))
        sums = tf.split(total, [one.shape.num_elements() for one in parts])
        sums = [tf.reshape(flat, one.shape) for flat, one in zip(sums, parts, strict=True)]
        return tf.nest.pack_sequence_as(values, sums)

    @functools.cached_property
    def _gather(self) -> Callable[[Tensor], Tensor]:
        def gather(vector: Tensor) -> Tensor:
            copies = self.strategy.run(tf.identity, (vector[None],))
            return self.strategy.gather(copies, axis=0)

        return tf.function(gather, [tf.TensorSpec([None], tf.float64)], autograph=False)
