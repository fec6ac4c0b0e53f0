"""The ordinary training step, taken inside TPUEstimator."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from t2t.checkpoints.checkpoint import Snapshot
from t2t.compat.estimator.program import Program
from t2t.compat.estimator.target import Target
from t2t.compat.estimator.train_call import TrainCall
from t2t.pipeline.blocks import Batch
from t2t.tensors import Features, Tensor
from t2t.training.train_step import NumberedBatch, Report, TrainStep

_BATCHES = "batches/"  # The prefix of the features that a core reads from its stacked batches.


class EstimatorStep(TrainStep):
    """The session trains copies of the variables, which `snapshot` reads back.

    TPUEstimator keeps one copy of each variable, so its cores must never differ. They sum their
    gradients at each step, also when these are only accumulated.
    """

    def __init__(self, target: Target, *args: Any, use_xla: bool = True, **kwargs: Any) -> None:
        # A TPU compiles the whole loop.
        super().__init__(*args, use_xla=use_xla and not target.use_tpu, **kwargs)
        self._target = target
        self._batches_per_core = self.devices.batches_per_step // target.replicas
        self._program: Program | None = None
        self._call: TrainCall | None = None

    def start_steps(
        self, batches: Iterable[Sequence[Batch]], first_step: int, rates: Sequence[float]
    ) -> Callable[[], list[Report]]:
        steps = [
            self.core_inputs(step_batches, first_step + number, rate)
            for number, (step_batches, rate) in enumerate(zip(batches, rates, strict=True))
        ]
        if self._program is None:
            self._program = Program(self.core_fn, steps[0][0], self.state.variables)
        self._call = self._call or TrainCall(self._target, self._program, steps[0][0])
        # Only a TPU has a loop on the device. Elsewhere, a run of the session is one step.
        loops = [steps] if self._target.use_tpu else [[step] for step in steps]
        reports = [report for loop in loops for report in self._call.run_loop(loop)]
        if self.model.hparams.summarize_vars:
            self._call.read_back()
        return lambda: self.parse_reports(reports)

    def snapshot(self, step: int) -> Snapshot:
        if self._call:
            self._call.read_back()
        return super().snapshot(step)

    def release_devices(self, *, is_last: bool) -> None:
        """A TPU runs one program at a time. A later step starts from the last `snapshot`."""
        if self._call and (is_last or self._target.use_tpu):
            call, self._call = self._call, None
            call.close()

    def core_inputs(self, batches: Sequence[Batch], step: int, learning_rate: float) -> list[Batch]:
        """Returns what each core reads for a step."""
        inputs = []
        for offset in range(0, len(batches), self._batches_per_core):
            own = batches[offset:][: self._batches_per_core]
            stacks = {_BATCHES + name: np.stack([one[name] for one in own]) for name in own[0]}
            numbers = {"step": np.array([step], "int32"), "offset": np.array([offset], "int32")}
            inputs.append(stacks | numbers | {"rate": np.array([learning_rate], "float32")})
        return inputs

    def core_fn(self, inputs: Features) -> Features:
        names = [name.removeprefix(_BATCHES) for name in inputs if name.startswith(_BATCHES)]
        batches = [
            {name: inputs[_BATCHES + name][number] for name in names}
            for number in range(self._batches_per_core)
        ]
        step, offset = (tf.cast(inputs[name][0], tf.int64) for name in ("step", "offset"))
        report = self.step_fn(batches, step, inputs["rate"][0], offset=offset)
        return {"loss": report[0] / tf.maximum(report[1], 1.0), "report": report}

    def sum_gradients(self, batches: list[NumberedBatch]) -> tuple[Features, Tensor]:
        sums, cores = super().sum_gradients(batches), list(range(self._target.replicas))
        if len(cores) == 1:
            return sums
        return tf.nest.map_structure(
            lambda value: tf.compat.v1.tpu.cross_replica_sum(value, [cores]), sums
        )
