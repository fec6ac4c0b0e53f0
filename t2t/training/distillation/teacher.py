"""Opens the teacher that a student's hparams name."""

import dataclasses
import itertools
import logging
import math
from typing import Any

import numpy as np

from t2t import loading, registry, settings
from t2t.checkpoints import checkpoint, run_folder
from t2t.checkpoints.experiment import Experiment, is_other_direction
from t2t.checkpoints.run_folder import Names
from t2t.data_generators.modality_type import ModalityType
from t2t.errors import UserError
from t2t.io import files
from t2t.text.text_encoder import EOS_ID, PAD_ID, strip_ids

logger = logging.getLogger(__name__)

_SIDES = ("inputs", "targets")
_PROBE_PAIRS, _PROBE_LENGTH = 16, 64
_CLEARLY_LOWER = 0.7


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
    trained = restored_model(teacher, chosen)
    if learned_other_data(teacher, run):
        check_direction(teacher, trained, run)
    student.learn_from(trained)
    logger.info(
        "Learning from %s, with task_balance=%g and distill_temperature=%g.",
        chosen.path, student.hparams.task_balance, student.hparams.distill_temperature,
    )  # fmt: skip
    return student


def open_teacher(folder: str, student: Experiment) -> loading.Member:
    """Returns the teacher with its best checkpoint, or else its newest."""
    if not checkpoint.newest(folder):
        raise UserError(
            f"The teacher's folder {folder} holds no checkpoint. Name another with t2t-distill "
            "--teacher_dir, or train on alone with t2t-trainer --hparams=teacher_dir="
        )
    saved, hparams = run_folder.read(folder), student.hparams
    stored = saved.names
    has_other_problem = stored.problem not in (None, student.problem_name)
    if stored.problem and is_other_direction(stored.problem, student.problem_name):
        raise UserError(
            f"The teacher in {folder} learned {stored.problem}, and the student is to learn "
            f"{student.problem_name}, which is another direction."
        )
    # A folder of Tensor2Tensor has no vocabulary, and its data may have moved.
    has_data = has_other_problem and stored.data_dir and files.is_dir(stored.data_dir)
    names = Names(
        stored.problem or student.problem_name,
        stored.model or hparams.get("teacher_model"),
        None if saved.hparams else stored.hparams_set or hparams.get("teacher_hparams"),
        data_dir=None if has_data else student.data_dir,
    )
    if not names.model or not (saved.hparams or names.hparams_set):
        raise UserError(
            f"{folder} does not tell its model. Give --hparams=teacher_model=M,teacher_hparams=SET."
        )
    with settings.in_place_of_gin_hparams({}):
        teacher, chosen = loading.find_member(folder, names)
    if has_other_problem:
        logger.info("The teacher learned %s, not %s.", stored.problem, student.problem_name)
    return teacher, chosen


def learned_other_data(teacher: Experiment, student: Experiment) -> bool:
    """Whether a text teacher learned from other data than a student that has yet to start."""
    has_texts = all(
        run.task.modalities.get(side) == ModalityType.SYMBOL and side in run.encoders
        for run in (teacher, student)
        for side in _SIDES
    )
    stored = run_folder.read(teacher.folder).names
    folders = {files.canonical(one or "") for one in (stored.data_dir, student.data_dir)}
    is_other = stored.problem != student.problem_name or len(folders) > 1
    is_plain = teacher.hparams.prepend_mode == "none" and not teacher.task.shapes
    return has_texts and is_other and is_plain and not checkpoint.newest(student.folder)


def check_direction(teacher: Experiment, model: Any, student: Experiment) -> None:
    """Tries the teacher on the student's data, since names need not tell a direction."""
    from t2t.pipeline.examples import Split

    split = Split(student.problem, student.task, student.hparams, student.data_dir or "", "train")
    examples = list(itertools.islice(split.unpacked_examples(), _PROBE_PAIRS))
    sources, targets = (texts_of(student, side, examples) for side in _SIDES)
    try:
        forward = _loss(teacher, model, sources, targets)
        backward = _loss(teacher, model, targets, sources)
    except KeyError:  # A word list that cannot encode the other language settles the direction.
        return
    guessing = math.log(teacher.task.vocab_sizes["targets"])
    if backward < _CLEARLY_LOWER * min(forward, guessing):
        raise UserError(
            f"The teacher in {teacher.folder} learned the other direction. Its loss on the "
            f"student's pairs is {forward:.1f}, and {backward:.1f} with their sides swapped."
        )
    if forward > guessing and teacher.problem_name != student.problem_name:
        raise UserError(
            f"The teacher in {teacher.folder} learned {teacher.problem_name}, and predicts the "
            f"targets of {student.problem_name} worse than guessing does."
        )


def texts_of(student: Experiment, side: str, examples: list[dict[str, Any]]) -> list[str]:
    """The teacher is given text, so it may have another vocabulary."""
    decode = student.encoders[side].decode
    return [decode(strip_ids(one[side].tolist(), [EOS_ID, PAD_ID])) for one in examples]


def _loss(teacher: Experiment, model: Any, sources: list[str], targets: list[str]) -> float:
    features = {}
    for side, texts in zip(_SIDES, (sources, targets), strict=True):
        rows = [[*teacher.encoders[side].encode(text), EOS_ID][:_PROBE_LENGTH] for text in texts]
        features[side] = np.array(
            [row + [PAD_ID] * (_PROBE_LENGTH - len(row)) for row in rows], "int32"
        )
    output = model(features, training=False)
    return float(output.losses["targets"] / np.sum(output.weights)) / teacher.task.loss_multiplier


def _difference(teacher: Experiment, student: Experiment) -> str | None:
    def properties(run: Experiment) -> dict[str, object]:
        return {
            "their features": run.task.modalities,
            "their vocabularies or classes": (run.task.vocab_sizes, run.fingerprints),
            "prepend_mode": run.hparams.prepend_mode,
        }

    theirs = properties(teacher)
    return next(
        (name for name, value in properties(student).items() if theirs[name] != value), None
    )
