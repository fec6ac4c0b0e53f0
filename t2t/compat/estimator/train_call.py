"""One call of `TPUEstimator.train`, which takes steps when it is asked for them."""

import concurrent.futures
import contextlib
import queue
import threading
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow_estimator.python.estimator.tpu import tpu_estimator

from t2t.compat.estimator.feed import Feed
from t2t.compat.estimator.program import Program
from t2t.compat.estimator.target import Target
from t2t.errors import T2TError
from t2t.pipeline.blocks import Batch
from t2t.tensors import Features, Tensor

_NO_END = 2**31 - 1

# On a TPU, this hook lets Ctrl-C kill the process unsaved, and it fails outside the main thread.
tpu_estimator.InstallSignalHandlerHook = tf.compat.v1.train.SessionRunHook


class TrainCall(tf.compat.v1.train.SessionRunHook):
    """Estimator insists on owning the loop, so it gets a thread, which this hook pauses.

    That leaves checkpoints, signals and stopping to the ordinary trainer. The program returns a
    `loss` and a `report`.
    """

    def __init__(self, target: Target, program: Program, example: Batch) -> None:
        self._target, self._program, self._feed = target, program, Feed(example)
        self._continues: queue.SimpleQueue[bool] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._train, daemon=True)
        self._session: Any = None

    def run_loop(self, steps: Sequence[Sequence[Batch]]) -> np.ndarray:
        """Runs one loop, on each replica's input for each step. Returns the steps' reports."""
        self._steps = steps
        self._result: concurrent.futures.Future[np.ndarray] = concurrent.futures.Future()
        if self._thread.ident is None:
            self._thread.start()
        else:
            self._continues.put(True)
        return self._result.result()

    def read_back(self) -> None:
        with self._target.explaining_errors():
            self._program.read_back(self._session)

    def close(self) -> None:
        self._continues.put(False)
        if self._result.done():  # Else a second Ctrl-C came in the middle of a loop.
            self._thread.join()

    def after_create_session(self, session: tf.compat.v1.Session, coord: Any) -> None:
        if self._session is not None:  # Estimator would continue from weights that are out of date.
            raise T2TError(
                "The connection to the TPU was lost. The same command resumes from the last "
                "checkpoint."
            )
        self._session = session

    def before_run(self, run_context: Any) -> None:
        self._feed.put(self._session, [batch for step in self._steps for batch in step])
        # The length of the loop on a TPU. TPUEstimator's own hooks read it after this one.
        for variable in self._session.graph.get_collection("tpu_estimator_iterations_per_loop"):
            variable.load(len(self._steps), self._session)

    def after_run(self, run_context: Any, run_values: Any) -> None:
        self._result.set_result(self._session.run(self._reports, {self._count: len(self._steps)}))
        if not self._continues.get():
            run_context.request_stop()

    def _train(self) -> None:
        try:
            with (
                self._target.estimator(self._model_fn) as estimator,
                # The trainer has seen that loss in a report, and says more about it.
                contextlib.suppress(tf.compat.v1.train.NanLossDuringTrainingError),
            ):
                estimator.train(self._feed.input_fn, hooks=[self], max_steps=_NO_END)
            raise T2TError("TPUEstimator ended before training did.")
        except Exception as error:
            if not self._result.done():
                self._result.set_exception(error)

    def _model_fn(self, features: Features, mode: str, params: Mapping[str, Any]) -> Any:
        outputs = self._program(features)
        with tf.control_dependencies([outputs["report"]]):
            train_op = tf.compat.v1.train.get_global_step().assign_add(1, read_value=False)
        return tf.compat.v1.estimator.tpu.TPUEstimatorSpec(
            mode,
            loss=outputs["loss"],
            train_op=train_op,
            host_call=(self._collect, [outputs["report"][None]]),
            scaffold_fn=self._program.scaffold,
        )

    def _collect(self, reports: Tensor) -> tf.Operation:
        """Runs on the host after each step. All replicas report the same."""
        collected = tf.queue.FIFOQueue(-1, [reports.dtype], [reports.shape[1:]])
        self._count = tf.compat.v1.placeholder(tf.int32, [])
        self._reports = collected.dequeue_many(self._count)
        return collected.enqueue([reports[0]])
