"""t2t-avg-all: averages a run's checkpoints."""

from absl import flags

from t2t.bin import flag, run_flags
from t2t.bin.command import Command, require


def _average(values: flags.FlagValues) -> None:
    from t2t.checkpoints import average, checkpoint, experiment
    from t2t.compat.usr_dir import import_usr_dir

    require(values, "model_dir", "output_dir")
    import_usr_dir(values.t2t_usr_dir)
    if not values.wait_minutes:
        checkpoint.choose(values.model_dir, prefer_best=False)
    run = experiment.open_run(values.model_dir, run_flags.names(values))
    average.average_all(
        run, values.output_dir, values.n, values.min_steps, values.wait_minutes * 60
    )


COMMAND = Command(
    "t2t-avg-all",
    "Writes the mean of each --n consecutive checkpoints into a new run folder.",
    [
        flag.path("model_dir", "The run folder to read."),
        flag.path("output_dir", "The run folder to write.", "avg/"),
        flag.integer("n", "How many checkpoints each mean is of.", 8, minimum=1),
        flag.integer("min_steps", "Leave out the checkpoints before this step.", 0),
        flag.number("wait_minutes", "How long to wait for a further checkpoint.", 0),
        *run_flags.NAMES,
    ],
    _average,
)
