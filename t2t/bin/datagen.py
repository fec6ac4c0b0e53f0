"""t2t-datagen: writes a problem's vocabulary and examples into a data folder."""

import fnmatch
import functools
import shlex

from absl import flags

from t2t.bin import data_flags, flag, legacy_flags
from t2t.bin.command import Command, require
from t2t.data_generators.engine.runners import Runner
from t2t.data_generators.engine.session import DEFAULT_SEED
from t2t.errors import UserError
from t2t.io import files

_ENVIRONMENTS = "To record an environment, use --problem=gym_rollouts with --env and --env_frames."
_CORPUS = "t2t lacks the problems that read this corpus. See docs/problems.md to write one."

FLAGS = [
    flag.string("problem", "A problem's name, several with commas, or a prefix and *."),
    flag.path("data_dir", "The folder for the shards and the vocabulary."),
    *data_flags.DOWNLOAD_FLAGS,
    *data_flags.FLAGS,
    *legacy_flags.DATA_SET_FLAGS,
    flag.path("t2t_usr_dir", "A Python package that registers your own problems."),
    flag.integer("random_seed", "The seed for shuffling and for random problems.", DEFAULT_SEED),
    flag.string("exclude_problems", "Leave out problems whose names hold one of these: a,b."),
    flag.boolean("only_list", "Print the names of the chosen problems, and generate nothing."),
    flag.integer("task_id", "Run only this task: of a text problem, one shard.", -1, minimum=-1),
    flag.integer("task_id_start", "The first of a range of tasks to run.", -1, minimum=-1),
    flag.integer("task_id_end", "The task at which that range stops.", -1, minimum=-1),
    flag.integer("num_concurrent_processes", "Jobs to run at once. Default: all cores.", None, 1),
    flag.string(
        "beam_pipeline_options",
        "Run on Apache Beam with these options: '--runner=NAME --direct_num_workers=4'.",
    ),
    flag.refused("num_shards", 0, "A problem's dataset_splits gives its numbers of shards."),
    flag.obsolete("max_cases", 0, "It never applied to registered problems, and has no effect."),
    flag.refused("env_problem_max_env_steps", 0, _ENVIRONMENTS),
    flag.refused("env_problem_batch_size", 0, _ENVIRONMENTS),
    flag.refused("timit_paths", "", _CORPUS),
    flag.refused("parsing_path", "", _CORPUS),
    flag.obsolete("logtostderr", False, "Logs always go to standard error."),
    flag.obsolete("alsologtostderr", False, "Logs always go to standard error."),
]


def _generate(values: flags.FlagValues) -> None:
    from t2t.compat.usr_dir import import_usr_dir

    require(values, "problem", *([] if values.only_list else ["data_dir"]))
    import_usr_dir(values.t2t_usr_dir)
    runner = _runner(values)
    for name in _chosen_problems(values.problem, values.exclude_problems or ""):
        if values.only_list:
            print(name)
            continue
        data_flags.generate_from_flags(
            values,
            name,
            task_id=_tasks(values),
            seed=values.random_seed,
            processes=values.num_concurrent_processes,
            runner=runner,
        )


def _runner(values: flags.FlagValues) -> Runner | None:
    if values.beam_pipeline_options is None:
        return None
    from t2t.compat.usr_dir import import_usr_dir
    from t2t.data_generators.beam_runner import BeamRunner

    try:
        options = shlex.split(values.beam_pipeline_options)
    except ValueError as error:
        raise UserError(f"Cannot read --beam_pipeline_options: {error}.") from error
    usr_dir = values.t2t_usr_dir and files.absolute(values.t2t_usr_dir)
    return BeamRunner(options, functools.partial(import_usr_dir, usr_dir) if usr_dir else None)


def _chosen_problems(patterns: str, excluded: str) -> list[str]:
    from t2t import registry

    names = []
    for pattern in filter(None, map(str.strip, patterns.split(","))):
        if "*" in pattern:
            names += fnmatch.filter(registry.list_problems(), pattern)
        else:
            registry.problem(pattern)  # Refuses an unknown name before any work is done.
            names.append(registry.parse_problem_name(pattern).base_name)
    parts = list(filter(None, excluded.split(",")))
    chosen = [name for name in dict.fromkeys(names) if not any(part in name for part in parts)]
    if not chosen:
        raise UserError(f"--problem={patterns} chooses nothing. See --problem='*' --only_list.")
    return chosen


def _tasks(values: flags.FlagValues) -> int | range:
    start, end = values.task_id_start, values.task_id_end
    if start == end == -1:
        return values.task_id
    if not 0 <= start < end or values.task_id != -1:
        raise UserError("Give --task_id, or else --task_id_start and a greater --task_id_end.")
    return range(start, end)


COMMAND = Command("t2t-datagen", "Generates a problem's data for training.", FLAGS, _generate)
