"""What each `--schedule` does."""

import contextlib
import dataclasses
import functools
import itertools
import json
import logging
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from t2t import runtime
from t2t.checkpoints import checkpoint, experiment, lock, store
from t2t.checkpoints.checkpoint import Checkpoint
from t2t.checkpoints.run_folder import Names
from t2t.data_generators.engine.manifest import find_shards
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.inference import exports, loading
from t2t.inference.loaded_model import LoadedModel
from t2t.inference.output_format import OutputOptions
from t2t.tasks.text import decode_files, decode_splits
from t2t.training import rejoin
from t2t.training.backend import Backend
from t2t.training.cluster import find_cluster, require_consent_to_listen
from t2t.training.options import TRAINING_SCHEDULES, TrainingOptions

logger = logging.getLogger(__name__)

TRAINING = TRAINING_SCHEDULES
SERVING = "run_std_server"
# Each of the others says which split it reads; None is --decode_from_file.
EVALUATING = {
    "evaluate": "eval",
    "evaluate_on_train_data": "train",
    "continuous_eval": "eval",
    "continuous_eval_on_train_data": "train",
}
DECODING = {
    "decode": "eval",
    "continuous_decode": "eval",
    "continuous_decode_on_eval_data": "eval",
    "continuous_decode_on_train_data": "train",
    "continuous_decode_from_file": None,
}


@dataclasses.dataclass(frozen=True)
class Job:
    folder: str
    names: Names
    options: TrainingOptions
    decode_options: HParams
    decode_overrides: str = ""
    habits: OutputOptions = dataclasses.field(default_factory=OutputOptions)
    checkpoint_path: str | None = None
    flags_text: str = ""
    backend: Backend = dataclasses.field(default_factory=Backend)


def run_schedule(job: Job, generate_data: Callable[[], None] | None = None) -> None:
    """Checks the settings, then generates any data, and only then imports TensorFlow."""
    schedule = job.options.schedule
    if schedule in (*TRAINING, SERVING):
        _take_part(job, generate_data)
        return
    if generate_data:
        generate_data()
    runtime.prepare_process()
    if schedule in EVALUATING:
        evaluate_checkpoints(job, _split(job, EVALUATING[schedule]), records=True)
    else:
        _decode_checkpoints(job, DECODING[schedule])


def _take_part(job: Job, generate_data: Callable[[], None] | None) -> None:
    """Does this machine's share of a training."""
    cluster = find_cluster(job.options.devices)
    if cluster:
        require_consent_to_listen(job.options.devices)
    if cluster and cluster.only_serves:
        runtime.import_tensorflow()
        from t2t.training.strategies import serve

        serve(cluster)
    if job.options.schedule == SERVING:
        raise UserError(f"--schedule={SERVING} is for a parameter server that TF_CONFIG names.")
    if generate_data and cluster and not cluster.servers:
        raise UserError("Several workers would all generate the data. Run t2t-datagen first.")

    is_chief = cluster is None or cluster.is_chief
    with lock.hold(job.folder) if is_chief else contextlib.nullcontext():
        names, hparams = experiment.plan_training(job.folder, job.names)
        if generate_data:
            generate_data()
        runtime.prepare_process()
        run = experiment.start_training(job.folder, names, hparams, job.options.warm_start_from)
        exporting = job.options.export_saved_model and is_chief
        if exporting:
            exports.check(run, job.decode_options)
        runtime.import_tensorflow(run.suits_onednn)
        with rejoin.lost_machines_reported() if cluster else contextlib.nullcontext():
            _train(job, run)
        if exporting:
            lock.confirm(job.folder)
            logger.info("Exported %s.", exports.write_best(job.folder, job.decode_options))


def evaluate_checkpoints(job: Job, split: str, records: bool = False) -> None:
    """Prints a JSON object for each checkpoint. With `records`, TensorBoard gets it too."""
    if job.options.devices.use_tpu and not job.options.devices.use_tpu_estimator:
        logger.warning("Without --use_tpu_estimator, evaluation runs on the CPU or a GPU.")
    checkpoints = _checkpoints(job, job.options.eval_timeout_mins)
    first = next(checkpoints)
    run, _ = loading.find_member(job.folder, job.names, first.path)
    run.problem.data_files(run.data_dir, split)

    runtime.import_tensorflow(run.suits_onednn)
    from t2t.checkpoints.restore import restore
    from t2t.training.tracking import log_scores, record_scores

    model = run.build_model()
    model.repeats_original_scores = not first.is_native
    evaluator = job.backend.evaluator(run, model, split, job.decode_overrides)
    for found in itertools.chain([first], checkpoints):
        step = restore(model, found).step
        scores = evaluator.evaluate(
            job.options.eval_steps or None, job.options.eval_decode_examples
        )
        log_scores(step, scores, evaluator)
        if records:
            record_scores(run, scores, step, "eval_train" if split == "train" else "eval")
            evaluator.record_samples(step, job.options.eval_samples)
        _print_scores(step, scores, evaluator.details)


def _train(job: Job, run: experiment.Experiment) -> None:
    options = job.options
    if options.schedule == "test":
        options = dataclasses.replace(options, train_steps=1, eval_steps=1, eval_decode_examples=8)
    evaluates = options.schedule != "train" and _has_dev_set(run, options)
    trainer = job.backend.trainer(run, options, evaluates, job.decode_overrides)
    decoder = functools.cache(lambda: job.backend.decoder(run, trainer.evaluated_model))

    def decode_dev_set() -> None:
        model = decoder()
        model.step = trainer.step
        _decode(job, model, options.eval_split)

    trainer.train(
        job.flags_text, decode_dev_set if options.schedule == "train_eval_and_decode" else None
    )
    if trainer.scores:
        _print_scores(trainer.step, trainer.scores, trainer.score_details)


def _decode_checkpoints(job: Job, split: str | None) -> None:
    if split is None and not job.decode_options.decode_from_file:
        raise UserError(f"--schedule={job.options.schedule} needs --decode_from_file.")
    for found in _checkpoints(job, job.decode_options.decode_timeout_mins):
        model = job.backend.load([loading.find_member(job.folder, job.names, found.path)])
        _decode(job, model, split and _split(job, split))


def _decode(job: Job, model: LoadedModel, split: str | None) -> None:
    """Without a split, it reads `decode_from_file`."""
    options = job.decode_options
    if model.experiment.task.shapes:
        from t2t.inference import families

        options = options.replace(decode_from_file="") if split else options
        families.decode_arrays(model, options, job.habits, split or "eval")
    elif split:
        decode_splits.decode_split(model, split, options, job.habits)
    else:
        decode_files.decode_file(model, options, job.habits)


def _checkpoints(job: Job, wait_minutes: float) -> Iterator[Checkpoint]:
    """Yields the one that decoding takes or, for a continuous schedule, each until the end."""
    if job.checkpoint_path or not job.options.schedule.startswith("continuous"):
        yield store.choose_intact(job.folder, job.checkpoint_path, prefer_best=True)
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


def _print_scores(step: int, scores: Mapping[str, float], details: Mapping[str, Any]) -> None:
    finite = {name: value if math.isfinite(value) else None for name, value in scores.items()}
    print(json.dumps({"step": step, **finite, **details}), flush=True)
