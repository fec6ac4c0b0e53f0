"""What t2t-distill does: it trains the teacher and then the student, each as an ordinary run."""

import contextlib
import dataclasses
import json
import logging
import os
import re
from collections.abc import Callable
from typing import Any

from t2t import registry, runtime, settings
from t2t.checkpoints import checkpoint, experiment, run_folder, store
from t2t.checkpoints.experiment import Experiment
from t2t.checkpoints.run_folder import Names
from t2t.errors import UserError
from t2t.hparams import HParams, keys, parse_assignments
from t2t.io import files
from t2t.training.cluster import find_cluster
from t2t.training.distillation import sequences
from t2t.training.jobs import Job, run_job
from t2t.training.options import DeviceOptions

logger = logging.getLogger(__name__)

_TEACHER_KEYS = ("teacher_model", "teacher_hparams")
_PLAN_KEYS = {*keys.DISTILLATION_PLAN, *_TEACHER_KEYS, "distill_phase", "num_classes"}
_STUDENT_KEYS = ("task_balance", "distill_temperature")
_TEACHER_FILE, _WEIGHTS = "teacher.json", "teacher_weights"  # In the student's folder.
# The prefixes of the keys that a distillation hparams set imposes on both runs.
_TRAINING_KEYS = (
    *("batch_", "clip_grad_norm", "grad_noise_scale", "initializer", "learning_rate"),
    *("optimizer", "use_fixed_batch_size", "weight_decay"),
)


@dataclasses.dataclass(frozen=True)
class Request:
    """The flags of t2t-distill that the trainer lacks."""

    teacher_dir: str | None = None
    student_dir: str | None = None
    skip_teacher_training: bool = False
    distill_sequences: bool = False
    engine: str | None = None


@dataclasses.dataclass(frozen=True)
class Phase:
    folder: str
    names: Names
    values: dict[str, Any]  # Hparams, which only `names.hparams` overrides.

    def applied(self) -> contextlib.AbstractContextManager[None]:
        return settings.in_place_of_gin_hparams(self.values)

    def plan(self) -> tuple[Names, HParams]:
        with self.applied():
            return experiment.plan_training(self.folder, self.names)

    def run(self, job: Job) -> None:
        with self.applied():
            run_job(dataclasses.replace(job, folder=self.folder, names=self.names))


def distill(job: Job, request: Request, generate_data: Callable[[], None] | None = None) -> None:
    """Checks both runs' settings before either starts."""
    teacher, student = plan_phases(job, request)
    planned = student.plan()
    if trains_teacher := _trains_teacher(teacher, student, request):
        teacher.plan()
    _check_devices(job.options.devices, trains_teacher, request.distill_sequences)
    if generate_data:
        generate_data()
    runtime.prepare_process()
    run = experiment.start_training(student.folder, *planned)
    if request.distill_sequences:
        sequences.check_problem(run)
    elif run.hparams.get("task_balance") == 1 and not run.hparams.get("distill_data_dir"):
        logger.warning("With task_balance=1 the student learns nothing from the teacher.")

    if trains_teacher:
        logger.info("Training the teacher in %s.", teacher.folder)
        options = dataclasses.replace(job.options, warm_start_from=None)
        names = dataclasses.replace(teacher.names, problem=run.problem_name, data_dir=run.data_dir)
        dataclasses.replace(teacher, names=names).run(dataclasses.replace(job, options=options))
    chosen = store.choose_intact(teacher.folder, prefer_best=True)
    teacher_record = {_WEIGHTS: store.weights_digest(chosen)[:12]}
    if request.distill_sequences:
        decoding = run, teacher.folder, job.decode_options_for(run), request.engine
        outputs = student.values["distill_data_dir"] = sequences.outputs_folder(*decoding)
        _refuse_stale_student(
            run, teacher_record | {"distill_data_dir": outputs}, job.options.train_steps
        )
        sequences.decode_training_set(*decoding, outputs)
    else:
        _refuse_stale_student(run, teacher_record, job.options.train_steps)
    logger.info("Training the student in %s.", student.folder)
    student.run(job)
    files.write_json(os.path.join(student.folder, _TEACHER_FILE), teacher_record)


