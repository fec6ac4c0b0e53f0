"""Opens the teacher that a student's hparams name."""

import dataclasses
import logging
from typing import Any

from t2t import registry, settings
from t2t.checkpoints import checkpoint, run_folder
from t2t.checkpoints.experiment import Experiment
from t2t.checkpoints.run_folder import Names
from t2t.errors import UserError
from t2t.inference import loading
from t2t.io import files

logger = logging.getLogger(__name__)


def build_student(run: Experiment) -> Any:
    """Returns the model to train: `run.build_model()`, with any teacher's term in its loss."""
    hparams = run.hparams
    if not hparams.get("teacher_dir") or hparams.get("task_balance") == 1:
        return run.build_model()
    from t2t.checkpoints.restore import restored_model
    from t2t.models.distillation import Distillation

    teacher, chosen = open_teacher(files.user_path(hparams.teacher_dir), run)
    if difference := _difference(teacher, run):
        raise UserError(
            f"The teacher in {teacher.folder} and the student differ in {difference}, so their "
            "probabilities cannot be compared. Train both on one data folder."
        )
    # The student comes first, so that it starts from the weights that it would have alone.
    complete = dataclasses.replace(run, hparams=settings.with_optional_keys(hparams))
    student = complete.build_model(Distillation.of(registry.model(run.model_name)))
    student.learn_from(restored_model(teacher, chosen))
    logger.info(
        "Learning from %s, with task_balance=%g and distill_temperature=%g.",
        chosen.path, student.hparams.task_balance, student.hparams.distill_temperature,
    )  # fmt: skip
    return student


def open_teacher(folder: str, student: Experiment) -> loading.Member:
    """Takes its best checkpoint, or else its newest."""
    if not checkpoint.newest(folder):
        raise UserError(
            f"The teacher's folder {folder} holds no checkpoint. Name another with t2t-distill "
            "--teacher_dir, or train on alone with t2t-trainer --hparams=teacher_dir="
        )
    saved, hparams = run_folder.read(folder), student.hparams
    told = saved.names
    is_apart = told.problem not in (None, student.problem_name)
    # A folder of Tensor2Tensor has no vocabulary, and its data may have moved.
    has_data = is_apart and told.data_dir and files.is_dir(told.data_dir)
    names = Names(
        told.problem or student.problem_name,
        told.model or hparams.get("teacher_model"),
        None if saved.hparams else told.hparams_set or hparams.get("teacher_hparams"),
        data_dir=None if has_data else student.data_dir,
    )
    if not names.model or not (saved.hparams or names.hparams_set):
        raise UserError(
            f"{folder} does not tell its model. Give --hparams=teacher_model=M,teacher_hparams=SET."
        )
    with settings.in_place_of_gin_hparams({}):
        teacher, chosen = loading.find_member(folder, names)
    if is_apart:
        logger.warning("The teacher learned %s, not %s.", told.problem, student.problem_name)
    return teacher, chosen


def _difference(teacher: Experiment, student: Experiment) -> str | None:
    def traits(run: Experiment) -> dict[str, object]:
        return {
            "their features": run.task.modalities,
            "their vocabularies or classes": (run.task.vocab_sizes, run.fingerprints),
            "prepend_mode": run.hparams.prepend_mode,
        }

    theirs = traits(teacher)
    return next((name for name, value in traits(student).items() if theirs[name] != value), None)
