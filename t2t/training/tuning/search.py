"""What t2t-tune does: it keeps trials running until enough have ended."""

import contextlib
import dataclasses
import logging
import math
import os
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from t2t import settings
from t2t.checkpoints import checkpoint, experiment
from t2t.errors import T2TError, UserError, import_extra
from t2t.hparams import parse_assignments
from t2t.io import files, locks
from t2t.metrics.corpus import higher_is_better
from t2t.models import family
from t2t.training.cluster import find_cluster
from t2t.training.interrupts import deferred_interrupts
from t2t.training.jobs import Job
from t2t.training.model_selection import describe_dev_set, reason_not_to_select
from t2t.training.options import TRAINING_SCHEDULES
from t2t.training.tuning.process import TrainerProcess
from t2t.training.tuning.space import Space
from t2t.training.tuning.study import FILE, Study, Trial, searched_keys

logger = logging.getLogger(__name__)

_SECONDS_BETWEEN_POLLS = 0.2
_SAME_REFUSALS = 3

# From the flags that a trial sets, and its slot among those that run at once, to its command.
Launcher = Callable[[dict[str, Any], int], Sequence[str]]


@dataclasses.dataclass(frozen=True)
class Request:
    """The flags of t2t-tune that the trainer lacks."""

    hparams_range: str
    autotune_objective: str | None = None
    autotune_maximize: bool | None = None
    autotune_max_trials: int = 10
    autotune_parallel_trials: int = 1
    autotune_prune: bool = True


def tune(
    job: Job,
    request: Request,
    launcher: Launcher,
    generate_data: Callable[[], None] | None = None,
) -> str:
    """Returns the best trial's --hparams."""
    import_extra("optuna", "tune")
    _check(job)
    names, hparams = experiment.plan_training(job.folder, job.names, job.options.warm_start_from)
    fixed = {*parse_assignments(job.names.hparams), *settings.gin_hparams()}
    space = Space(
        request.hparams_range,
        settings.with_optional_keys(hparams),
        fixed,
        family.of(names.model, names.hparams_set),
        searched_keys(job.folder),
    )
    if generate_data:
        generate_data()
    run = experiment.start_training(job.folder, names, hparams)
    if objection := reason_not_to_select(run, job.options):
        raise UserError(f"{objection} Tune on a dev set, such as that of a _tune problem.")
    if not (run.family.has_headline_metric or request.autotune_objective):
        raise UserError(reason_not_to_select(run, job.options, "--autotune_objective"))

    metric = (request.autotune_objective or "loss").rpartition("/")[2]
    maximize = request.autotune_maximize
    maximize = higher_is_better(metric) if maximize is None else maximize
    comparable = {
        "--problem": run.problem_name,
        "--model": run.model_name,
        "--hparams_set": run.hparams_set,
        "--hparams": job.names.hparams,
        "gin's hparams": repr(sorted(settings.gin_hparams().items())),
        "--train_steps": job.options.train_steps,
        "--train_minutes": job.options.train_minutes,
        "--autotune_objective": metric,
        **run.fingerprints,
    }
    measure = describe_dev_set(run, job.options) | {
        "--decode_hparams": job.decode_overrides,
        "gin's decode hparams": repr(sorted(settings.gin_decode_hparams().items())),
    }
    with _locked(job.folder):
        study = Study(job.folder, space, maximize, comparable, job.options.random_seed, measure)
        search = _Search(job, request, study, launcher, metric, maximize)
        search.run()
    best = study.best()
    if best is None:
        raise T2TError(f"No trial was completed. {os.path.join(job.folder, FILE)} says why.")
    logger.info(
        "The best of %d trials is %s, with %s %.4f.",
        len(study.trials), search.folder(best), metric, study.score(best),
    )  # fmt: skip
    return search.hparams(best)


