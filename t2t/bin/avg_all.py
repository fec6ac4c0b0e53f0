"""t2t-avg-all: averages a run's checkpoints."""

from absl import flags

from t2t import runtime
from t2t.bin import flag, run_flags
from t2t.bin.command import Command, require


def _average(values: flags.FlagValues) -> None:
    runtime.choose_backend(values.backend)
    from t2t.checkpoints import average, checkpoint, experiment, run_folder
    from t2t.compat.usr_dir import import_usr_dir

    require(values, "model_dir", "output_dir")
    import_usr_dir(values.t2t_usr_dir)
    # A trainer that has only just started has not yet written what kind of folder this is.
    next(checkpoint.watch(values.model_dir, values.wait_minutes * 60, skip_backlog=True), None)
    checkpoint.choose(values.model_dir, prefer_best=False)
    request = average.Request(
        values.model_dir, values.output_dir, values.n, values.min_steps, values.wait_minutes
    )
    # Tensor2Tensor's command took no names, and scripts rely on that.
    is_named = any(values[one.name].value for one in run_flags.NAMES)
    if is_named or run_folder.is_native(values.model_dir):
        average.average_run(experiment.open_run(values.model_dir, run_flags.names(values)), request)
    else:
        average.average_original(request)


COMMAND = Command(
    "t2t-avg-all",
    "Writes the mean of each --n consecutive checkpoints into a new run folder.",
    [
        flag.path("model_dir", "The run folder to read."),
        flag.path("output_dir", "The run folder to write.", "avg/"),
        flag.integer("n", "How many checkpoints go into each mean.", 8, minimum=1),
        flag.integer("min_steps", "Leave out the checkpoints before this step.", 0),
        flag.number("wait_minutes", "How long to wait for a further checkpoint.", 0),
        *run_flags.NAMES,
        run_flags.BACKEND,
    ],
    _average,
)
