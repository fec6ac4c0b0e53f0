"""Hands batches from this process to an Estimator's input."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from t2t.pipeline.blocks import Batch


class Feed:
    """A queue on each host of the TPU, which `put` fills through the session.

    A remote host can neither run Python nor read this machine's files. With a queue it needs
    neither, and the batches are exactly those that an ordinary run would take.
    """

    def __init__(self, example: Mapping[str, np.ndarray]) -> None:
        self._example = example
        self._queues: list[tuple[dict[str, tf.Tensor], tf.Operation]] = []
        self._replicas_per_host = 1

    def input_fn(self, params: Mapping[str, Any]) -> tf.data.Dataset:
        """TPUEstimator calls it once for each host, in order, under that host's device."""
        if context := params.get("context"):
            self._replicas_per_host = context.num_of_replicas_per_host
        names = list(self._example)
        types = [tf.as_dtype(self._example[name].dtype) for name in names]
        shapes = [self._example[name].shape for name in names]
        queue = tf.queue.FIFOQueue(-1, types, shapes, names)
        stacks = {
            name: tf.compat.v1.placeholder(dtype, [None, *shape])
            for name, dtype, shape in zip(names, types, shapes, strict=True)
        }
        self._queues.append((stacks, queue.enqueue_many(stacks)))
        # Reading ahead would leave a thread waiting at the empty queue when the session ends.
        options = tf.data.Options()
        options.autotune.enabled = False
        options.experimental_optimization.apply_default_optimizations = False
        options.experimental_optimization.inject_prefetch = False
        endless = tf.data.Dataset.from_tensors(0).repeat()
        return endless.map(lambda _: queue.dequeue()).with_options(options)

    def put(self, session: tf.compat.v1.Session, batches: Sequence[Batch]) -> None:
        """Deals the batches to the replicas in turn. Each replica must get equally many."""
        hosts = np.arange(len(batches)) // self._replicas_per_host % len(self._queues)
        for host, (stacks, enqueue) in enumerate(self._queues):
            own = [batch for batch, owner in zip(batches, hosts, strict=True) if owner == host]
            values = {stack: np.stack([one[name] for one in own]) for name, stack in stacks.items()}
            session.run(enqueue, values)
