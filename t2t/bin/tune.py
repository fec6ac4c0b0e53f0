"""t2t-tune: searches a range of hparams, and prints the best."""

import functools
import sys
from typing import Any

from absl import flags

from t2t import runtime
from t2t.bin import data_flags, flag, run_flags, trainer
from t2t.bin.command import Command, require

_FLAGS = [
    flag.string("hparams_range", "The range to search. --registry_help lists them."),
    flag.string(
        "autotune_objective", "The dev metric to improve, or its whole tag. Default: loss."
    ),
    flag.boolean(
        "autotune_maximize", "Whether higher is better. Default: by the metric's name.", None
    ),
    flag.integer("autotune_max_trials", "How many trials the search has in all.", 10, minimum=1),
    flag.integer("autotune_parallel_trials", "How many of them run at once.", 1, minimum=1),
    flag.boolean("autotune_prune", "Stop trials that fall behind the median.", True),
]
_OWN = {one.name for one in _FLAGS}
_TRAINER_FLAGS = [one for one in trainer.COMMAND.flags if one.name not in _OWN]
_DONE_ONCE = {
    "generate_data",
    *(one.name for one in [*data_flags.FLAGS, *data_flags.DOWNLOAD_FLAGS]),
}


def _tune(values: flags.FlagValues) -> None:
    if not run_flags.set_up(values):
        return
    from t2t.training.tuning import search

    require(values, "output_dir", "hparams_range")
    generate_data = trainer.data_generator(values)
    request = search.Request(**{name: getattr(values, name) for name in _OWN})
    launcher = functools.partial(_trial_command, values)
    print(search.tune(trainer.job(values, COMMAND), request, launcher, generate_data))


def _trial_command(values: flags.FlagValues, changes: dict[str, Any], slot: int) -> list[str]:
    given = {
        one.name: values[one.name].value
        for one in _TRAINER_FLAGS
        if values[one.name].value != one.default and one.name not in _DONE_ONCE
    }
    given |= changes | _resource_flags(values, slot)
    arguments = [
        f"--{name}={item}"
        for name, value in given.items()
        for item in (value if isinstance(value, list) else [value])
    ]
    # -P keeps the working folder, which may hold a tensor2tensor or a t2t, off the path.
    return [sys.executable, "-P", "-m", "t2t.bin.tune_trial", *arguments]


def _resource_flags(values: flags.FlagValues, slot: int) -> dict[str, Any]:
    count, share = values.autotune_parallel_trials, {}
    if count > 1 and not values.intra_op_parallelism_threads:
        share["intra_op_parallelism_threads"] = str(max(runtime.cores() // count, 1))
    if gpus := values.gpu_order.replace(",", " ").split():
        # `set_up` has hidden all other GPUs, so a trial counts these from 0.
        per_trial = min(values.worker_gpu, len(gpus))
        share["gpu_order"] = " ".join(
            str((slot * per_trial + n) % len(gpus)) for n in range(per_trial)
        )
    return share


COMMAND = Command(
    "t2t-tune",
    "Searches a range of hparams, and prints the best as a value for --hparams.",
    [*_FLAGS, *_TRAINER_FLAGS],
    _tune,
)
