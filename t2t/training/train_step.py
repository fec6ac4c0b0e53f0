"""The training step, from the forward pass to the update, for either back end."""

import math
import pkgutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from keras import ops

from t2t import backend
from t2t.checkpoints.checkpoint import Snapshot
from t2t.errors import UserError
from t2t.layers.products import compiled_for_cpu
from t2t.models.model import Model
from t2t.tensors import Features, Spec, Tensor
from t2t.training.devices import Devices
from t2t.training.optimizers import Optimizer, Variables
from t2t.training.optimizers.optimizer import norm
from t2t.training.training_state import LOCAL_SGD_STEPS, TrainingState

_COUNTS = ("loss", "targets", "tokens")
_LOSS_SCALE_GROWTH_INTERVAL = 2000  # The scale doubles after this many updates without overflow.
_DEVICES = {
    "tensorflow": "t2t.training.tensorflow.devices:TensorFlowDevices",
    "jax": "t2t.training.jax.devices:JaxDevices",
}

NumberedBatch = tuple[Features, Tensor]  # The number counts all batches of the run.
Report = dict[str, float]  # The summed `loss`, the counts of `targets` and `tokens`, any summaries.


def one_device(**fields: Any) -> Devices:
    return pkgutil.resolve_name(_DEVICES[backend.NAME])(**fields)


def reseed(model: Model, seed: int, batch_number: Tensor) -> None:
    """Makes each random draw of a batch a function of the run's seed and the batch's number.

    So a checkpoint needs no generator's state, and a batch gets the same dropout on any replica.
    """
    weights = {id(weight) for weight in model.weights}
    generators = [variable for variable in model.variables if id(variable) not in weights]
    first = ops.cast(batch_number, "uint32") * len(generators) + np.uint32(seed * 48_271 % 2**32)
    for number, generator in enumerate(generators):
        stream = ops.cast(ops.bitwise_and(first + number, np.uint32(2**31 - 1)), "int32")
        backend.variable_of(generator).assign(ops.cast(ops.stack([stream, 0]), generator.dtype))


def compute_gradients(
    model: Model, weights: Variables, batch: Features, loss_scale: Tensor | None = None
) -> tuple[Features, Tensor]:
    """The forward and backward pass. Returns the gradients of the summed loss, and `_COUNTS`."""

    def forward() -> tuple[Tensor, Tensor]:
        output = model(batch, training=True)
        loss = sum(output.losses.values())
        feature = model.task.token_feature  # Without one, speed is counted in examples.
        tokens = batch[feature] if feature else ops.max(output.weights, axis=1)
        counts = [loss, ops.sum(output.weights), ops.sum(ops.cast(tokens != 0, "float32"))]
        return loss if loss_scale is None else loss * loss_scale, ops.stack(counts)

    gradients, counts = backend.gradients(forward, weights, model.non_trainable_variables)
    if loss_scale is not None:
        gradients = {name: one / loss_scale for name, one in gradients.items()}
    return gradients, counts


