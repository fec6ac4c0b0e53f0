"""The compiled training step."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from t2t.errors import UserError
from t2t.models.model import Model
from t2t.tensors import Features, Tensor
from t2t.training import gradients, step_loop
from t2t.training.devices import Devices
from t2t.training.optimizers import Optimizer
from t2t.training.training_state import LOCAL_SGD_STEPS, TrainingState

_COUNTS = ("loss", "targets", "tokens")
_INTEGER, _FLOAT = tf.TensorSpec([], tf.int64), tf.TensorSpec([])


class TrainStep:
    """Sums the losses of an update's batches and divides once by their count of targets.

    Several replicas, several batches for a step, or several steps for an update thus equal one
    large batch. Each replica applies the update to its own copy of the variables. The graph is
    traced once; XLA compiles it for each shape.
    """

    def __init__(
        self,
        model: Model,
        optimizer: Optimizer,
        batch_spec: Mapping[str, tf.TensorSpec],
        *,
        devices: Devices | None = None,
        seed: int = 0,
        use_xla: bool = True,
        eagerly: bool = False,
    ) -> None:
        self._model, self._optimizer, self._seed = model, optimizer, seed
        self._devices = devices = devices or Devices()
        self.state = TrainingState(model, optimizer, devices)
        if devices.coordinator and (self.state.sums or model.hparams.get(LOCAL_SGD_STEPS)):
            raise UserError(
                "Asynchronous workers can neither accumulate steps nor use local SGD. "
                "--worker_gpu=N gives each step N batches."
            )
        self._batches_per_step = devices.replicas * devices.batches_per_replica
        self._adds_replicas = devices.replicas > 1 and not self.state.updates_per_average

        def compiled(function: Callable[..., Any], spec: Any = None, xla: bool = False) -> Any:
            options = {"autograph": False, "jit_compile": xla}
            return function if eagerly else tf.function(function, spec, **options)

        # XLA cannot span the sum over replicas, except on a TPU, which compiles all of them anyway.
        batch_spec = dict(batch_spec)
        self._gradients = compiled(self._gradients_of, [batch_spec, _INTEGER], use_xla)
        self._apply = compiled(self._apply_sums, None, use_xla)
        self._fused = compiled(self._on_one_batch, [batch_spec, _INTEGER, _FLOAT, _FLOAT], use_xla)
        specs = [batch_spec] * devices.local_batches
        self._one_step = compiled(self._step, [specs, _INTEGER, _FLOAT])
        self._is_eager = eagerly
        self._graph: Any = None
        loop = functools.partial(step_loop.run, self._step, specs)
        self._steps = compiled(loop, step_loop.signature(specs))

    def __call__(self, batches: Sequence[Features], step: int, rate: float) -> dict[str, float]:
        return self.several([batches], step, [rate])[0]

    def several(
        self, batches: Sequence[Sequence[Features]], first_step: int, rates: Sequence[float]
    ) -> list[dict[str, float]]:
        """Takes a step for each rate, on this process's batches for it, in one call.

        Each report has the summed `loss`, counts of `targets` and `tokens`, and any norms.
        """
        arguments = [
            (list(some), np.int64(first_step + number), np.float32(rate))
            for number, (some, rate) in enumerate(zip(batches, rates, strict=True))
        ]
        if coordinator := self._devices.coordinator:
            pending = [coordinator.schedule(self._one_step, _as_tensors(one)) for one in arguments]
            coordinator.join()
            rows = coordinator.fetch(pending)
        elif len(arguments) == 1:
            rows = [self._single_step()(*_as_tensors(arguments[0])).numpy()]
        else:
            rows = self._steps(*_as_tensors(step_loop.joined(batches, first_step, rates))).numpy()
        return self.reports(rows)

    def reports(self, rows: Sequence[np.ndarray]) -> list[dict[str, float]]:
        """Names the numbers that the compiled step returns."""
        names = [*_COUNTS, *self._extras]
        reports = [dict(zip(names, map(float, row), strict=True)) for row in rows]
        return [
            {k: v for k, v in one.items() if k in _COUNTS or not math.isnan(v)} for one in reports
        ]

    def _single_step(self) -> Callable[..., Tensor]:
        """Calling the traced graph spares a third of a millisecond, which a small model feels."""
        if self._is_eager or tf.config.functions_run_eagerly():
            return self._one_step
        self._graph = self._graph or self._one_step.get_concrete_function()
        return self._graph

    @functools.cached_property
    def _extras(self) -> list[str]:
        """What an update reports."""
        norms = self.state.trainable if self._model.hparams.summarize_grads else {}
        scale = ["loss_scale/value"] if self.state.loss_scale else []
        return [*(f"gradient_norm/{name}" for name in norms), *scale]

    def _step(self, batches: list[Features], step: Tensor, rate: Tensor) -> Tensor:
        """Returns the report as a vector."""
        devices, state, run = self._devices, self.state, self._devices.strategy.run
        own, updates = devices.deal(batches), step // state.steps_per_update
        timing = rate, tf.cast(updates, tf.float32)
        if not state.sums:
            counts, extras = run(self._on_replica, (own, step, *timing))
            extras = devices.first(extras)
        else:
            counts = run(self._accumulate, (own, step))
            extras = tf.cond(
                (step + 1) % state.steps_per_update == 0,
                lambda: devices.first(run(self._update_from_sums, timing)),
                lambda: tf.fill([len(self._extras)], math.nan),
            )
        if period := state.steps_per_update * state.updates_per_average:
            tf.cond((step + 1) % period == 0, self._average_replicas, lambda: None)
        counts = devices.strategy.reduce("SUM", counts, axis=None)
        return tf.concat([counts, extras], 0)

    def _on_replica(
        self, batches: list[Features], step: Tensor, rate: Tensor, updates: Tensor
    ) -> tuple[Tensor, Tensor]:
        """One replica's whole part in a step that ends in an update."""
        if len(batches) == 1 and not self._adds_replicas:
            return self._fused(batches[0], self._first_batch_number(step), rate, updates)
        sums, counts = self._summed(batches, step)
        return counts, self._update(sums, counts[1], rate, updates)

    def _on_one_batch(
        self, batch: Features, number: Tensor, rate: Tensor, updates: Tensor
    ) -> tuple[Tensor, Tensor]:
        sums, counts = self._gradients_of(batch, number)
        return counts, self._apply_sums(sums, counts[1], rate, updates)

    def _accumulate(self, batches: list[Features], step: Tensor) -> Tensor:
        sums, counts = self._summed(batches, step)
        for name, total in self.state.sums.items():
            total.assign_add(sums[name])
        self.state.count.assign_add(counts[1])
        return counts

    def _update_from_sums(self, rate: Tensor, updates: Tensor) -> Tensor:
        state = self.state
        sums, count = tf.nest.map_structure(tf.identity, (state.sums, state.count))
        for total in (*state.sums.values(), state.count):
            total.assign(tf.zeros(total.shape))
        return self._update(sums, count, rate, updates)

    def _summed(self, batches: list[Features], step: Tensor) -> tuple[Features, Tensor]:
        first = self._first_batch_number(step)
        total = self._gradients(batches[0], first)
        for number, batch in enumerate(batches[1:], 1):
            total = tf.nest.map_structure(tf.add, total, self._gradients(batch, first + number))
        return total

    def _first_batch_number(self, step: Tensor) -> Tensor:
        replica = tf.cast(tf.distribute.get_replica_context().replica_id_in_sync_group, tf.int64)
        return (step * self._devices.replicas + replica) * self._devices.batches_per_replica

    def _gradients_of(self, batch: Features, number: Tensor) -> tuple[Features, Tensor]:
        gradients.reseed(self._model, self._seed, number)
        batch = batch | {"step": number // self._batches_per_step}
        scale = self.state.loss_scale and self.state.loss_scale.for_summed_loss()
        sums, report = gradients.summed_gradients(self._model, self.state.trainable, batch, scale)
        return sums, tf.stack([report[name] for name in _COUNTS])

    def _update(self, sums: Features, count: Tensor, rate: Tensor, updates: Tensor) -> Tensor:
        if self._adds_replicas:
            sums, count = self._devices.add_up((sums, count))
        return self._apply(sums, count, rate, updates)

    def _apply_sums(self, sums: Features, count: Tensor, rate: Tensor, updates: Tensor) -> Tensor:
        weights, hparams = self.state.trainable, self._model.hparams
        finished, extras = gradients.finished_gradients(sums, count, weights, hparams, updates)

        def update() -> None:
            self._optimizer.apply(weights, finished, rate, updates)

        if scale := self.state.loss_scale:
            scale.update_if_finite(finished, update)
            extras["loss_scale/value"] = tf.identity(scale.value)
        else:
            update()
        return tf.stack([extras[name] for name in self._extras]) if extras else tf.zeros([0])

    def _average_replicas(self) -> None:
        def average() -> None:
            variables = [one for one in self.state.averaged if one.dtype.is_floating]
            values = [tf.identity(variable) for variable in variables]
            for variable, total in zip(variables, self._devices.add_up(values), strict=True):
                variable.assign(total / self._devices.replicas)

        self._devices.strategy.run(average)


def _as_tensors(arguments: Any) -> Any:
    return tf.nest.map_structure(tf.convert_to_tensor, arguments)
