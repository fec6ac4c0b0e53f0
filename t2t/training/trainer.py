"""The training loop."""

import contextlib
import dataclasses
import functools
import logging
import math
import secrets
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from t2t import settings
from t2t.checkpoints import checkpoint, lock, restore
from t2t.checkpoints.experiment import Experiment
from t2t.errors import T2TError, UserError
from t2t.io.progress import Progress
from t2t.io.summaries import SummaryWriter
from t2t.models.model import Model
from t2t.pipeline.batches import Shapes, TrainingBatches
from t2t.pipeline.examples import Split
from t2t.pipeline.stream import DataPosition
from t2t.training.devices import Devices
from t2t.training.distillation.sequences import training_split
from t2t.training.distillation.teacher import build_student
from t2t.training.evaluation import Evaluator
from t2t.training.initialization import initialize_from_data
from t2t.training.interrupts import deferred_interrupts
from t2t.training.learning_rate import learning_rate
from t2t.training.monitor import Monitor
from t2t.training.optimizers import Optimizer, build_optimizer
from t2t.training.options import TrainingOptions
from t2t.training.profiling import Profiler
from t2t.training.saver import Saver
from t2t.training.start import Bookmark, load_start
from t2t.training.strategies import choose_devices
from t2t.training.tracking import ScoreTracker, log_scores, record_scores
from t2t.training.train_step import TrainStep

logger = logging.getLogger(__name__)

_STEPS_PER_REMOTE_CALL = 100
_LOWEST_LOSS_SCALE = 2.0**-10


@dataclasses.dataclass(frozen=True)
class _Agreed:
    """All workers decide by the same facts, or one would leave the others waiting."""

    seconds: float  # By the chief's clock.
    is_interrupted: bool
    stops_early: bool
    is_saved: bool
    places: list[DataPosition]


