"""What the commands call under `--use_tpu_estimator`."""

import logging
from collections.abc import Sequence

from t2t.checkpoints.experiment import Experiment
from t2t.checkpoints.restore import restored_model
from t2t.compat.estimator.decoder import EstimatorDecoder
from t2t.compat.estimator.evaluator import EstimatorEvaluator
from t2t.compat.estimator.target import Target
from t2t.compat.estimator.trainer import EstimatorTrainer
from t2t.errors import UserError
from t2t.inference.loading import Member
from t2t.models.model import Model
from t2t.training.backend import Backend
from t2t.training.options import TrainingOptions

logger = logging.getLogger(__name__)


class EstimatorBackend(Backend):
    def __init__(self, target: Target, xla_compile: bool | None = None) -> None:
        self._target, self._decodes_with_xla = target, bool(xla_compile)

    def trainer(
        self, run: Experiment, options: TrainingOptions, evaluates: bool, decode_overrides: str
    ) -> EstimatorTrainer:
        return EstimatorTrainer(
            run, options, self._target, evaluates=evaluates, decode_overrides=decode_overrides
        )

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
