"""t2t-trainer: trains a model, and evaluates it as it goes."""

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING

from absl import flags

from t2t.bin import data_flags, device_flags, flag, legacy_flags, run_flags
from t2t.bin.command import Command, require
from t2t.errors import UserError, did_you_mean
from t2t.training import rejoin
from t2t.training.options import TRAINING_SCHEDULES, TrainingOptions

if TYPE_CHECKING:
    from t2t.training.schedules import Job

_DEFAULT = TrainingOptions()

TRAINING_FLAGS = [
    flag.string(
        "schedule",
        "What to do: train, evaluate, continuous_eval... See docs/training.md.",
        _DEFAULT.schedule,
    ),
    flag.integer("train_steps", "The step at which training ends.", _DEFAULT.train_steps),
    flag.number(
        "train_minutes", "End this command's training after so many minutes.", minimum=1e-6
    ),
    flag.boolean("generate_data", "Run datagen first."),
    *data_flags.DOWNLOAD_FLAGS,
    flag.path_or_hub(
        "warm_start_from",
        "A run folder or a checkpoint to take the first weights from. For bert, also a pretrained "
        "model's folder, or hf://OWNER/NAME.",
    ),
    flag.boolean("warm_start_optimizer", "Take its step and its optimizer's state too."),
    flag.integer(
        "local_eval_frequency",
        "Save and evaluate every so many steps.",
        _DEFAULT.local_eval_frequency,
    ),
    flag.number("eval_throttle_seconds", "Skip evaluations that come sooner than this.", 0),
    flag.integer(
        "eval_steps", "The most batches an evaluation reads. 0 is all.", _DEFAULT.eval_steps
    ),
    flag.integer(
        "eval_decode_examples", "The most examples that it decodes.", _DEFAULT.eval_decode_examples
    ),
    flag.integer(
        "eval_samples", "The images that it draws for TensorBoard.", _DEFAULT.eval_samples
    ),
    flag.number(
        "eval_timeout_mins",
        "How long to wait for a checkpoint. -1 is for ever.",
        _DEFAULT.eval_timeout_mins,
        -1,
    ),
    flag.integer("eval_early_stopping_steps", "Stop after so many steps without improvement."),
    flag.string(
        "eval_early_stopping_metric",
        "What must improve (default: loss). It also picks the best checkpoint.",
    ),
    flag.number(
        "eval_early_stopping_metric_delta",
        "How much it must improve by. Default: any gain counts.",
        _DEFAULT.eval_early_stopping_metric_delta,
    ),
    flag.boolean(
        "eval_early_stopping_metric_minimize",
        "Whether lower is better. Default: by the metric's name.",
        None,
    ),
    flag.number("save_checkpoints_secs", "Also save every so many seconds.", 0),
    flag.integer(
        "keep_checkpoint_max",
        "How many recent checkpoints stay. 0 is all.",
        _DEFAULT.keep_checkpoint_max,
    ),
    flag.number("keep_checkpoint_every_n_hours", "Also keep one checkpoint for each such period."),
    flag.integer(
        "log_step_count_steps",
        "Write to TensorBoard every so many steps.",
        _DEFAULT.log_step_count_steps,
    ),
    flag.boolean(
        "pack_examples", "Fill rows with several examples, where that changes no loss.", True
    ),
    flag.boolean("export_saved_model", "At the end, export the best checkpoint to export/best."),
    flag.boolean("run_eagerly", "Run each operation at once, for debugging. It is slow."),
    flag.boolean("profile", "Record steps 10 to 20 for TensorBoard's profiler."),
]


def training_options(values: flags.FlagValues) -> TrainingOptions:
    names = {field.name for field in dataclasses.fields(TrainingOptions)} - {"devices"}
    given = {name: getattr(values, name) for name in names}
    return TrainingOptions(**given, devices=device_flags.options(values))


def set_up(values: flags.FlagValues, command: Command, folder: str) -> bool:
    """Is `run_flags.set_up`, with the settings that the run in `folder` remembers."""
    from t2t.bin import resume

    if not folder or values.schedule not in TRAINING_SCHEDULES:
        return run_flags.set_up(values)
    resume.recall_flags(values, command.flags, folder)
    if has_work := run_flags.set_up(values):
        resume.recall_gin(values, folder)
    return has_work


def job(values: flags.FlagValues, command: Command) -> "Job":
    from t2t.training.schedules import Job

    return Job(
        values.output_dir,
        run_flags.names(values),
        training_options(values),
        run_flags.decode_options(values),
        values.decode_hparams,
        run_flags.habits(values),
        values.checkpoint_path,
        flags_text="".join(
            values[one.name].serialize() + "\n"
            for one in command.flags
            if values[one.name].value != one.default
        ),
        backend=device_flags.backend(values),
    )


def data_generator(values: flags.FlagValues) -> Callable[[], None] | None:
    """Returns what --generate_data asks for, to be called once the settings are checked."""
    if not values.generate_data:
        if any(values[one.name].value for one in data_flags.FLAGS):
            raise UserError(
                "--source and its companions describe data to make. Add --generate_data."
            )
        return None
    require(values, "problem", "data_dir")

    def generate() -> None:
        data_flags.suit_vocabulary(values, values.model, values.warm_start_from)
        data_flags.generate_from_flags(values)

    return generate


def _train(values: flags.FlagValues) -> None:
    if not set_up(values, COMMAND, values.output_dir):
        return
    from t2t.training import schedules

    if values.schedule != schedules.SERVING:
        require(values, "output_dir")
    known = [*schedules.TRAINING, *schedules.EVALUATING, *schedules.DECODING, schedules.SERVING]
    if values.schedule not in known:
        hint = did_you_mean(values.schedule, known) or f" t2t has: {', '.join(known)}."
        raise UserError(f"There is no --schedule={values.schedule}.{hint}")
    generate_data = data_generator(values)
    try:
        schedules.run_schedule(job(values, COMMAND), generate_data)
    except rejoin.ClusterBroken as cause:
        rejoin.start_again(cause)


COMMAND = Command(
    "t2t-trainer",
    "Trains a model, and evaluates it as it goes.",
    [
        *run_flags.SETTINGS,
        *TRAINING_FLAGS,
        *data_flags.FLAGS,
        *run_flags.FILES,
        run_flags.CHECKPOINT,
        flag.obsolete("worker_id", 0, "TF_CONFIG describes the cluster."),
        *legacy_flags.FLAGS,
    ],
    _train,
)
