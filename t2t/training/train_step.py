"""The training step, from the forward pass to the update."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from t2t import backend
from t2t.checkpoints.checkpoint import Snapshot
from t2t.errors import UserError
from t2t.models.model import Model
from t2t.tensors import Features, Tensor
from t2t.training.devices import Devices
from t2t.training.optimizers import Optimizer, Variables
from t2t.training.training_state import LOCAL_SGD_STEPS, TrainingState

_COUNTS = ("loss", "targets", "tokens")
_LOSS_SCALE_GROWTH_INTERVAL = 2000  # The scale doubles after this many updates without overflow.
_SEED_MODULUS = 2**31 - 1

NumberedBatch = tuple[Features, Tensor]  # The number counts all batches of the run.


def reseed(model: Model, seed: Tensor, batch_number: Tensor) -> None:
    """Makes each random draw of a batch a function of the run's seed and the batch's number.

    So a checkpoint needs no generator's state, and a batch gets the same dropout on any replica.
    """
    weights = {id(weight) for weight in model.weights}
    generators = [variable for variable in model.variables if id(variable) not in weights]
    first = tf.cast(batch_number, tf.int64) * len(generators) + tf.cast(seed, tf.int64) * 48_271
    for number, generator in enumerate(generators):
        stream = (first + number) % _SEED_MODULUS
        generator.value.assign(tf.cast(tf.stack([stream, 0]), generator.dtype))


def compute_gradients(
    model: Model, weights: Variables, batch: Features, loss_scale: Tensor | None = None
) -> tuple[Features, Tensor]:
    """The forward and backward pass. Returns the gradients of the summed loss, and `_COUNTS`."""
    with tf.GradientTape() as tape:
        output = model(batch, training=True)
        loss = tf.add_n(list(output.losses.values()))
        scaled_loss = loss if loss_scale is None else loss * loss_scale
    gradients = tape.gradient(scaled_loss, weights, unconnected_gradients="zero")
    gradients = {name: tf.convert_to_tensor(one) for name, one in gradients.items()}
    if loss_scale is not None:
        gradients = {name: one / loss_scale for name, one in gradients.items()}
    feature = model.task.token_feature  # Without one, speed is counted in examples.
    tokens = batch[feature] if feature else tf.reduce_max(output.weights, axis=1)
    counts = loss, tf.reduce_sum(output.weights), tf.math.count_nonzero(tokens, dtype=tf.float32)
    return gradients, tf.stack(counts)


class TrainStep:
    """Sums the losses of an update's batches, and divides once by their count of targets.

    Several replicas, several batches per step or several steps per update thus equal one large
    batch. Each replica applies the update to its own copy of the variables. The graph is traced
    once, and XLA compiles it for each shape.
    """

    def __init__(
        self,
        model: Model,
        optimizer: Optimizer,
        batch_spec: Mapping[str, Any],
        *,
        devices: Devices | None = None,
        seed: int = 0,
        use_xla: bool = True,
        eagerly: bool = False,
    ) -> None:
        self.model, self._optimizer, self._seed, self._eagerly = model, optimizer, seed, eagerly
        self.devices = devices = devices or Devices()
        self.state = state = TrainingState(model, optimizer, devices)
        accumulates = state.steps_per_update > 1
        if devices.coordinator and (accumulates or model.hparams.get(LOCAL_SGD_STEPS)):
            raise UserError(
                "Asynchronous workers can neither accumulate steps nor use local SGD. "
                "--worker_gpu=N gives each step N batches."
            )
        self._all_reduces = devices.replicas > 1 and not state.local_sgd_updates
        with_norms = state.trainable if model.hparams.summarize_grads else {}
        self._summary_names = [f"gradient_norm/{name}" for name in with_norms]
        self._summary_names += ["loss_scale/value"] * (state.loss_scale is not None)

        def graph(function: Callable[..., Any], signature: Any = None, xla: bool = False) -> Any:
            options = {"autograph": False, "jit_compile": xla}
            return function if eagerly else tf.function(function, signature, **options)

        # XLA cannot span the sum over replicas, except on a TPU, which compiles everything anyway.
        # So it compiles a replica's whole step only if no sum lies between gradients and update.
        fused = devices.batches_per_replica == 1 and not (self._all_reduces or accumulates)
        compiled = functools.partial(graph, xla=use_xla)
        self._run_replica_step = compiled(self._replica_step) if fused else self._replica_step
        self._run_gradients = self._gradients if fused else compiled(self._gradients)
        self._run_update = self._update if fused else compiled(self._update)

        self._specs = [backend.tensor_specs(dict(batch_spec))] * devices.local_batches
        step_spec = tf.TensorSpec([], tf.int64)
        self._one_step = graph(  # A traced graph would not fill in the default of `offset`.
            lambda batches, step, learning_rate: self.step_fn(batches, step, learning_rate),
            [self._specs, step_spec, tf.TensorSpec([])],
        )
        self._one_step_traced: Any = None
        ragged_specs = tf.nest.map_structure(_ragged_spec, self._specs)
        self._many_steps = graph(self._loop_fn, [ragged_specs, step_spec, tf.TensorSpec([None])])

    # The step, in the order in which it runs.

    def step_fn(
        self, batches: list[Features], step: Tensor, learning_rate: Tensor, *, offset: Tensor = 0
    ) -> Tensor:
        """Returns the report as a vector. `offset` skips batches that other cores compute."""
        devices, state, run = self.devices, self.state, self.devices.strategy.run
        first = step * devices.batches_per_step + devices.worker[0] * devices.local_batches + offset
        numbered = devices.distribute([(batch, first + n) for n, batch in enumerate(batches)])
        schedule = learning_rate, tf.cast(step // state.steps_per_update, tf.float32)
        # Given a tf.function, a strategy would compile all replicas as one. The lambda hides it.
        counts, summaries = run(lambda *args: self._run_replica_step(*args), (numbered, *schedule))
        summaries = devices.first(summaries)
        if state.steps_per_update > 1:  # A replica cannot sum over replicas inside a condition.
            summaries = tf.cond(
                (step + 1) % state.steps_per_update == 0,
                lambda: devices.first(run(self._update_from_accumulated, schedule)),
                lambda: tf.fill([len(self._summary_names)], math.nan),
            )
        if period := state.steps_per_update * state.local_sgd_updates:
            tf.cond((step + 1) % period == 0, self._average_replicas, lambda: None)
        return tf.concat([devices.strategy.reduce("SUM", counts, axis=None), summaries], 0)

    def _replica_step(
        self, batches: list[NumberedBatch], learning_rate: Tensor, updates: Tensor
    ) -> tuple[Tensor, Tensor]:
        gradients, counts = self.sum_gradients(batches)
        targets = counts[1]
        if self.state.steps_per_update > 1:
            for name, total in self.state.accumulated_gradients.items():
                total.assign_add(gradients[name])
            self.state.accumulated_targets.assign_add(targets)
            return counts, tf.zeros([0])
        if self._all_reduces:
            gradients, targets = self.devices.all_reduce((gradients, targets))
        return counts, self._run_update(gradients, targets, learning_rate, updates)

    def sum_gradients(self, batches: list[NumberedBatch]) -> tuple[Features, Tensor]:
        """Returns the gradients and the `_COUNTS`, each summed over one replica's batches."""
        total = self._run_gradients(*batches[0])
        for batch in batches[1:]:
            total = tf.nest.map_structure(tf.add, total, self._run_gradients(*batch))
        return total

    def _gradients(self, batch: Features, number: Tensor) -> tuple[Features, Tensor]:
        reseed(self.model, self._seed, number)
        batch = batch | {"step": number // self.devices.batches_per_step}
        scale = self.state.loss_scale
        if scale is not None:  # The usual scales, such as 2^15, are meant for a mean loss.
            scale = scale / self.model.hparams.batch_size
        return compute_gradients(self.model, self.state.trainable, batch, scale)

    def _update_from_accumulated(self, learning_rate: Tensor, updates: Tensor) -> Tensor:
        accumulators = self.state.accumulated_gradients, self.state.accumulated_targets
        gradients, targets = tf.nest.map_structure(tf.identity, accumulators)
        for accumulator in tf.nest.flatten(accumulators):
            accumulator.assign(tf.zeros(accumulator.shape))
        if self._all_reduces:
            gradients, targets = self.devices.all_reduce((gradients, targets))
        return self._run_update(gradients, targets, learning_rate, updates)

    def _update(
        self, sums: Features, targets: Tensor, learning_rate: Tensor, updates: Tensor
    ) -> Tensor:
        """Takes summed gradients and their count of targets. Returns the summaries."""
        state, hparams = self.state, self.model.hparams
        gradients, per_target = {}, 1 / tf.maximum(targets, 1.0)
        for number, (name, weight) in enumerate(state.trainable.items()):
            gradients[name] = sums[name] * per_target
            if hparams.weight_decay and not name.endswith("bias"):
                gradients[name] += hparams.weight_decay * weight  # From an L2 term of the loss.
            if hparams.grad_noise_scale:
                seed = tf.stack([number, tf.cast(updates, tf.int32)])
                noise = tf.random.stateless_truncated_normal(weight.shape, seed)
                gradients[name] += hparams.grad_noise_scale * noise
        summaries = [tf.norm(one) for one in gradients.values()] if hparams.summarize_grads else []
        if hparams.clip_grad_norm:
            clipped, _ = tf.clip_by_global_norm(list(gradients.values()), hparams.clip_grad_norm)
            gradients = dict(zip(gradients, clipped, strict=True))

        def apply() -> None:
            self._optimizer.apply(state.trainable, gradients, learning_rate, updates)

        if state.loss_scale is None:
            apply()
        else:  # Dynamic loss scaling: an overflow of float16 skips the update and halves the scale.
            finite = [tf.reduce_all(tf.math.is_finite(one)) for one in gradients.values()]
            is_finite = tf.reduce_all(finite)
            tf.cond(is_finite, apply, lambda: None)
            finite_updates = tf.where(is_finite, state.finite_updates + 1, 0.0)
            grows = finite_updates >= _LOSS_SCALE_GROWTH_INTERVAL
            factor = tf.where(is_finite, tf.where(grows, 2.0, 1.0), 0.5)
            state.loss_scale.assign(state.loss_scale * factor)
            state.finite_updates.assign(tf.where(grows, 0.0, finite_updates))
            summaries.append(tf.identity(state.loss_scale))
        return tf.stack(summaries) if summaries else tf.zeros([0])

    def _average_replicas(self) -> None:
        """Ends a period of local SGD."""

        def average() -> None:
            variables = [one for one in self.state.updated.values() if one.dtype.is_floating]
            totals = self.devices.all_reduce([tf.identity(one) for one in variables])
            for variable, total in zip(variables, totals, strict=True):
                variable.assign(total / self.devices.replicas)

        self.devices.strategy.run(average)

    # What the training loop calls.

    def __call__(
        self, batches: Sequence[Features], step: int, learning_rate: float
    ) -> dict[str, float]:
        return self.run_steps([batches], step, [learning_rate])[0]

    def run_steps(
        self, batches: Sequence[Sequence[Features]], first_step: int, rates: Sequence[float]
    ) -> list[dict[str, float]]:
        """Takes one step per learning rate, in one call to the devices.

        Each report has the summed `loss`, the counts of `targets` and `tokens`, and any summaries.
        """
        steps = [
            (list(step_batches), np.int64(first_step + number), np.float32(rate))
            for number, (step_batches, rate) in enumerate(zip(batches, rates, strict=True))
        ]
        if coordinator := self.devices.coordinator:
            pending = [coordinator.schedule(self._one_step, _as_tensors(one)) for one in steps]
            coordinator.join()
            return self.parse_reports(coordinator.fetch(pending))
        if len(steps) > 1:
            ragged = tf.nest.map_structure(_to_ragged, *map(list, batches))
            arguments = ragged, np.int64(first_step), np.array(rates, "float32")
            return self.parse_reports(self._many_steps(*_as_tensors(arguments)).numpy())
        one_step = self._one_step
        if not (self._eagerly or tf.config.functions_run_eagerly()):
            # Calling the traced graph saves a third of a millisecond, which small models notice.
            self._one_step_traced = self._one_step_traced or one_step.get_concrete_function()
            one_step = self._one_step_traced
        return self.parse_reports([one_step(*_as_tensors(steps[0])).numpy()])

    def parse_reports(self, vectors: Sequence[np.ndarray]) -> list[dict[str, float]]:
        """Names the numbers that `step_fn` returns. A step without an update has no summaries."""
        names = [*_COUNTS, *self._summary_names]
        reports = (zip(names, map(float, vector), strict=True) for vector in vectors)
        return [{k: v for k, v in one if k in _COUNTS or not math.isnan(v)} for one in reports]

    def snapshot(self, step: int) -> Snapshot:
        """Returns what a checkpoint holds. All workers must call this."""
        return self.state.snapshot(step)

    def release_devices(self, *, is_last: bool) -> None:
        """Is called before each evaluation and at the end, for steps that occupy their devices."""

    def _loop_fn(self, ragged: Any, first_step: Tensor, learning_rates: Tensor) -> Tensor:
        """Takes several steps, whose batches may differ in shape. Returns their stacked reports."""

        def take_step(number: Tensor) -> Tensor:
            batches = [
                {name: _from_ragged(batch[name], spec, number) for name, spec in specs.items()}
                for specs, batch in zip(self._specs, ragged, strict=True)
            ]
            return self.step_fn(batches, first_step + number, learning_rates[number])

        numbers = tf.range(tf.size(learning_rates, tf.int64))
        return tf.map_fn(take_step, numbers, fn_output_signature=tf.float32, parallel_iterations=1)


def _to_ragged(*arrays: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Joins arrays of different shapes into their flat values, their offsets and their shapes."""
    offsets = np.cumsum([0, *map(np.size, arrays)], dtype="int64")
    shapes = np.array([np.shape(one) for one in arrays], "int64")
    return np.concatenate([np.ravel(one) for one in arrays]), offsets, shapes


def _ragged_spec(spec: tf.TensorSpec) -> tuple[tf.TensorSpec, ...]:
    shapes = tf.TensorSpec([None, spec.shape.rank], tf.int64)
    return tf.TensorSpec([None], spec.dtype), tf.TensorSpec([None], tf.int64), shapes


def _from_ragged(ragged: Sequence[Tensor], spec: tf.TensorSpec, index: Tensor) -> Tensor:
    values, offsets, shapes = ragged
    shape = spec.shape if spec.shape.is_fully_defined() else shapes[index]
    flat = values[offsets[index] : offsets[index + 1]]
    return tf.ensure_shape(tf.reshape(flat, shape), spec.shape)


def _as_tensors(arguments: Any) -> Any:
    return tf.nest.map_structure(tf.convert_to_tensor, arguments)
