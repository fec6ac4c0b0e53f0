"""The ordinary metrics, from batches that `TPUEstimator.evaluate` measures."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from t2t.checkpoints.experiment import Experiment
from t2t.compat.estimator.decoder import EstimatorDecoder
from t2t.compat.estimator.feed import Feed
from t2t.compat.estimator.program import Program
from t2t.compat.estimator.target import Target
from t2t.models.model import Model
from t2t.pipeline.blocks import Batch
from t2t.tensors import Features, Tensor
from t2t.training.evaluation import Evaluator

_STEPS_PER_CALL = 1000  # A call's batches are all in memory.


class EstimatorEvaluator(Evaluator):
    """In each step of an evaluation, every replica reads one batch."""

    def __init__(
        self, run: Experiment, model: Model, split_name: str, decode_overrides: str, target: Target
    ) -> None:
        self._target = target
        super().__init__(
            run, model, split_name, decode_overrides, lambda: EstimatorDecoder(run, model, target),
            fixed_shapes=True, batches_per_step=target.replicas,
        )  # fmt: skip

    def measure(self, batches: Iterator[Batch]) -> Iterator[tuple[Any, ...]]:
        replicas = self._target.replicas
        while group := list(itertools.islice(batches, _STEPS_PER_CALL * replicas)):
            filler = tf.nest.map_structure(np.zeros_like, group[0])
            found = self._run_estimator([*group, *[filler] * (-len(group) % replicas)])
            for number, batch in enumerate(group):
                own, rows = {name: one[number] for name, one in found.items()}, batch["is_example"]
                sums = {name: own[f"sum/{name}"] for name in self.names if f"sum/{name}" in own}
                yield sums, own["predictions"][rows], own["weights"][rows], batch["targets"][rows]

    def _run_estimator(self, batches: list[Batch]) -> dict[str, np.ndarray]:
        """Returns the outputs of all batches, stacked."""

        def keep_all(**outputs: Tensor) -> dict[str, tuple[Tensor, tf.Operation]]:
            types = [one.dtype for one in outputs.values()]
            shapes = [one.shape[1:] for one in outputs.values()]
            kept = tf.queue.FIFOQueue(-1, types, shapes, list(outputs))
            update = kept.enqueue_many(outputs)
            return {name: (one, update) for name, one in kept.dequeue_many(len(batches)).items()}

        def model_fn(features: Features, mode: str, params: Mapping[str, Any]) -> Any:
            outputs = program(features)
            return tf.compat.v1.estimator.tpu.TPUEstimatorSpec(
                mode,
                # Estimator wants a loss. Its mean over batches is not used.
                loss=outputs["sum/loss"][0],
                eval_metrics=(keep_all, {name: one[None] for name, one in outputs.items()}),
                scaffold_fn=program.scaffold,
            )

        program = Program(
            self._flat_outputs, batches[0], (one.value for one in self.model.variables)
        )
        feed = Feed(batches[0])
        with self._target.estimator(model_fn, len(batches[0]["targets"])) as estimator:
            steps = len(batches) // self._target.replicas
            found = estimator.evaluate(feed.input_fn, steps, [_FeedHook(feed, batches)])
        return {name: one for name, one in found.items() if name not in ("loss", "global_step")}

    def _flat_outputs(self, batch: Features) -> Features:
        sums, predictions, weights = self.measure_batch(batch)
        outputs = {f"sum/{name}": pair for name, pair in sums.items()}
        return outputs | {"predictions": predictions, "weights": weights}


class _FeedHook(tf.compat.v1.train.SessionRunHook):
    def __init__(self, feed: Feed, batches: list[Batch]) -> None:
        self._feed, self._batches = feed, batches

    def after_create_session(self, session: tf.compat.v1.Session, coord: Any) -> None:
        self._feed.put(session, self._batches)