class TrainStep:
    """Sums the losses of an update's batches, and divides once by their count of targets.

    Several replicas, several batches per step or several steps per update thus equal one large
    batch. XLA compiles the step for each shape. Without `use_xla`, TensorFlow may still compile the
    update, which is many small passes over the weights otherwise.
    """

    def __init__(
        self,
        model: Model,
        optimizer: Optimizer,
        batch_spec: Mapping[str, Spec],
        *,
        devices: Devices | None = None,
        seed: int = 0,
        use_xla: bool = True,
        compiles_update: bool = False,
        eagerly: bool = False,
    ) -> None:
        self.model, self._optimizer, self._seed = model, optimizer, seed
        self.devices = devices = devices or one_device()
        self.state = state = TrainingState(model, optimizer, devices)
        self._is_compiled_for_cpu = use_xla and not (backend.accelerator() or devices.is_tpu)
        accumulates = state.steps_per_update > 1
        if devices.asynchronous_workers and (accumulates or model.hparams.get(LOCAL_SGD_STEPS)):
            raise UserError(
                "Asynchronous workers can neither accumulate steps nor use local SGD. "
                "--worker_gpu=N gives each step N batches."
            )
        has_copies = devices.replicas > 1 and not devices.shares_variables
        self._reduces_update = has_copies and not state.local_sgd_updates
        with_norms = state.trainable if model.hparams.summarize_grads else {}
        self._summary_names = [f"gradient_norm/{name}" for name in with_norms]
        self._summary_names += ["loss_scale/value"] * (state.loss_scale is not None)

        def part(function: Callable[..., Any], is_own: bool, xla: bool = use_xla) -> Any:
            return devices.with_xla(function, xla) if is_own and not eagerly else function

        # TensorFlow's XLA cannot span the sum over replicas, except on a TPU. So it compiles a
        # replica's whole step only if no sum lies between gradients and update.
        is_split = self._reduces_update or accumulates or (compiles_update and not use_xla)
        is_split |= devices.batches_per_replica > 1
        self._run_replica_step = part(self._replica_step, not is_split)
        self._run_gradients = part(self._gradients, is_split)
        self._run_update = part(self._update, is_split, use_xla or compiles_update)
        self._launch = devices.launcher(self.step_fn, state.variables, batch_spec, eagerly)

    # The step, in the order in which it runs.

    def step_fn(
        self, batches: list[Features], step: Tensor, learning_rate: Tensor, offset: Tensor = 0
    ) -> Tensor:
        """Returns the report as a vector. `offset` skips the step's batches that others compute."""
        devices, state = self.devices, self.state
        first = step * devices.batches_per_step + offset
        numbered = devices.distribute([(batch, first + n) for n, batch in enumerate(batches)])
        schedule = learning_rate, ops.cast(step // state.steps_per_update, "float32")
        counts, summaries = devices.run(self._run_replica_step, numbered, *schedule)
        if state.steps_per_update > 1:  # A replica cannot sum over replicas inside a condition.
            summaries = backend.run_if(
                (step + 1) % state.steps_per_update == 0,
                lambda: devices.first(devices.run(self._update_from_accumulated, *schedule)),
                ops.full([len(self._summary_names)], math.nan),
                state.variables,
            )
        else:
            summaries = devices.first(summaries)
        if period := state.steps_per_update * state.local_sgd_updates:
            backend.run_if((step + 1) % period == 0, self._average_replicas, None, state.variables)
        return ops.concatenate([devices.total(counts), summaries])

    def _replica_step(
        self, batches: list[NumberedBatch], learning_rate: Tensor, updates: Tensor
    ) -> tuple[Tensor, Tensor]:
        gradients, counts = self.sum_gradients(batches)
        targets = counts[1]
        if self.state.steps_per_update > 1:
            for name, total in self.state.accumulated_gradients.items():
                total.assign_add(gradients[name])
            self.state.accumulated_targets.assign_add(targets)
            return counts, ops.zeros([0])
        if self._reduces_update:
            gradients, targets = self.devices.all_reduce((gradients, targets))
        return counts, self._run_update(gradients, targets, learning_rate, updates)

    def sum_gradients(self, batches: list[NumberedBatch]) -> tuple[Features, Tensor]:
        """Returns the gradients and the `_COUNTS`, summed for one set of variables."""
        devices, statistics = self.devices, self.model.non_trainable_variables
        total = devices.sum_over(self._run_gradients, batches, self.state.variables)
        if not devices.shares_variables:
            return total
        for variable in statistics:  # Each replica has changed them in its own way.
            variable.assign(devices.of_first_replica(backend.read(variable)))
        return devices.all_reduce(total)

    def _gradients(self, batch: Features, number: Tensor) -> tuple[Features, Tensor]:
        reseed(self.model, self._seed, number)
        batch = batch | {"step": number // self.devices.batches_per_step}
        scale = self.state.loss_scale
        if scale is not None:  # The usual scales, such as 2^15, are meant for a mean loss.
            scale = scale / self.model.hparams.batch_size
        with compiled_for_cpu(self._is_compiled_for_cpu):
            return compute_gradients(self.model, self.state.trainable, batch, scale)

    def _update_from_accumulated(self, learning_rate: Tensor, updates: Tensor) -> Tensor:
        sums, count = self.state.accumulated_gradients, self.state.accumulated_targets
        gradients, targets = {k: backend.read(one) for k, one in sums.items()}, backend.read(count)
        for accumulator in [*sums.values(), count]:
            accumulator.assign(ops.zeros(accumulator.shape))
        if self._reduces_update:
            gradients, targets = self.devices.all_reduce((gradients, targets))
        return self._run_update(gradients, targets, learning_rate, updates)

    def _update(
        self, sums: Features, targets: Tensor, learning_rate: Tensor, updates: Tensor
    ) -> Tensor:
        """Takes summed gradients and their count of targets. Returns the summaries."""
        state, hparams = self.state, self.model.hparams
        gradients, per_target = {}, 1 / ops.maximum(targets, 1.0)
        for number, (name, weight) in enumerate(state.trainable.items()):
            gradients[name] = sums[name] * per_target
            if hparams.weight_decay and not name.endswith("bias"):
                gradients[name] += hparams.weight_decay * weight  # From an L2 term of the loss.
            if hparams.grad_noise_scale:
                seed = ops.stack([number, ops.cast(updates, "int32")])
                noise = backend.random("truncated_normal", weight.shape, seed)
                gradients[name] += hparams.grad_noise_scale * noise
        summaries = list(map(norm, gradients.values())) if hparams.summarize_grads else []
        if limit := hparams.clip_grad_norm:
            size = norm(ops.stack(list(map(norm, gradients.values()))))
            # An infinite norm gives NaN, which the checks below and in the trainer notice.
            factor = limit / ops.maximum(size, float(limit)) + (size - size)
            gradients = {name: one * factor for name, one in gradients.items()}

        def apply() -> None:
            self._optimizer.apply(state.trainable, gradients, learning_rate, updates)

        if state.loss_scale is None:
            apply()
        else:  # Dynamic loss scaling: an overflow of float16 skips the update and halves the scale.
            is_finite = ops.all(ops.stack([ops.all(ops.isfinite(g)) for g in gradients.values()]))
            backend.run_if(is_finite, apply, None, state.updated.values())
            finite_updates = ops.where(is_finite, state.finite_updates + 1, 0.0)
            grows = finite_updates >= _LOSS_SCALE_GROWTH_INTERVAL
            factor = ops.where(is_finite, ops.where(grows, 2.0, 1.0), 0.5)
            state.loss_scale.assign(state.loss_scale * factor)
            state.finite_updates.assign(ops.where(grows, 0.0, finite_updates))
            summaries.append(backend.read(state.loss_scale))
        return ops.stack(summaries) if summaries else ops.zeros([0])

    def _average_replicas(self) -> None:
        """Ends a period of local SGD."""

        def average() -> None:
            variables = [one for one in self.state.updated.values() if one.dtype == "float32"]
            totals = self.devices.all_reduce(list(map(backend.read, variables)))
            for variable, total in zip(variables, totals, strict=True):
                variable.assign(total / self.devices.replicas)

        self.devices.run(average)

    # What the training loop calls.

    def __call__(self, batches: Sequence[Features], step: int, learning_rate: float) -> Report:
        return self.start_steps([batches], step, [learning_rate])()[0]

    def start_steps(
        self, batches: Iterable[Sequence[Features]], first_step: int, rates: Sequence[float]
    ) -> Callable[[], list[Report]]:
        """Starts one step per learning rate. The result waits for them, and gives their reports."""
        wait = self._launch(batches, first_step, rates)
        return lambda: self.parse_reports(wait())

    def parse_reports(self, vectors: Sequence[np.ndarray]) -> list[Report]:
        """Names the numbers that `step_fn` returns. A step without an update has no summaries."""
        names = [*_COUNTS, *self._summary_names]
        reports = (zip(names, map(float, vector), strict=True) for vector in vectors)
        return [{k: v for k, v in one if k in _COUNTS or not math.isnan(v)} for one in reports]

    def snapshot(self, step: int) -> Snapshot:
        """Returns what a checkpoint holds. All workers must call this."""
        return self.state.snapshot(step)

    def release_devices(self, *, is_last: bool) -> None:
        """Is called before each evaluation and at the end, for steps that occupy their devices."""
