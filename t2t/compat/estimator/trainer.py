"""The ordinary training loop, with its steps and evaluations taken by TPUEstimator."""

from collections.abc import Callable

from t2t.checkpoints.experiment import Experiment
from t2t.compat.estimator.evaluator import EstimatorEvaluator
from t2t.compat.estimator.target import Target
from t2t.compat.estimator.train_step import EstimatorStep
from t2t.errors import UserError
from t2t.pipeline.batches import Shapes, TrainingBatches
from t2t.pipeline.examples import Split
from t2t.training.devices import Devices
from t2t.training.evaluation import Evaluator
from t2t.training.optimizers import Optimizer
from t2t.training.options import TrainingOptions
from t2t.training.trainer import Trainer
from t2t.training.training_state import LOCAL_SGD_STEPS


class EstimatorTrainer(Trainer):
    _train_step: EstimatorStep

    def __init__(
        self,
        run: Experiment,
        options: TrainingOptions,
        target: Target,
        *,
        evaluates: bool,
        decode_overrides: str,
    ) -> None:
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
        self._target = target
        super().__init__(run, options, evaluates=evaluates, decode_overrides=decode_overrides)

    def train(
        self, flags_text: str = "", after_evaluation: Callable[[], None] | None = None
    ) -> None:
        try:
            super().train(flags_text, after_evaluation)
        finally:
            self._train_step.close()

    def _choose_devices(self) -> Devices:
        """To the loop, all cores are one device that takes a batch for each."""
        target = self._target
        batches = target.replicas if target.use_tpu else max(self._options.devices.worker_gpu, 1)
        return Devices(
            description=target.description, batches_per_replica=batches, is_tpu=target.use_tpu
        )

    def _make_batches(self, split: Split) -> TrainingBatches:
        may_pack = self._options.pack_examples and self.model.packs_exactly
        return TrainingBatches(split, self._seed, may_pack=may_pack, shapes=Shapes.ONE)

    def _make_train_step(self, optimizer: Optimizer) -> EstimatorStep:
        target = self._target
        return EstimatorStep(
            self.model,
            optimizer,
            self._batches.spec,
            target,
            batches_per_replica=self._devices.local_batches // target.replicas,
            seed=self._seed,
            use_xla=self._use_xla and not target.use_tpu,  # A TPU compiles the whole loop.
        )

    def _make_evaluator(self, decode_overrides: str) -> Evaluator:
        run, split = self._experiment, self._options.eval_split
        return EstimatorEvaluator(run, self.evaluated_model, split, decode_overrides, self._target)

    def _save(self, *, is_last: bool) -> None:
        self._train_step.read_back()
        super()._save(is_last=is_last)

    def _evaluate(self) -> None:
        if self._evaluator and self._target.use_tpu:  # It runs one program at a time.
            self._train_step.close()
        super()._evaluate()