def plan_phases(job: Job, request: Request) -> tuple[Phase, Phase]:
    """Returns the teacher's phase and the student's."""
    teacher_dir, student_dir = _folders(job.folder, request)
    given = job.names
    own = registry.hparams(given.hparams_set).values() if given.hparams_set else {}
    clauses = re.findall(r"(?:[^,\[]|\[[^\]]*\]?)+", given.hparams)
    for_plan = [one for one in clauses if one.partition("=")[0].strip() in _PLAN_KEYS]
    overrides = ",".join(one for one in clauses if one not in for_plan)
    from_gin = settings.gin_hparams()
    hparams = HParams(**{key: (own | from_gin).get(key) for key in _PLAN_KEYS})
    hparams.parse(",".join(for_plan))
    from_gin = {key: value for key, value in from_gin.items() if key not in _PLAN_KEYS}

    names = dataclasses.replace(given, hparams=overrides)
    if given.model == "distillation" or "student_hparams" in own:
        if not (hparams.student_model and hparams.student_hparams):
            raise UserError("The model distillation needs student_model and student_hparams.")
        teacher_names, for_both = names, _training_hparams(own) | from_gin
        names = dataclasses.replace(
            names, model=hparams.student_model, hparams_set=hparams.student_hparams
        )
    elif hparams.student_model or hparams.student_hparams:
        raise UserError("student_model and student_hparams need --model=distillation.")
    else:
        teacher_names, for_both = dataclasses.replace(names, hparams=""), {}
    is_new = not checkpoint.newest(teacher_dir)
    teacher_names = dataclasses.replace(
        teacher_names,
        model=hparams.teacher_model or (names.model if is_new else None),
        hparams_set=hparams.teacher_hparams or None,
    )

    is_first = not checkpoint.newest(student_dir)
    for_student: dict[str, Any] = {}
    if request.distill_sequences and is_first:
        for_student["task_balance"] = 1.0
    for_student |= {key: own[key] for key in _STUDENT_KEYS if key in own} | for_both | from_gin
    for_student |= _learning_rate(hparams.student_learning_rate)
    for_student |= {key: hparams.get(key) for key in _TEACHER_KEYS if hparams.get(key)}
    for_student["teacher_dir"] = files.absolute(teacher_dir)
    return (
        Phase(teacher_dir, teacher_names, for_both | _learning_rate(hparams.teacher_learning_rate)),
        Phase(student_dir, names, for_student),
    )


def _refuse_stale_student(
    run: Experiment, teacher_record: dict[str, str], train_steps: int
) -> None:
    """Refuses new settings for a finished student, whose old result would pass for theirs."""
    newest, saved = checkpoint.newest(run.folder), run_folder.read(run.folder).hparams
    if not (newest and saved):
        return
    path = os.path.join(run.folder, _TEACHER_FILE)
    before = keys.OPTIONAL | saved | (files.read_json(path) if files.exists(path) else {})
    after = keys.OPTIONAL | json.loads(run.hparams.to_json()) | teacher_record
    # A teacher that has moved is the same one, which its weights tell.
    ignored = {*_TEACHER_KEYS, *(["teacher_dir"] if _WEIGHTS in before else [])}
    changed = [
        key for key in sorted(before.keys() & after.keys() - ignored) if before[key] != after[key]
    ]
    if changed and newest.step >= train_steps:
        listing = "".join(f"  {key}: was {before[key]}, now {after[key]}\n" for key in changed)
        raise UserError(
            f"The student in {run.folder} has had its {newest.step:,} steps with other settings:\n"
            f"{listing}Choose a new --student_dir, or raise --train_steps to train on with these."
        )
    keeps_outputs = after["distill_data_dir"] and "distill_data_dir" not in teacher_record
    if keeps_outputs and {_WEIGHTS, "teacher_dir"}.intersection(changed):
        raise UserError(
            f"The student in {run.folder} trains on the outputs of another teacher. Add "
            "--distill_sequences for those of this one, or --hparams=distill_data_dir= for the "
            "problem's own targets."
        )


