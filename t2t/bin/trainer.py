"""t2t-trainer: trains a model, and evaluates it as it goes."""

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING

from absl import flags

from t2t.bin import data_flags, device_flags, flag, legacy_flags, run_flags, usr_flags
from t2t.bin.command import Command, require
from t2t.errors import UserError, did_you_mean
from t2t.training import cluster
from t2t.training.options import (
    DECODE_SCHEDULES,
    EVAL_SCHEDULES,
    SERVER_SCHEDULE,
    TRAINING_SCHEDULES,
    TrainingOptions,
)

if TYPE_CHECKING:
    from t2t.training.jobs import Job, Results

_FLAGS = [
    flag.string("schedule", "What to do: train, evaluate, continuous_eval and so on."),
    flag.integer("train_steps", "The step at which training ends."),
    flag.number("train_minutes", "End training after this many minutes.", minimum=1e-6),
    flag.boolean("generate_data", "Run t2t-datagen first."),
    *data_flags.DOWNLOAD_FLAGS,
    flag.path_or_hub(
        "warm_start_from",
        "A run folder or a checkpoint to take the first weights from. For a family that has "
        "pretrained models, also the folder of one, or hf://OWNER/NAME.",
    ),
    flag.boolean("warm_start_optimizer", "Also take the step and the optimizer's state from it."),
    flag.integer("local_eval_frequency", "The steps between checkpoints with their evaluations."),
    flag.number("eval_throttle_seconds", "Skip an evaluation that comes sooner after the last."),
    flag.integer("eval_steps", "The maximum number of batches per evaluation. 0 is all."),
    flag.integer("eval_decode_examples", "The maximum number of examples decoded per evaluation."),
    flag.integer("eval_samples", "How many generated samples an evaluation gives TensorBoard."),
    flag.number("eval_timeout_mins", "How long to wait for a checkpoint. -1 is forever.", None, -1),
    flag.integer("eval_early_stopping_steps", "Stop after this many steps without improvement."),
    flag.string(
        "eval_early_stopping_metric",
        "The metric that must improve (default: loss). It also picks the best checkpoint.",
    ),
    flag.number(
        "eval_early_stopping_metric_delta", "The smallest gain that counts. Default: any gain."
    ),
    flag.boolean(
        "eval_early_stopping_metric_minimize",
        "Whether lower is better. Default: by the metric's name.",
    ),
    flag.number("save_checkpoints_secs", "Also save a checkpoint at this interval, in seconds."),
    flag.integer("keep_checkpoint_max", "How many recent checkpoints to keep. 0 is all."),
    flag.number("keep_checkpoint_every_n_hours", "Also keep one checkpoint per this many hours."),
    flag.integer("log_step_count_steps", "The steps between two summaries for TensorBoard."),
    flag.boolean("pack_examples", "Fill rows with several examples, where that changes no loss."),
    flag.boolean("export_saved_model", "At the end, export the best checkpoint to export/best."),
    flag.boolean("run_eagerly", "Run without a graph, for debugging. It is slow."),
    flag.boolean("profile", "Record steps 10 to 20 for TensorBoard's profiler."),
]
# Each flag that is a field of `TrainingOptions` takes its default from there.
TRAINING_FLAGS = [
    dataclasses.replace(one, default=getattr(TrainingOptions, one.name, one.default))
    for one in _FLAGS
]


def training_options(values: flags.FlagValues) -> TrainingOptions:
    names = {field.name for field in dataclasses.fields(TrainingOptions)} - {"devices"}
    given = {name: getattr(values, name) for name in names}
    return TrainingOptions(**given, devices=device_flags.options(values))


def set_up(values: flags.FlagValues, command: Command, folder: str) -> bool:
    """Calls `run_flags.set_up`, with the settings that the run in `folder` remembers."""
    from t2t.bin import resume

    if not folder or values.schedule not in TRAINING_SCHEDULES:
        return run_flags.set_up(values)
    resume.recall_flags(values, command.flags, folder)
    if has_work := run_flags.set_up(values):
        resume.recall_gin(values, folder)
    return has_work


def job(values: flags.FlagValues, command: Command) -> "Job":
    from t2t.training.jobs import Job

    return Job(
        values.output_dir,
        run_flags.names(values),
        training_options(values),
        run_flags.decode_options(values),
        values.decode_hparams,
        run_flags.output_options(values),
        values.checkpoint_path,
        flags_text=flag.flagfile(values, command.flags),
        executor=device_flags.executor(values),
    )


def data_generator(values: flags.FlagValues) -> Callable[[], None] | None:
    """Returns what --generate_data asks for, to be called once the settings are checked."""
    if not values.generate_data:
        given = {one.name for one in data_flags.FLAGS if values[one.name].value}
        if given and given - usr_flags.declared(values.t2t_usr_dir):
            raise UserError(
                "--source and its companions describe data to make. Add --generate_data."
            )
        return None
    require(values, "problem", "data_dir")

    def generate() -> None:
        data_flags.set_default_vocabulary(values, values.model, values.warm_start_from)
        data_flags.generate_from_flags(values)

    return generate


def train(values: flags.FlagValues, prints_scores: bool = False) -> "Results":
    if not set_up(values, COMMAND, values.output_dir):
        return {}
    from t2t.training.jobs import run_job

    if values.schedule != SERVER_SCHEDULE:
        require(values, "output_dir")
    known = [*TRAINING_SCHEDULES, *EVAL_SCHEDULES, *DECODE_SCHEDULES, SERVER_SCHEDULE]
    if values.schedule not in known:
        hint = did_you_mean(values.schedule, known) or f" t2t has: {', '.join(known)}."
        raise UserError(f"There is no --schedule={values.schedule}.{hint}")
    generate_data = data_generator(values)
    planned = dataclasses.replace(job(values, COMMAND), prints_scores=prints_scores)
    return run_job(planned, generate_data)


def _main(values: flags.FlagValues) -> None:
    try:
        train(values, prints_scores=True)
    except cluster.ClusterBroken as cause:
        cluster.restart_process(cause)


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
    _main,
)
