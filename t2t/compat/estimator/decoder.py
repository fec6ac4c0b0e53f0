"""The ordinary searches, in fixed shapes, through `TPUEstimator.predict`."""

import logging
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from t2t.checkpoints.experiment import Experiment
from t2t.compat.estimator.program import Program
from t2t.compat.estimator.target import Target
from t2t.hparams import HParams
from t2t.inference.engine import Search
from t2t.inference.hypotheses import Hypothesis
from t2t.inference.keras_engine import KerasEngine
from t2t.inference.loaded_model import LoadedModel
from t2t.inference.search_graph import search_batch
from t2t.models.model import Model
from t2t.search.loop import Hypotheses
from t2t.tensors import Features

logger = logging.getLogger(__name__)

_ROWS_PER_REPLICA = 32


class EstimatorDecoder(LoadedModel):
    """`batch_size` among the decode hparams is what one replica reads at a time."""

    def __init__(
        self, run: Experiment, model: Model, target: Target, step: int = 0, use_xla: bool = False
    ) -> None:
        if target.hosts > 1:
            logger.info("TPUEstimator does not predict on a pod, so this machine decodes.")
            target = Target()
        self._predictor = _Predictor(model, target, use_xla and not target.use_tpu)
        super().__init__(run, self._predictor, step)

    def decode_ids(
        self, sources: Sequence[list[int]], options: HParams, *more: Any, **named: Any
    ) -> list[list[Hypothesis]]:
        self._predictor.rows = options.batch_size or _ROWS_PER_REPLICA
        return super().decode_ids(sources, options.replace(batch_size=0), *more, **named)


class _Predictor(KerasEngine):
    """Scores and attention stay with the ordinary engine, as they did in Tensor2Tensor."""

    def __init__(self, model: Model, target: Target, use_xla: bool) -> None:
        super().__init__([model])
        # Each call of `predict` builds its graph anew, so it gets many batches of similar lengths.
        self.rows_per_batch = 8192
        self.workers, self.rows = 1, _ROWS_PER_REPLICA
        self._target, self._compiles = target, use_xla

    def run(self, kind: Hashable, function: Callable[..., Any], *arguments: Features) -> Any:
        if kind == "classify":
            return self._predict(lambda batch: {"classes": function(batch)}, *arguments)["classes"]
        return super().run(kind, function, *arguments)

    def run_search(
        self, search: Search, features: Features, numbers: Features, max_steps: int | None
    ) -> Hypotheses:
        steps = int(numbers["limits"].max())

        def compute(batch: Features) -> Features:
            own = {
                name: tf.convert_to_tensor(batch.get(name, value))
                for name, value in numbers.items()
            }
            inputs = {name: batch[name] for name in features}
            return search_batch(self.models, search, inputs, own, steps)._asdict()

        by_row = {name: value for name, value in numbers.items() if np.ndim(value)}
        return Hypotheses(**self._predict(compute, features | by_row))

    def _predict(self, function: Callable[[Features], Features], inputs: Features) -> Features:
        """Runs `function` on batches of the inputs' rows."""
        count, replicas = len(next(iter(inputs.values()))), self._target.replicas
        rows = min(self.rows, -(-count // replicas))
        # The last row fills the last step. TPUEstimator would fill it with empty inputs.
        order = np.minimum(np.arange(count + -count % (rows * replicas)), count - 1)
        filled = {name: value[order] for name, value in inputs.items()}
        program = Program(
            tf.function(function, autograph=False, jit_compile=True)
            if self._compiles
            else function,
            {name: value[:rows] for name, value in filled.items()},
            (one.value for one in self.models[0].variables),
        )

        def input_fn(params: Mapping[str, Any]) -> tf.data.Dataset:
            return tf.data.Dataset.from_tensor_slices(filled).batch(rows, drop_remainder=True)

        def model_fn(features: Features, mode: str, params: Mapping[str, Any]) -> Any:
            return tf.compat.v1.estimator.tpu.TPUEstimatorSpec(
                mode, predictions=program(features), scaffold_fn=program.scaffold
            )

        with self._target.estimator(model_fn, rows) as estimator:
            steps = list(estimator.predict(input_fn, yield_single_examples=False))
        return {name: np.concatenate([step[name] for step in steps])[:count] for name in steps[0]}