class Trainer:
    """Prepares a training, which `train` runs. In a cluster, each worker runs one."""

    def __init__(
        self,
        experiment: Experiment,
        options: TrainingOptions,
        *,
        evaluates: bool = True,
        decode_overrides: str = "",
    ) -> None:
        self._experiment, self._options = experiment, options
        self._schedule = settings.TrainingParts().schedule
        self._devices = devices = self._choose_devices()
        self._seed = secrets.randbits(31) if options.random_seed is None else options.random_seed
        self._seed = int(devices.exchange(self._seed % 2**31)[0])
        keras.utils.set_random_seed(self._seed)
        with devices.strategy.scope():
            self.model = build_student(experiment)

        start = load_start(experiment, self.model, options, may_write=devices.is_chief)
        self.step = start.step
        if len(set(steps := devices.exchange(self.step).astype(int).tolist())) > 1:
            raise UserError(
                f"The workers would start at the steps {steps}. All must see one --output_dir."
            )
        if start.bookmark and options.random_seed is None:
            self._seed = start.bookmark.seed
            keras.utils.set_random_seed(self._seed)
        self._seconds_before = start.seconds_used(options.train_minutes)

        wants_xla = options.xla_compile
        if wants_xla is None:
            wants_xla = self.model.suits_xla_on_cpu or bool(tf.config.list_logical_devices("GPU"))
        self._use_xla = devices.is_tpu or (
            wants_xla and not (options.run_eagerly or devices.coordinator)
        )
        split = training_split(experiment)
        self._batches = self._make_batches(split)
        if not (start.is_saved or options.warm_start_from):
            initialize_from_data(self.model, split, self._seed)
        self._stream = self._batches.stream(start.place(*devices.worker))
        optimizer = build_optimizer(experiment.hparams)
        self._train_step = self._make_train_step(optimizer)
        if start.state is not None:
            self._train_step.state.restore(start.state, self.step)

        self._is_plain = not (optimizer.averages or devices.replicas > 1 or devices.coordinator)
        self._saver = Saver(experiment, options, self.step if start.is_saved else None)
        self._evaluator = None
        if evaluates and devices.is_chief:
            self._evaluator = self._make_evaluator(decode_overrides)
            self._tracker = ScoreTracker(experiment, options, self._evaluator, self.step)
        self.scores: dict[str, float] = {}
        self._evaluated_step: int | None = None
        self._rate(self.step, 0.0)  # A schedule that cannot work fails here.
        self._describe()

    @functools.cached_property
    def evaluated_model(self) -> Model:
        """At an evaluation it has the checkpoint's weights, on one device."""
        return self.model if self._is_plain else self._experiment.build_model()

    @property
    def score_details(self) -> dict[str, Any]:
        """What qualifies `scores`, such as a partial dev set."""
        return self._evaluator.details if self._evaluator else {}

    def train(
        self, flags_text: str = "", after_evaluation: Callable[[], None] | None = None
    ) -> None:
        options, folder, is_chief = self._options, self._experiment.folder, self._devices.is_chief
        self._after_evaluation = after_evaluation
        if is_chief:
            self._saver.save_settings(flags_text)
        self._limit = options.train_minutes * 60 if options.train_minutes else math.inf
        seconds_left = max(self._limit - self._seconds_before, 1) if options.train_minutes else None
        # Under a time limit, the default number of steps is no goal worth showing.
        is_open_ended = seconds_left and options.train_steps == TrainingOptions.train_steps
        total = None if is_open_ended else options.train_steps
        with contextlib.ExitStack() as stack:
            self._interrupts = stack.enter_context(deferred_interrupts())
            writer = stack.enter_context(SummaryWriter(folder)) if is_chief else None
            progress = stack.enter_context(
                Progress("Training", total, "steps", initial=self.step, time_limit=seconds_left)
            )
            watched = self._train_step.state.weights if self.model.hparams.summarize_vars else {}
            unit = "examples" if self.model.task.shapes else "tokens"
            self._monitor = Monitor(progress, writer, options.log_step_count_steps, watched, unit)
            self._profiler = stack.enter_context(Profiler(folder, self.step))
            try:
                self._start_clock()
                self._take_steps()
                self._monitor.record(self.step)
                self._save(is_last=True)
            except tf.errors.OpError as error:
                if not self._interrupts:
                    raise
                # One who was told to stop must not wait for a lost machine to rejoin.
                name = self._interrupts[0].name
                raise T2TError(f"{name} ended training, but the devices failed to save.") from error
        if self._agreed.is_interrupted:
            cause = self._interrupts[0].name if self._interrupts else "A signal to another worker"
            raise T2TError(f"{cause} ended training at step {self.step}, which is saved.")
        reason = self._reason_to_stop()
        self._evaluate()
        self._meet()  # Until the chief is done, it may need the others for a restart.
        logger.info("Training ended at step %d: %s.", self.step, reason)
        if self._evaluator and (best := self._tracker.best):
            logger.info(
                "The best checkpoint is step %d, with %s %.4f.", best.step, best.metric, best.value
            )
            if best != checkpoint.read_best(folder):
                raise T2TError("That could not be recorded. Make room, and run the command again.")

    def _choose_devices(self) -> Devices:
        return choose_devices(self._options.devices)

    def _make_batches(self, split: Split) -> TrainingBatches:
        shapes = Shapes.FEW if self._use_xla else Shapes.MANY
        return TrainingBatches(
            split,
            self._seed,
            may_pack=self._options.pack_examples and self.model.packs_exactly,
            shapes=Shapes.ONE if self._devices.is_tpu else shapes,
            shard=self._devices.worker,
        )

    def _make_train_step(self, optimizer: Optimizer) -> TrainStep:
        return TrainStep(
            self.model,
            optimizer,
            self._batches.spec,
            devices=self._devices,
            seed=self._seed,
            use_xla=self._use_xla,
            eagerly=self._options.run_eagerly,
        )

    def _make_evaluator(self, decode_overrides: str) -> Evaluator:
        split_name = self._options.eval_split
        return Evaluator(self._experiment, self.evaluated_model, split_name, decode_overrides)

    def _start_clock(self) -> None:
        self._clock_start = time.monotonic() - self._seconds_before
        self._seconds_at_save, self._seconds_at_evaluation = self._seconds_before, -math.inf
        # A run may have been killed between a checkpoint and its evaluation.
        if self._evaluator and self._is_evaluation_due() and not self._tracker.has(self.step):
            self._evaluate()
        self._meet()

    def _take_steps(self) -> None:
        while not self._reason_to_stop():
            started, rates = time.monotonic(), self._next_rates()
            batches = [self._stream.take(self._devices.local_batches) for _ in rates]
            self._after_steps(self._train_step.several(batches, self.step, rates), rates, started)

    def _next_rates(self) -> list[float]:
        """One for each step of the next call, which does not pass an evaluation or the end."""
        options, devices = self._options, self._devices
        usual = _STEPS_PER_REMOTE_CALL if devices.is_tpu or devices.coordinator else 1
        last = min(self.step + (options.devices.iterations_per_loop or usual), options.train_steps)
        if period := options.local_eval_frequency:
            last = min(last, (self.step // period + 1) * period)
        spent = self._agreed.seconds / self._limit
        return [self._rate(step, spent) for step in range(self.step, last)]

    def _after_steps(
        self, reports: Sequence[Mapping[str, float]], rates: Sequence[float], started: float
    ) -> None:
        options, seconds = self._options, (time.monotonic() - started) / len(rates)
        for report, rate in zip(reports, rates, strict=True):
            self.step += 1
            if not math.isfinite(report["loss"]):
                raise self._diverged(f"The loss is {report['loss']}")
            if report.get("loss_scale/value", 1.0) < _LOWEST_LOSS_SCALE:
                raise self._diverged("The gradients overflow float16 at any scale")
            self._monitor.add(self.step, report, rate, seconds)
        lock.confirm(self._experiment.folder)
        if options.profile and self._devices.is_chief:
            self._profiler.reach(self.step)

        self._meet()
        now, is_due = self._agreed.seconds, self._is_evaluation_due()
        if is_due or 0 < options.save_checkpoints_secs <= now - self._seconds_at_save:
            self._save(is_last=False)
            self._seconds_at_save = now
            is_rested = now - self._seconds_at_evaluation >= options.eval_throttle_seconds
            if is_due and is_rested and not self._agreed.is_interrupted:
                self._seconds_at_evaluation = now
                self._evaluate()
            self._meet()

    def _is_evaluation_due(self) -> bool:
        period = self._options.local_eval_frequency
        return bool(period and self.step and self.step % period == 0)

    def _meet(self) -> None:
        own = [
            time.monotonic() - self._clock_start,
            bool(self._interrupts),
            bool(self._evaluator and self._tracker.reason_to_stop),
            self._saver.step == self.step,
            *self._stream.place,
        ]
        facts = self._devices.exchange(own)
        seconds, _, stops_early, is_saved = facts[0, :4].tolist()
        places = [DataPosition(*place) for place in facts[:, 4:].astype(int).tolist()]
        is_interrupted = bool(facts[:, 1].any())
        self._agreed = _Agreed(seconds, is_interrupted, bool(stops_early), bool(is_saved), places)

    def _reason_to_stop(self) -> str | None:
        if self._agreed.stops_early:
            return self._tracker.reason_to_stop if self._evaluator else "the chief stopped early"
        if self.step >= self._options.train_steps:
            return f"--train_steps={self._options.train_steps} is reached"
        if self._agreed.seconds >= self._limit:
            return f"--train_minutes={self._options.train_minutes:g} are over"
        return "interrupted" if self._agreed.is_interrupted else None

    def _rate(self, step: int, spent: float) -> float:
        if self._schedule:
            return float(self._schedule(step))
        rate = learning_rate(self._experiment.hparams, step, self._options.train_steps, spent)
        return rate / math.sqrt(self._devices.asynchronous_workers)  # As in Tensor2Tensor.

    def _save(self, *, is_last: bool) -> None:
        if self._agreed.is_saved:
            return
        snapshot = self._train_step.state.snapshot(self.step)
        if not all(np.isfinite(weight).all() for weight in snapshot.weights.values()):
            raise self._diverged("Some weights are NaN or infinite")
        # The same command goes on with what is left of its minutes, unless it came to its end.
        is_over = self._reason_to_stop() not in (None, "interrupted")
        minutes = None if is_over else self._options.train_minutes
        bookmark = Bookmark(self._seed, self._agreed.places, minutes, self._agreed.seconds)
        snapshot.progress = dataclasses.asdict(bookmark)
        if self._devices.is_chief:
            is_compared = bool(self._evaluator and self._tracker.is_current)
            best = self._tracker.best if self._evaluator else None
            self._saver.save(snapshot, is_last=is_last, is_compared=is_compared, best=best)

    def _evaluate(self) -> None:
        if self._evaluator is None or self._evaluated_step == self.step:
            return
        if self._saver.step != self.step:
            return  # The disk is full, and a step that is not saved must not become the best.
        evaluator, options, folder = self._evaluator, self._options, self._experiment.folder
        limits = options.eval_steps or None, options.eval_decode_examples
        lock.confirm(folder)
        rescored = None
        if rival := self._tracker.best_to_rescore(self.step):
            restore.restore(self.evaluated_model, rival)
            rescored = rival.step, evaluator.evaluate(*limits)
            log_scores(*rescored, evaluator)
            lock.confirm(folder)
        if rival or not self._is_plain:
            saved = checkpoint.newest(folder)
            assert saved is not None
            restore.restore(self.evaluated_model, saved)
        self.scores = evaluator.evaluate(*limits)
        if not math.isfinite(self.scores["loss"]):
            raise self._diverged(f"The dev loss is {self.scores['loss']}")
        self._evaluated_step = self.step
        log_scores(self.step, self.scores, evaluator)
        lock.confirm(folder)
        record_scores(self._experiment, self.scores, self.step)
        self._tracker.update(self.step, self.scores, rescored)
        evaluator.record_samples(self.step, options.eval_samples)
        if self._after_evaluation:
            self._after_evaluation()

    def _diverged(self, symptom: str) -> T2TError:
        stays = self._saver.what_stays if self._devices.is_chief else ""
        return T2TError(
            f"{symptom} at step {self.step}, so training stops. {stays}\nLikely causes are too "
            "high a learning rate, too short a warm-up (learning_rate_warmup_steps), or gradients "
            "that need clip_grad_norm."
        )

    def _describe(self) -> None:
        run, devices, batches = self._experiment, self._devices, self._batches
        parameters = sum(math.prod(weight.shape) for weight in self.model.trainable_weights)
        parts = devices.replicas * devices.batches_per_replica
        parts *= self._train_step.state.steps_per_update
        logger.info(
            "Training %s (%s) on %s: %s parameters, random seed %d.",
            run.model_name, run.hparams_set, run.problem_name, f"{parameters:,}", self._seed,
        )  # fmt: skip
        logger.info(
            "Device: %s, in %s%s. Effective batch: %s %s%s%s.",
            devices.description, self.model.compute_dtype, ", compiled with XLA" * self._use_xla,
            f"{run.hparams.batch_size * parts:,}", batches.unit,
            f" in {parts} parts" * (parts > 1), ", packed" * batches.is_packed,
        )  # fmt: skip
