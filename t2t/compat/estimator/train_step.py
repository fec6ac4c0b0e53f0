"""The ordinary training step, taken inside TPUEstimator."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from t2t.compat.estimator.program import Program
from t2t.compat.estimator.target import Target
from t2t.compat.estimator.train_call import TrainCall
from t2t.models.model import Model
from t2t.pipeline.stream import Batch
from t2t.tensors import Features, Tensor
from t2t.training.devices import Devices
from t2t.training.optimizers import Optimizer
from t2t.training.train_step import TrainStep


class EstimatorStep(TrainStep):
    """Its variables are up to date only after `read_back`.

    TPUEstimator keeps one copy of each variable, so replicas must never differ. They add up their
    gradients at each step, also when these are only accumulated.
    """

    def __init__(
        self,
        model: Model,
        optimizer: Optimizer,
        batch_spec: dict[str, tf.TensorSpec],
        target: Target,
        *,
        batches_per_replica: int = 1,
        **options: Any,
    ) -> None:
        devices = Devices(batches_per_replica=batches_per_replica)
        super().__init__(model, optimizer, batch_spec, devices=devices, **options)
        self._target, self._batch_names = target, list(batch_spec)
        self._batches_per_step = target.replicas * batches_per_replica
        self._adds_replicas = target.replicas > 1
        self._program: Program | None = None
        self._call: TrainCall | None = None

    def several(
        self, batches: Sequence[Sequence[Batch]], first_step: int, rates: Sequence[float]
    ) -> list[dict[str, float]]:
        steps = [
            self.dealt(some, first_step + number, rate)
            for number, (some, rate) in enumerate(zip(batches, rates, strict=True))
        ]
        if self._program is None:
            seeds = [one.value for one in self._model.non_trainable_variables]
            self._program = Program(
                self.on_core, steps[0][0], [*self.state.variables.values(), *seeds]
            )
        self._call = self._call or TrainCall(self._target, self._program, steps[0][0])
        # Only a TPU has a loop on the device. Elsewhere, a run of the session is one step.
        loops = [steps] if self._target.use_tpu else [[step] for step in steps]
        rows = [row for loop in loops for row in self._call.take(loop)]
        if self._model.hparams.summarize_vars:
            self.read_back()
        return self.reports(rows)

    def read_back(self) -> None:
        if self._call:
            self._call.read_back()

    def close(self) -> None:
        """Frees the TPU. A later step starts from what was last read back."""
        call, self._call = self._call, None
        if call:
            call.close()

    def dealt(self, batches: Sequence[Batch], step: int, rate: float) -> list[Batch]:
        """Returns what each replica reads for a step."""
        each, dealt = self._devices.batches_per_replica, []
        for replica in range(self._target.replicas):
            own = batches[replica * each :][:each]
            stacks = {f"batches/{name}": np.stack([one[name] for one in own]) for name in own[0]}
            place = {"step": np.array([step], "int32"), "replica": np.array([replica], "int32")}
            dealt.append(stacks | place | {"rate": np.array([rate], "float32")})
        return dealt

    def on_core(self, dealt: Features) -> Features:
        batches = [
            {name: dealt[f"batches/{name}"][number] for name in self._batch_names}
            for number in range(self._devices.batches_per_replica)
        ]
        self._replica = tf.cast(dealt["replica"][0], tf.int64)
        report = self._step(batches, tf.cast(dealt["step"][0], tf.int64), dealt["rate"][0])
        return {"loss": report[0] / tf.maximum(report[1], 1.0), "report": report}

    def _first_batch_number(self, step: Tensor) -> Tensor:
        return (step * self._target.replicas + self._replica) * self._devices.batches_per_replica

    def _summed(self, batches: list[Features], step: Tensor) -> tuple[Features, Tensor]:
        own = super()._summed(batches, step)
        if not self._adds_replicas:
            return own
        everyone = [list(range(self._target.replicas))]
        return tf.nest.map_structure(
            lambda value: tf.compat.v1.tpu.cross_replica_sum(value, everyone), own
        )
