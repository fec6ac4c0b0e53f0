"""t2t-distill: trains a teacher, and then a student from it."""

import os

from absl import flags

from t2t.bin import flag, trainer
from t2t.bin.command import Command
from t2t.errors import UserError
from t2t.training.options import SERVER_SCHEDULE, TRAINING_SCHEDULES

_FLAGS = [
    flag.path("teacher_dir", "The teacher's run folder. Default: OUTPUT_DIR/teacher."),
    flag.path("student_dir", "The student's run folder. Default: OUTPUT_DIR/student."),
    flag.boolean("skip_teacher_training", "Take the teacher as it is."),
    flag.boolean("distill_sequences", "Train on what the teacher decodes the training inputs to."),
    flag.choice("engine", "What decodes them. Default: tensorflow.", ["tensorflow", "ctranslate2"]),
]


def _distill(values: flags.FlagValues) -> None:
    student = values.student_dir or (
        values.output_dir and os.path.join(values.output_dir, "student")
    )
    if not trainer.set_up(values, COMMAND, student):
        return
    from t2t.training.distillation import phases

    if values.schedule not in (*TRAINING_SCHEDULES, SERVER_SCHEDULE):
        raise UserError(
            f"t2t-distill has no --schedule={values.schedule}. It has: "
            f"{', '.join(TRAINING_SCHEDULES)}. Its two folders are ordinary runs for t2t-trainer."
        )
    generate_data = trainer.data_generator(values)
    request = phases.Request(**{one.name: getattr(values, one.name) for one in _FLAGS})
    phases.distill(trainer.job(values, COMMAND), request, generate_data)


COMMAND = Command(
    "t2t-distill",
    "Trains a teacher, and then a student from it. See docs/training.md.",
    [*_FLAGS, *trainer.COMMAND.flags],
    _distill,
)
