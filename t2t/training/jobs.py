"""Runs what `--schedule` names: training, evaluation, decoding or a parameter server."""

import contextlib
import dataclasses
import functools
import itertools
import json
import logging
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from t2t import loading, runtime
from t2t.checkpoints import checkpoint, experiment, lock, pretrained, store
from t2t.checkpoints.checkpoint import Checkpoint
from t2t.checkpoints.run_folder import Names
from t2t.data_generators.engine.manifest import find_shards
from t2t.errors import UserError
from t2t.exporting import exports
from t2t.hparams import HParams
from t2t.inference import task_kind
from t2t.inference.decode_hparams import with_defaults
from t2t.inference.loaded_model import LoadedModel
from t2t.inference.output_format import OutputOptions
from t2t.training.cluster import find_cluster, reporting_lost_machines, require_consent_to_listen
from t2t.training.executor import Executor
from t2t.training.options import (
    DECODE_SCHEDULES,
    EVAL_SCHEDULES,
    SERVER_SCHEDULE,
    TRAINING_SCHEDULES,
    TrainingOptions,
)

logger = logging.getLogger(__name__)

Results = dict[str, Any]  # A step, and its scores if it was evaluated.


@dataclasses.dataclass(frozen=True)
class Job:
    folder: str
    names: Names
    options: TrainingOptions
    decode_options: HParams
    decode_overrides: str = ""
    output_options: OutputOptions = dataclasses.field(default_factory=OutputOptions)
    checkpoint_path: str | None = None
    flags_text: str = ""
    executor: Executor = dataclasses.field(default_factory=Executor)
    prints_scores: bool = True

    def decode_options_for(self, run: experiment.Experiment) -> HParams:
        return with_defaults(self.decode_options, self.decode_overrides, run.task.decode_hparams)


def run_job(job: Job, generate_data: Callable[[], None] | None = None) -> Results:
    """Checks the settings, then generates any data, and only then imports the back end.

    It returns the results of the last checkpoint.
    """
    schedule = job.options.schedule
    if schedule in (*TRAINING_SCHEDULES, SERVER_SCHEDULE):
        return _run_worker(job, generate_data)
    if generate_data:
        generate_data()
    runtime.prepare_process()
    if schedule in EVAL_SCHEDULES:
        return evaluate_checkpoints(job, _split(job, EVAL_SCHEDULES[schedule]), records=True)
    return _decode_checkpoints(job, DECODE_SCHEDULES[schedule])


def _run_worker(job: Job, generate_data: Callable[[], None] | None) -> Results:
    """Does this machine's part in a training, alone or in a cluster."""
    if pretrained.find(job.folder):
        raise UserError(
            f"{job.folder} is a pretrained model. Give it as --warm_start_from, and choose a new "
            "--output_dir."
        )
    cluster = find_cluster(job.options.devices)
    if cluster:
        require_consent_to_listen(job.options.devices)
    if cluster and cluster.only_serves:
        runtime.import_tensorflow()
        from t2t.training.tensorflow.strategies import serve

        serve(cluster)
    if job.options.schedule == SERVER_SCHEDULE:
        raise UserError(
            f"--schedule={SERVER_SCHEDULE} is for a parameter server that TF_CONFIG names."
        )
    if generate_data and cluster and not cluster.servers:
        raise UserError("Several workers would all generate the data. Run t2t-datagen first.")

    is_chief = cluster is None or cluster.is_chief
    with lock.hold(job.folder) if is_chief else contextlib.nullcontext():
        names, hparams = experiment.plan_training(
            job.folder, job.names, job.options.warm_start_from
        )
        if generate_data:
            generate_data()
        runtime.prepare_process()
        run = experiment.start_training(
            job.folder, names, hparams, job.options.warm_start_from, not job.names.hparams_set
        )
        exporting = job.options.export_saved_model and is_chief
        if exporting:
            exports.check(run, job.decode_options_for(run))
        runtime.import_backend(run.suits_onednn)
        with reporting_lost_machines() if cluster else contextlib.nullcontext():
            results = _train(job, run)
        if exporting:
            lock.confirm(job.folder)
            logger.info("Exported %s.", exports.write_best(job.folder, job.decode_options_for(run)))
    return results


