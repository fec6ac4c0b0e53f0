"""t2t-decoder: decodes or scores text, images or video with a trained model."""

import logging
import os
import select
import stat
import sys
from typing import TYPE_CHECKING

from absl import flags

from t2t import runtime
from t2t.bin import device_flags, flag, legacy_flags, run_flags, trainer
from t2t.bin.command import Command
from t2t.errors import UserError
from t2t.io import files

if TYPE_CHECKING:
    from t2t.checkpoints.checkpoint import Checkpoint
    from t2t.hparams import HParams
    from t2t.inference.loaded_model import LoadedModel
    from t2t.inference.output_format import OutputOptions

logger = logging.getLogger(__name__)

_PREFIXES_NEED_A_FILE = "--decode_prefix_file goes with --decode_from_file or standard input."
_FLAGS = [
    *run_flags.FILES,
    *run_flags.SETTINGS,
    run_flags.CHECKPOINT,
    flag.choice(
        "engine",
        "What runs the model. Default: tensorflow, or what an export is for.",
        ["tensorflow", "ctranslate2"],
    ),
    flag.boolean("decode_interactive", "Decode what you type."),
    flag.path("score_file", "Write the loss of each line 'input<tab>target' of this file.", ""),
    flag.path("decode_prefix_file", "A line for each input, with which its output must start."),
    flag.repeated(
        "ensemble", "A further run folder or checkpoint to average with. May be repeated."
    ),
    flag.integer("decode_shards", "Read and write FILE000, FILE001... one for each worker.", 1, 1),
    flag.integer("worker_id", "Which of those shards to decode.", 0),
    flag.boolean("keep_timestamp", "Give the output the time of the checkpoint."),
    flag.boolean("decode_in_memory", "Decode the dev set for the problem's hooks only."),
]


def _decode(values: flags.FlagValues) -> None:
    if not run_flags.set_up(values):
        return
    from t2t.inference import output_format, records
    from t2t.inference.decode_hparams import decode_hparams
    from t2t.tasks.images import kinds
    from t2t.tasks.text import decode_files, decode_splits, interactive, score_files

    run_flags.require_run(values)
    options = run_flags.decode_options(values)
    if values.decode_shards > 1:
        options.shards, options.shard_id = values.decode_shards, values.worker_id
    if not 0 <= options.shard_id < max(options.shards, 1):
        raise UserError(f"Shard {options.shard_id} is not among {options.shards}, counted from 0.")
    options.decode_in_memory |= values.decode_in_memory
    if values.decode_prefix_file and (values.score_file or values.decode_interactive):
        raise UserError(_PREFIXES_NEED_A_FILE)
    reads_stdin = not (options.decode_from_file or values.score_file)
    sources = values.score_file, values.decode_prefix_file, "-" if reads_stdin else None
    if not files.is_dir(options.decode_to_file):  # A folder may be meant for images.
        records.check_outputs(options, *sources)

    model, chosen = _open_model(values)
    has_images = kinds.has_images(model.experiment)
    if not kinds.makes_images(model.experiment):
        records.check_outputs(options, *sources)
    elif values.decode_interactive:
        raise UserError("This model writes images, so --decode_interactive has nothing to show.")
    if model.defaults:  # Such as an export's search. They hold wherever --decode_hparams is silent.
        exported = decode_hparams(values.decode_hparams, model.defaults)
        for key in model.defaults.keys() - ({"seed"} if options.seed >= 0 else set()):
            options.set_hparam(key, exported.get(key))
    habits = run_flags.habits(values, chosen.is_native or has_images)
    if options.return_alignments:
        if values.score_file:
            raise UserError("return_alignments does not go with --score_file.")
        output_format.check_alignments(model, options)

    split = "test" if values.eval_use_test_set else "eval"
    if values.score_file:
        score_files.score_file(model, values.score_file, options)
    elif values.decode_interactive:
        interactive.decode_interactively(model, options, habits)
    elif has_images:
        _decode_images(values, model, options, habits, split)
    elif options.decode_from_file or (not habits.named_files and _has_piped_input(values)):
        options.decode_from_file = options.decode_from_file or "-"
        written = decode_files.decode_file(model, options, habits, values.decode_prefix_file)
        if written and values.keep_timestamp and not records.is_stream(written):
            files.copy_modified_time(chosen.main_file, written)
    elif values.decode_prefix_file:
        raise UserError(_PREFIXES_NEED_A_FILE)
    else:
        decode_splits.decode_split(model, split, options, habits)


def _decode_images(
    values: flags.FlagValues,
    model: "LoadedModel",
    options: "HParams",
    habits: "OutputOptions",
    split: str,
) -> None:
    from t2t.inference import families
    from t2t.tasks.images import kinds

    if values.decode_prefix_file or values.keep_timestamp:
        raise UserError("--decode_prefix_file and --keep_timestamp are for models of text.")
    # A generator needs no input, so it reads standard input only under --decode_from_file=-.
    may_read = not (kinds.makes_images(model.experiment) or habits.named_files)
    if not options.decode_from_file and may_read and _has_piped_input(values):
        options.decode_from_file = "-"
    names_data = bool(values.data_dir or values.eval_use_test_set)
    families.decode_arrays(model, options, habits, split, names_data)


def _open_model(values: flags.FlagValues) -> tuple["LoadedModel", "Checkpoint"]:
    from t2t.inference import loading

    folders = [values.output_dir, *map(files.user_path, values.ensemble)]
    names, checkpoint_path = run_flags.names(values), values.checkpoint_path
    if values.use_tpu_estimator:
        if values.engine == "ctranslate2":
            raise UserError("--use_tpu_estimator does not go with --engine=ctranslate2.")
        backend = device_flags.backend(values)
        members = [loading.find_member(one, names, checkpoint_path) for one in folders]
        if members[0][0].task.shapes:
            raise UserError("Images are decoded without --use_tpu_estimator. Leave it out.")
        return backend.load(members), members[0][1]
    if values.use_tpu:
        logger.warning("Without --use_tpu_estimator, decoding runs on the CPU or a GPU.")
    if not (values.score_file or values.decode_interactive):
        runtime.share_cores_among_workers()
    return loading.open_model(
        folders, names, checkpoint_path, values.engine, use_xla=bool(values.xla_compile)
    )


def _has_piped_input(values: flags.FlagValues) -> bool:
    """Jobs often inherit a pipe that stays silent. If flags speak of data, it is not awaited."""
    try:
        mode = os.fstat(sys.stdin.fileno()).st_mode
    except (AttributeError, OSError):
        return False
    if stat.S_ISCHR(mode):  # A terminal, or /dev/null.
        return False
    if not (values.data_dir or values.eval_use_test_set):
        return True
    return bool(select.select([sys.stdin], [], [], 0)[0] and sys.stdin.buffer.peek(1))  # type: ignore[union-attr]


COMMAND = Command(
    "t2t-decoder",
    "Decodes a file, standard input, the dev set or what you type. Also images and video.",
    [*_FLAGS, *run_flags.ignored(trainer.TRAINING_FLAGS, _FLAGS), *legacy_flags.FLAGS],
    _decode,
)
