"""The replicas of a training, and what passes between them."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from t2t.tensors import Tensor


@dataclasses.dataclass
class Devices:
    """The default is one device. `strategies.choose_devices` makes all others."""

    strategy: tf.distribute.Strategy = dataclasses.field(default_factory=tf.distribute.get_strategy)
    description: str = "one device"
    batches_per_replica: int = 1  # More than 1 if fewer GPUs are present than were asked for.
    worker: tuple[int, int] = (0, 1)  # This process's index, and how many run the training loop.
    is_tpu: bool = False
    # For asynchronous training: what hands steps to the workers, and how many workers there are.
    coordinator: Any = None
    asynchronous_workers: int = 1

    @property
    def is_chief(self) -> bool:
        return self.worker[0] == 0

    @property
    def replicas(self) -> int:
        return self.strategy.num_replicas_in_sync

    @property
    def local_replicas(self) -> int:
        return self.replicas // self.worker[1]

    @property
    def batches_per_step(self) -> int:
        return self.replicas * self.batches_per_replica

    @property
    def local_batches(self) -> int:
        """How many of a step's batches this process supplies."""
        return self.local_replicas * self.batches_per_replica

    def distribute(self, items: list[Any]) -> Any:
        """Gives each of this process's replicas an equal slice of the items."""
        if self.replicas == 1:
            return items
        size = len(items) // self.local_replicas

        def own_items(context: tf.distribute.experimental.ValueContext) -> list[Any]:
            return items[context.replica_id_in_sync_group % self.local_replicas * size :][:size]

        return self.strategy.experimental_distribute_values_from_function(own_items)

    def all_reduce(self, values: Any) -> Any:
        """On a replica, returns the sums over all replicas of a nest of float32 tensors."""
        all_reduce = tf.distribute.get_replica_context().all_reduce
        if self.worker[1] == 1:
            return all_reduce("SUM", values)
        # Between machines, each tensor would be an exchange of its own.
        parts = tf.nest.flatten(values)
        total = all_reduce("SUM", tf.concat([tf.reshape(one, [-1]) for one in parts], 0))
        sums = tf.split(total, [one.shape.num_elements() for one in parts])
        sums = [tf.reshape(flat, one.shape) for flat, one in zip(sums, parts, strict=True)]
        return tf.nest.pack_sequence_as(values, sums)

    def all_gather(self, numbers: Any) -> np.ndarray:
        """Returns each worker's numbers, stacked, once all workers have called this."""
        own = np.asarray(numbers, "float64")
        if self.worker[1] == 1:
            return own[None]
        gathered = self._gather(own.ravel()).numpy()[:: self.local_replicas]
        return gathered.reshape(-1, *own.shape)

    def first(self, value: Any) -> Any:
        """Returns the part of a value that belongs to this process's first replica."""
        return self.strategy.experimental_local_results(value)[0]

    def replica_values(self, variable: tf.Variable) -> np.ndarray:
        """Returns each replica's value of a variable, stacked. All workers must call this."""
        own = [one.numpy() for one in self.strategy.experimental_local_results(variable)]
        return self.all_gather(own).reshape(self.replicas, *own[0].shape).astype(own[0].dtype)

    def assign_replica_values(self, variable: tf.Variable, values: np.ndarray) -> None:
        copies = self.strategy.experimental_local_results(variable)
        for index, copy in enumerate(copies, self.worker[0] * self.local_replicas):
            copy.assign(values[index])

    @functools.cached_property
    def _gather(self) -> Callable[[Tensor], Tensor]:
        def gather(vector: Tensor) -> Tensor:
            copies = self.strategy.run(tf.identity, (vector[None],))
            return self.strategy.gather(copies, axis=0)

        return tf.function(gather, [tf.TensorSpec([None], tf.float64)], autograph=False)