def _refuse_other_teacher(teacher: Phase) -> None:
    """Refuses new settings for a teacher that trains no further, as they would have no effect."""
    saved = run_folder.read(teacher.folder)
    rate = (saved.hparams or {}).get("learning_rate")
    is_overridden = "learning_rate" in parse_assignments(teacher.names.hparams)
    pairs = {
        "teacher_model": (saved.names.model, teacher.names.model),
        "teacher_hparams": (saved.names.hparams_set, teacher.names.hparams_set),
        "teacher_learning_rate": (
            rate,
            None if is_overridden else teacher.values.get("learning_rate"),
        ),
    }
    for key, (was, now) in pairs.items():
        if was and now and was != now:
            raise UserError(
                f"The teacher in {teacher.folder} was trained with {key}={was}, not {now}. Add "
                "--skip_teacher_training to keep it, or choose new folders to train another."
            )


def _check_devices(devices: DeviceOptions, trains_teacher: bool, decodes: bool) -> None:
    """A process can join a cluster, or split its CPU, only before it computes anything."""
    if devices.use_tpu_estimator:
        raise UserError("t2t-distill does not run with --use_tpu_estimator. Use --use_tpu.")
    is_spread = devices.use_tpu or find_cluster(devices) is not None
    if trains_teacher and is_spread:
        raise UserError("On a cluster or a TPU, train the teacher first, with t2t-trainer.")
    if decodes and (is_spread or devices.locally_shard_to_cpu):
        raise UserError(
            "--distill_sequences decodes on one device. Run it there with --train_steps=1, and "
            "then continue without that flag: the student keeps to the teacher's outputs."
        )


def _training_hparams(values: dict[str, Any]) -> dict[str, Any]:
    chosen = (key for key in values if key.startswith(_TRAINING_KEYS) and key not in keys.INERT)
    return {key: values[key] for key in chosen if values[key] is not None}


def _learning_rate(rate: float | None) -> dict[str, float]:
    return {"learning_rate": rate} if rate else {}


def _folders(root: str, request: Request) -> tuple[str, str]:
    if not root and not (request.teacher_dir and request.student_dir):
        raise UserError("Give --output_dir, or both --teacher_dir and --student_dir.")
    student = request.student_dir or os.path.join(root, "student")
    teacher = request.teacher_dir or os.path.join(root, "teacher")
    if not request.teacher_dir and not checkpoint.newest(teacher) and checkpoint.newest(student):
        teacher = (run_folder.read(student).hparams or {}).get("teacher_dir") or teacher
    if files.canonical(teacher) == files.canonical(student):
        raise UserError("The teacher and the student need a folder each.")
    return teacher, student


def _trains_teacher(teacher: Phase, student: Phase, request: Request) -> bool:
    is_trained = checkpoint.newest(teacher.folder) is not None
    if request.skip_teacher_training:
        if not is_trained:
            raise UserError(f"--skip_teacher_training needs a checkpoint in {teacher.folder}.")
        return False
    if is_trained and (checkpoint.newest(student.folder) or not teacher.names.hparams_set):
        _refuse_other_teacher(teacher)
        logger.info("The teacher in %s stays as it is.", teacher.folder)
        return False
    if not teacher.names.hparams_set:
        raise UserError(
            f"There is no teacher in {teacher.folder}. Give --teacher_dir, the folder of a trained "
            "run, or --hparams=teacher_hparams=SET to train one."
        )
    return True
