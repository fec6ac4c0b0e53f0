"""What the commands call under `--use_tpu_estimator`."""

import logging
from collections.abc import Sequence
from typing import Any

from t2t.checkpoints.experiment import Experiment
from t2t.checkpoints.restore import restored_model
from t2t.compat.estimator.decoder import EstimatorDecoder
from t2t.compat.estimator.evaluator import EstimatorEvaluator
from t2t.compat.estimator.target import Target
from t2t.compat.estimator.train_step import EstimatorStep
from t2t.errors import UserError
from t2t.loading import Member
from t2t.models.model import Model
from t2t.training.devices import Devices
from t2t.training.executor import Executor
from t2t.training.options import TrainingOptions
from t2t.training.tensorflow.devices import TensorFlowDevices
from t2t.training.tensorflow.strategies import TPU_SETTINGS
from t2t.training.training_state import LOCAL_SGD_STEPS

logger = logging.getLogger(__name__)


class EstimatorExecutor(Executor):
    needs_fixed_shapes = True

    def __init__(self, target: Target, xla_compile: bool | None = None) -> None:
        self._target, self._decodes_with_xla = target, bool(xla_compile)

    def devices(self, run: Experiment, options: TrainingOptions) -> Devices:
        """To the training loop, all cores are one device that takes one batch per core."""
        target = self._target
        if options.run_eagerly:
            raise UserError(
                "--run_eagerly does not go with --use_tpu_estimator, which runs graphs."
            )
        if target.use_tpu and options.profile:
            raise UserError("--profile does not reach a TPU under --use_tpu_estimator.")
        if target.replicas > 1 and run.hparams.get(LOCAL_SGD_STEPS):
            raise UserError(
                f"{LOCAL_SGD_STEPS} does not go with --use_tpu_estimator, whose cores share one "
                "copy of the weights."
            )
        batches = target.replicas if target.use_tpu else max(options.devices.worker_gpu, 1)
        settings = TPU_SETTINGS if target.use_tpu else {}
        return TensorFlowDevices(
            description=target.description, batches_per_replica=batches, **settings
        )

    def train_step(self, *args: Any, **kwargs: Any) -> EstimatorStep:
        return EstimatorStep(self._target, *args, **kwargs)

    def evaluator(
        self, run: Experiment, model: Model, split: str, decode_overrides: str
    ) -> EstimatorEvaluator:
        return EstimatorEvaluator(run, model, split, decode_overrides, self._target)

    def decoder(self, run: Experiment, model: Model) -> EstimatorDecoder:
        return EstimatorDecoder(run, model, self._target)

    def load(self, members: Sequence[Member]) -> EstimatorDecoder:
        run, chosen = members[0]
        if len(members) > 1:
            raise UserError("--ensemble does not go with --use_tpu_estimator.")
        logger.info("Loading %s, to decode on %s.", chosen.path, self._target.description)
        model = restored_model(run, chosen)
        return EstimatorDecoder(run, model, self._target, chosen.step, self._decodes_with_xla)
