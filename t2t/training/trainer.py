"""The training loop."""

import collections
import contextlib
import dataclasses
import functools
import logging
import math
import secrets
import time
from collections.abc import Callable
from typing import NamedTuple

import keras
import numpy as np

from t2t import backend, settings
from t2t.checkpoints import checkpoint, lock, restore
from t2t.checkpoints.experiment import Experiment
from t2t.errors import T2TError, UserError
from t2t.io.progress import Progress
from t2t.io.summaries import SummaryWriter
from t2t.models.model import Model
from t2t.pipeline.batches import DataPosition, Shapes, TrainingBatches
from t2t.training import checkpointing
from t2t.training.distillation.sequences import training_split
from t2t.training.distillation.teacher import build_student
from t2t.training.executor import Executor
from t2t.training.interrupts import Interrupted, deferred_interrupts
from t2t.training.learning_rate import learning_rate
from t2t.training.loggers import Profiler, TrainingLogger
from t2t.training.model_selection import ModelSelector
from t2t.training.optimizers import build_optimizer
from t2t.training.options import TrainingOptions
from t2t.training.train_step import Report, reseed

logger = logging.getLogger(__name__)

# The host prepares this many calls ahead of the devices, so that these never wait for it.
_CALLS_AHEAD = 2
WEIGHTS_WORTH_COMPILING = 10**6  # From this many on, XLA's faster update repays its start.
_MIN_LOSS_SCALE = 2.0**-10
_MIN_DEFAULT_STEPS = 100


class _SharedStatus(NamedTuple):
    """All workers decide by the same facts, or one would leave the others waiting."""

    seconds: float  # By the chief's clock.
    is_interrupted: bool
    stops_early: bool
    is_saved: bool
    data_positions: list[DataPosition]


class _Call(NamedTuple):
    """Steps that the devices were given, and whose reports are not read yet."""

    first_step: int
    learning_rates: list[float]
    wait: Callable[[], list[Report]]