@dataclasses.dataclass
class _Search:
    job: Job
    request: Request
    study: Study
    launcher: Launcher
    metric: str
    maximize: bool
    running: dict[int, tuple[Trial, TrainerProcess]] = dataclasses.field(default_factory=dict)

    def folder(self, trial: Trial) -> str:
        return os.path.join(self.job.folder, f"trial-{trial.number}")

    def hparams(self, trial: Trial) -> str:
        return ",".join(filter(None, [self.job.names.hparams.rstrip(", "), trial.hparams]))

    def run(self) -> None:
        waiting = self._trials_to_run()
        with deferred_interrupts() as interrupts:
            try:
                while not interrupts:
                    for slot in range(self.request.autotune_parallel_trials):
                        if slot not in self.running and (trial := next(waiting, None)):
                            self._start(trial, slot)
                    if not self.running:
                        return
                    time.sleep(_SECONDS_BETWEEN_POLLS)
                    for slot in list(self.running):
                        self._watch(slot, is_ending=bool(interrupts))
            finally:
                for _, process in self.running.values():
                    process.stop()
                for _, process in self.running.values():
                    process.wait()
        raise T2TError(f"{interrupts[0].name} ended the search. The same command resumes it.")

    def _trials_to_run(self) -> Iterator[Trial]:
        yield from [trial for trial in self.study.trials if trial.state == "running"]
        while len(self.study.trials) < self.request.autotune_max_trials:
            trial = self.study.propose()
            if files.list_dir(self.folder(trial)):
                raise UserError(f"{self.folder(trial)} is from another search. Move it away.")
            self.study.save()
            yield trial

    def _start(self, trial: Trial, slot: int) -> None:
        folder = self.folder(trial)
        logger.info("Trial %d runs with %s", trial.number, trial.hparams)
        flags: dict[str, Any] = {"output_dir": folder, "hparams": self.hparams(trial)}
        if not self.job.options.eval_early_stopping_metric:
            # So the objective picks the best checkpoint, and a wrong name is refused at once.
            flags["eval_early_stopping_metric"] = self.metric
            flags["eval_early_stopping_metric_minimize"] = not self.maximize
        process = TrainerProcess(self.launcher(flags, slot), folder, f"{folder}.log")
        self.running[slot] = trial, process

    def _watch(self, slot: int, is_ending: bool) -> None:
        trial, process = self.running[slot]
        status = process.status()  # First, so that a trainer that has ended has all its scores.
        scores = [one for one in process.scores(self.metric) if math.isfinite(one[1])]
        has_new_scores, trial.scores = scores != trial.scores, scores
        if status is None:
            is_midway = scores and scores[-1][0] < self.job.options.train_steps
            may_prune = has_new_scores and is_midway and self.request.autotune_prune
            if not (may_prune and self.study.should_prune(trial)):
                return
            trial.state = "pruned"
            process.stop()
        elif status == 0 and scores:
            trial.state = "complete"
        elif is_ending:  # Whoever stops the search may have stopped its trainers too.
            return
        else:
            trial.state = "failed"
            trial.error = process.error_message() if status else f"It gave no finite {self.metric}."
        self.study.save()
        process.wait()
        del self.running[slot]
        outcome = trial.error or f"{self.metric} {self.study.score(trial):.4f}"
        logger.info("Trial %d is %s: %s", trial.number, trial.state, outcome)
        if status == 2:
            self._end_if_all_are_refused(trial.error)

    def _end_if_all_are_refused(self, error: str) -> None:
        """Then the fault is in the command. Nothing is kept, so that it can be corrected."""
        trials = self.study.trials
        refused = [trial for trial in trials if trial.error == error]
        has_other_result = any(one.scores or one.error not in ("", error) for one in trials)
        if has_other_result or len(refused) < min(_SAME_REFUSALS, self.request.autotune_max_trials):
            return
        if not any(checkpoint.newest(self.folder(trial)) for trial in trials):
            files.remove(os.path.join(self.job.folder, FILE))
        raise UserError(f"The trainer refused each trial: {error}")


def _check(job: Job) -> None:
    if job.options.schedule not in set(TRAINING_SCHEDULES) - {"train"}:
        raise UserError(f"--schedule={job.options.schedule} does not both train and evaluate.")
    if find_cluster(job.options.devices) or files.is_remote(job.folder):
        raise UserError("t2t-tune runs on one machine, without TF_CONFIG, in a local --output_dir.")
    if checkpoint.newest(job.folder):
        raise UserError(f"{job.folder} holds a run. Give the search an --output_dir of its own.")


@contextlib.contextmanager
def _locked(folder: str) -> Iterator[None]:
    files.make_dirs(folder)
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(locks.exclusive(os.path.join(folder, ".tune.lock")))
        except locks.Taken as holder:
            raise UserError(f"Another search is using {folder}: {holder}.") from None
        yield