def evaluate_checkpoints(job: Job, split: str, records: bool = False) -> Results:
    """Reports each checkpoint, and returns the last. With `records`, TensorBoard gets them too."""
    if job.options.devices.use_tpu and not job.options.devices.use_tpu_estimator:
        logger.warning("Without --use_tpu_estimator, evaluation runs on the CPU or a GPU.")
    checkpoints = _checkpoints(job, job.options.eval_timeout_mins)
    first = next(checkpoints)
    run, _ = loading.find_member(job.folder, job.names, first.path)
    run.problem.data_files(run.data_dir, split)

    runtime.import_backend(run.suits_onednn)
    from t2t.checkpoints.restore import restore

    model = run.build_model()
    model.repeats_original_scores = not first.is_native
    evaluator = job.executor.evaluator(run, model, split, job.decode_overrides)
    for found in itertools.chain([first], checkpoints):
        step = restore(model, found).step
        scores = evaluator.evaluate(
            job.options.eval_steps or None, job.options.eval_decode_examples
        )
        evaluator.log_scores(step, scores)
        if records:
            evaluator.record_scores(step, scores)
            evaluator.record_samples(step, job.options.eval_samples)
        results = _report(job, step, scores, evaluator.details)
    return results


def _train(job: Job, run: experiment.Experiment) -> Results:
    from t2t.training.trainer import Trainer

    options = job.options
    if options.schedule == "test":
        options = dataclasses.replace(options, train_steps=1, eval_steps=1, eval_decode_examples=8)
    evaluates = options.schedule != "train" and _has_dev_set(run, options)
    trainer = Trainer(run, options, job.executor, evaluates, job.decode_overrides)
    decoder = functools.cache(lambda: job.executor.decoder(run, trainer.evaluated_model))

    def decode_dev_set() -> None:
        model = decoder()
        model.step = trainer.step
        _decode(job, model, options.eval_split)

    trainer.train(
        job.flags_text, decode_dev_set if options.schedule == "train_eval_and_decode" else None
    )
    if trainer.evaluator and trainer.scores:
        return _report(job, trainer.step, trainer.scores, trainer.evaluator.details)
    return {"step": trainer.step}


def _decode_checkpoints(job: Job, split: str | None) -> Results:
    if split is None and not job.decode_options.decode_from_file:
        raise UserError(f"--schedule={job.options.schedule} needs --decode_from_file.")
    for found in _checkpoints(job, job.decode_options.decode_timeout_mins):
        model = job.executor.load([loading.find_member(job.folder, job.names, found.path)])
        _decode(job, model, split and _split(job, split))
    return {"step": model.step}


def _decode(job: Job, model: LoadedModel, split: str | None) -> None:
    """Without a split, it reads `decode_from_file`."""
    kind, options = task_kind.of(model.experiment), job.decode_options_for(model.experiment)
    if split:
        kind.decode_split(model, split, options, job.output_options)
    else:
        kind.decode_file(model, options, job.output_options)


def _checkpoints(job: Job, wait_minutes: float) -> Iterator[Checkpoint]:
    """Yields the checkpoint that decoding takes or, for a continuous schedule, each new one."""
    if job.checkpoint_path or not job.options.schedule.startswith("continuous"):
        folder = pretrained.as_run_folder(job.folder)
        yield store.choose_intact(folder, job.checkpoint_path, prefer_best=True)
        return
    found = None
    seconds = math.inf if wait_minutes < 0 else wait_minutes * 60
    for found in store.only_intact(checkpoint.watch(job.folder, seconds, skip_backlog=True)):
        yield found
        if found.step >= job.options.train_steps:
            return
    if found is None:
        raise UserError(f"No checkpoint appeared in {job.folder} within {wait_minutes:g} minutes.")


def _split(job: Job, name: str) -> str:
    return job.options.eval_split if name == "eval" else name


def _has_dev_set(run: experiment.Experiment, options: TrainingOptions) -> bool:
    """A dev set may be absent. One that is incomplete, or that a flag relies on, is an error."""
    try:
        run.problem.data_files(run.data_dir, options.eval_split)
    except UserError as error:
        is_needed = options.eval_use_test_set or options.eval_early_stopping_steps
        if is_needed or find_shards(run.problem.filepattern(run.data_dir, options.eval_split)):
            raise
        logger.warning("%s Training continues without evaluation.", error)
        return False
    return True


def _report(
    job: Job, step: int, scores: Mapping[str, float], details: Mapping[str, Any]
) -> Results:
    finite = {name: value if math.isfinite(value) else None for name, value in scores.items()}
    results = {"step": step, **finite, **details}
    if job.prints_scores:
        print(json.dumps(results), flush=True)
    return results