class Trainer:
    """Prepares a training, which `train` runs. In a cluster, each worker runs one."""

    def __init__(
        self,
        experiment: Experiment,
        options: TrainingOptions,
        executor: Executor,
        evaluates: bool,
        decode_overrides: str,
    ) -> None:
        self._gin_learning_rate = settings.TrainingParts().schedule
        self._devices = devices = executor.devices(experiment, options)
        options = _with_default_length(options, experiment, devices.batches_per_step)
        self._experiment, self._options = experiment, options
        if experiment.accelerator_batch_size and backend.accelerator():
            experiment.hparams.batch_size = experiment.accelerator_batch_size
        seed = secrets.randbits(31) if options.random_seed is None else options.random_seed
        self._set_seed(int(devices.all_gather(seed % 2**31)[0]))
        with devices.scope():
            self.model = model = build_student(experiment)

        with devices.loading_scope():
            start = checkpointing.restore_or_warm_start(
                experiment, model, options, may_write=devices.is_chief
            )
        self.step = start.step
        if len(set(steps := devices.all_gather(self.step).astype(int).tolist())) > 1:
            raise UserError(
                f"The workers would start at the steps {steps}. All must see one --output_dir."
            )
        if start.loop and options.random_seed is None:
            self._set_seed(start.loop.seed)
        self._seconds_before = start.seconds_used(options.train_minutes)
        self._time_limit = options.train_minutes * 60 if options.train_minutes else math.inf

        use_xla = self._uses_xla()
        shapes = Shapes.FEW if use_xla else Shapes.MANY
        batches = TrainingBatches(
            training_split(experiment),
            self._seed,
            may_pack=options.pack_examples and model.packs_exactly,
            shapes=Shapes.ONE if devices.needs_one_shape or executor.needs_fixed_shapes else shapes,
            shard=devices.worker,
            group=devices.local_batches,
        )
        if model.examples_to_initialize and not (start.is_saved or options.warm_start_from):
            examples = batches.first_examples(model.examples_to_initialize)
            reseed(model, self._seed, 0)
            model.initialize(keras.tree.map_structure(keras.ops.convert_to_tensor, examples))
        self._stream = batches.stream(start.data_position(*devices.worker))
        optimizer = build_optimizer(experiment.hparams)
        self._train_step = executor.train_step(
            model, optimizer, batches.spec,
            devices=devices, seed=self._seed, use_xla=use_xla, eagerly=options.run_eagerly,
            compiles_update=self._may_compile and self._parameters >= WEIGHTS_WORTH_COMPILING,
        )  # fmt: skip
        if start.state is not None:
            with devices.loading_scope():
                self._train_step.state.restore(start.state, self.step)
        self._running: collections.deque[_Call] = collections.deque()

        saved_step = self.step if start.is_saved else None
        self._checkpoints = checkpointing.CheckpointManager(experiment.folder, options, saved_step)
        is_distributed = devices.replicas > 1 or devices.asynchronous_workers
        self._evaluates_copy = bool(optimizer.averages or is_distributed)
        self.evaluator, self._selector = None, None
        if evaluates and devices.is_chief:
            self.evaluator = executor.evaluator(
                experiment, self.evaluated_model, options.eval_split, decode_overrides
            )
            self._selector = ModelSelector(experiment, options, self.evaluator, self.step)
        self.scores: dict[str, float] = {}
        self._evaluated_step: int | None = None
        self._learning_rate(self.step, 0.0)  # A schedule that cannot work fails here.
        self._log_setup(batches, use_xla)

    @functools.cached_property
    def evaluated_model(self) -> Model:
        """During an evaluation, it has the checkpoint's weights, on one device."""
        if not self._evaluates_copy:
            return self.model
        with self._devices.loading_scope():
            return self._experiment.build_model()

    def train(
        self, flags_text: str = "", after_evaluation: Callable[[], None] | None = None
    ) -> None:
        self._after_evaluation = after_evaluation
        if self._devices.is_chief:
            checkpointing.save_settings(self._experiment, flags_text)
        try:
            with contextlib.ExitStack() as stack:
                self._interrupts = stack.enter_context(deferred_interrupts())
                stack.callback(self._stream.close)
                self._open_loggers(stack)
                stack.callback(self._checkpoints.wait)  # The run's lock must outlast the writing.
                self._loop()
        except Exception as error:
            if not (backend.is_connection_error(error) and self._interrupts):
                raise
            # A process that was told to stop must not wait for a lost machine to come back.
            name = self._interrupts[0].name
            raise T2TError(f"{name} ended training, but the devices failed to save.") from error
        finally:
            self._train_step.release_devices(is_last=True)
        if self._status.is_interrupted:
            self._devices.close()
            cause = self._interrupts[0].name if self._interrupts else "A signal to another worker"
            message = f"{cause} ended training at step {self.step}, which is saved."
            raise Interrupted(message, self._interrupts)
        reason = self._reason_to_stop()
        self._evaluate()
        self._synchronize()  # Until the chief is done, it may need the others for a restart.
        self._devices.close()
        logger.info("Training ended at step %d: %s.", self.step, reason)
        if self._selector and (best := self._selector.best):
            logger.info(
                "The best checkpoint is step %d, with %s %.4f.", best.step, best.metric, best.value
            )
            if best != checkpoint.read_best(self._experiment.folder):
                raise T2TError("That could not be recorded. Make room, and run the command again.")

    def _loop(self) -> None:
        options = self._options
        self._last_report_time = time.monotonic()
        self._clock_start = self._last_report_time - self._seconds_before
        seconds_at_save, seconds_at_evaluation = self._seconds_before, -math.inf
        # A run may have been killed between a checkpoint and its evaluation.
        if self._selector and self._is_evaluation_due() and not self._selector.has(self.step):
            self._evaluate()
        self._synchronize()
        while not self._reason_to_stop():
            self._start_steps()
            self._read_reports(self._calls_ahead)
            self._synchronize()
            now, is_due = self._status.seconds, self._is_evaluation_due()
            if is_due or 0 < options.save_checkpoints_secs <= now - seconds_at_save:
                self._read_reports()
                self._save(is_last=False)
                seconds_at_save = now
                is_throttled = now - seconds_at_evaluation < options.eval_throttle_seconds
                if is_due and not is_throttled and not self._status.is_interrupted:
                    seconds_at_evaluation = now
                    self._evaluate()
                self._synchronize()
                self._last_report_time = time.monotonic()
        self._read_reports()
        self._logger.flush(self.step)
        self._checkpoints.wait()  # If that writing failed, the last one must be tried again.
        self._synchronize()
        self._save(is_last=True)

    def _start_steps(self) -> None:
        """Makes one call to the devices, which passes neither an evaluation nor the end."""
        options, devices = self._options, self._devices
        count = options.devices.iterations_per_loop or devices.steps_per_call
        last = min(self.step + count, options.train_steps)
        if period := options.local_eval_frequency:
            last = min(last, (self.step // period + 1) * period)
        time_spent = self._status.seconds / self._time_limit
        rates = [self._learning_rate(step, time_spent) for step in range(self.step, last)]
        batches = (self._stream.take(devices.local_batches) for _ in rates)
        wait = self._train_step.start_steps(batches, self.step, rates)
        self._running.append(_Call(self.step, rates, wait))
        self.step = last
        lock.confirm(self._experiment.folder)

    def _read_reports(self, keep: int = 0) -> None:
        """Waits for all calls but the last `keep`."""
        while len(self._running) > keep:
            step, rates, wait = self._running.popleft()
            reports, now = wait(), time.monotonic()
            seconds_per_step = (now - self._last_report_time) / len(rates)
            self._last_report_time = now
            for report, rate in zip(reports, rates, strict=True):
                step += 1
                if not math.isfinite(report["loss"]):
                    raise self._diverged(f"The loss is {report['loss']}", step)
                if report.get("loss_scale/value", 1.0) < _MIN_LOSS_SCALE:
                    raise self._diverged("The gradients overflow float16 at any scale", step)
                self._logger.add_step(step, report, rate, seconds_per_step)
            if self._options.profile and self._devices.is_chief:
                self._profiler.after_step(step)

    def _learning_rate(self, step: int, time_spent: float) -> float:
        if self._gin_learning_rate:
            return float(self._gin_learning_rate(step))
        rate = learning_rate(self._experiment.hparams, step, self._options.train_steps, time_spent)
        return rate / math.sqrt(self._devices.asynchronous_workers or 1)  # As Tensor2Tensor did.

    def _is_evaluation_due(self) -> bool:
        period = self._options.local_eval_frequency
        return bool(period and self.step and self.step % period == 0)

    def _synchronize(self) -> None:
        """Waits for all workers, and gives each the same `_status`."""
        own = [
            time.monotonic() - self._clock_start,
            bool(self._interrupts),
            bool(self._selector and self._selector.reason_to_stop),
            self._checkpoints.latest_step == self.step,
            *self._stream.position,
        ]
        rows = self._devices.all_gather(own)
        seconds, _, stops_early, is_saved = rows[0, :4].tolist()
        positions = [DataPosition(*one) for one in rows[:, 4:].astype(int).tolist()]
        self._status = _SharedStatus(
            seconds, bool(rows[:, 1].any()), bool(stops_early), bool(is_saved), positions
        )

    def _reason_to_stop(self) -> str | None:
        if self._status.stops_early:
            return self._selector.reason_to_stop if self._selector else "the chief stopped early"
        if self.step >= self._options.train_steps:
            return f"--train_steps={self._options.train_steps} is reached"
        if self._status.seconds >= self._time_limit:
            return f"--train_minutes={self._options.train_minutes:g} are over"
        return "interrupted" if self._status.is_interrupted else None

    def _save(self, *, is_last: bool) -> None:
        status, selector = self._status, self._selector
        if status.is_saved:
            return
        snapshot = self._train_step.snapshot(self.step)
        if not all(np.isfinite(weight).all() for weight in snapshot.weights.values()):
            raise self._diverged("Some weights are NaN or infinite")
        # The same command resumes with what is left of its minutes, unless it came to its end.
        is_over = self._reason_to_stop() not in (None, "interrupted")
        minutes = None if is_over else self._options.train_minutes
        loop = checkpointing.LoopState(self._seed, status.data_positions, minutes, status.seconds)
        snapshot.progress = loop.to_json()
        if self._devices.is_chief:
            is_compared, best = (selector.is_current, selector.best) if selector else (False, None)
            self._checkpoints.save(snapshot, is_last=is_last, is_compared=is_compared, best=best)

    def _evaluate(self) -> None:
        evaluator, selector = self.evaluator, self._selector
        if not (evaluator and selector) or self._evaluated_step == self.step:
            return
        self._train_step.release_devices(is_last=False)
        options, folder = self._options, self._experiment.folder
        limits = options.eval_steps or None, options.eval_decode_examples
        lock.confirm(folder)
        rescored = None
        former_best = selector.best_to_rescore(self.step)
        needs_file = bool(former_best or self._evaluates_copy)
        if needs_file and self._checkpoints.wait() != self.step:
            return
        if former_best:
            self._load_for_evaluation(former_best)
            rescored = former_best.step, evaluator.evaluate(*limits)
            evaluator.log_scores(*rescored)
            lock.confirm(folder)
        if needs_file:
            saved = checkpoint.newest(folder)
            assert saved is not None
            self._load_for_evaluation(saved)
        scores = evaluator.evaluate(*limits)
        if self._checkpoints.wait() != self.step:
            return  # The disk is full, and a step that is not saved must not become the best.
        self.scores = scores
        if not math.isfinite(self.scores["loss"]):
            raise self._diverged(f"The dev loss is {self.scores['loss']}")
        self._evaluated_step = self.step
        evaluator.log_scores(self.step, self.scores)
        lock.confirm(folder)
        evaluator.record_scores(self.step, self.scores)
        selector.update(self.step, self.scores, rescored)
        evaluator.record_samples(self.step, options.eval_samples)
        if self._after_evaluation:
            self._after_evaluation()

    def _load_for_evaluation(self, source: checkpoint.Checkpoint) -> None:
        with self._devices.loading_scope():
            restore.restore(self.evaluated_model, source)
        self._devices.place_for_evaluation(self.evaluated_model)

    def _diverged(self, symptom: str, step: int | None = None) -> T2TError:
        saved = self._checkpoints.describe_saved() if self._devices.is_chief else ""
        return T2TError(
            f"{symptom} at step {step or self.step}, so training stops. {saved}\nLikely causes "
            "are too high a learning rate, too short a warm-up (learning_rate_warmup_steps), or "
            "gradients that need clip_grad_norm."
        )

    def _set_seed(self, seed: int) -> None:
        self._seed = seed
        backend.set_random_seed(seed)

    @functools.cached_property
    def _calls_ahead(self) -> int:
        reads_weights = self.model.hparams.summarize_vars  # They must be those of the logged step.
        return _CALLS_AHEAD if backend.accelerator() and not reads_weights else 0

    @property
    def _parameters(self) -> int:
        return sum(math.prod(weight.shape) for weight in self.model.trainable_weights)

    @property
    def _may_compile(self) -> bool:
        is_refused = self._options.xla_compile is False or self._options.run_eagerly
        return not (is_refused or self._devices.asynchronous_workers)

    def _uses_xla(self) -> bool:
        suits = self._options.xla_compile or self.model.suits_xla_on_cpu or backend.accelerator()
        return self._devices.needs_xla or bool(suits and self._may_compile)

    def _open_loggers(self, stack: contextlib.ExitStack) -> None:
        options, folder = self._options, self._experiment.folder
        seconds_left = max(self._time_limit - self._seconds_before, 1)
        time_limit = seconds_left if options.train_minutes else None
        # Under a time limit, the default number of steps is no goal worth showing.
        is_open_ended = time_limit and options.train_steps == TrainingOptions.train_steps
        total = None if is_open_ended else options.train_steps
        writer = stack.enter_context(SummaryWriter(folder)) if self._devices.is_chief else None
        progress = stack.enter_context(
            Progress("Training", total, "steps", initial=self.step, time_limit=time_limit)
        )
        weights = self._train_step.state.read_weights if self.model.hparams.summarize_vars else dict
        unit = "tokens" if self.model.task.token_feature else "examples"
        self._logger = TrainingLogger(progress, writer, options.log_step_count_steps, weights, unit)
        self._profiler = stack.enter_context(Profiler(folder, self.step))

    def _log_setup(self, batches: TrainingBatches, use_xla: bool) -> None:
        run = self._experiment
        parts = self._devices.batches_per_step * self._train_step.state.steps_per_update
        logger.info(
            "Training %s (%s) on %s: %s parameters, random seed %d.",
            run.model_name, run.hparams_set, run.problem_name, f"{self._parameters:,}", self._seed,
        )  # fmt: skip
        logger.info(
            "Device: %s, with %s in %s%s. Effective batch: %s %s%s%s.",
            self._devices.description, backend.NAME,
            self.model.compute_dtype, ", compiled with XLA" * use_xla,
            f"{run.hparams.batch_size * parts:,}", batches.unit,
            f" in {parts} parts" * (parts > 1), ", packed" * batches.is_packed,
        )  # fmt: skip


def _with_default_length(
    options: TrainingOptions, run: Experiment, batches_per_step: int
) -> TrainingOptions:
    """Fine-tuning needs a few passes over its data, and far fewer steps than the default."""
    batches = run.epoch_batches * run.hparams.get("train_epochs", 0)
    if not batches or options.train_minutes or options.train_steps != TrainingOptions.train_steps:
        return options
    steps = max(math.ceil(batches / batches_per_step), _MIN_DEFAULT_STEPS)
    logger.info("Training takes %d steps, for train_epochs=%g.", steps, run.hparams.train_epochs)
    return dataclasses.replace(options, train_steps=steps)
