"""t2t-decoder: decodes or scores text, images or video with a trained model."""

import atexit
import contextlib
import gc
import logging
from collections.abc import Iterator
from typing import TYPE_CHECKING

from absl import flags

from t2t import runtime
from t2t.bin import device_flags, flag, legacy_flags, run_flags, trainer
from t2t.bin.command import Command
from t2t.errors import UserError
from t2t.io import hub

if TYPE_CHECKING:
    from t2t.checkpoints.checkpoint import Checkpoint
    from t2t.inference.loaded_model import LoadedModel
    from t2t.loading import OptionsFor

logger = logging.getLogger(__name__)

_FLAGS = [
    *run_flags.FILES,
    *run_flags.SETTINGS,
    run_flags.CHECKPOINT,
    run_flags.SOURCE_PREFIX,
    flag.choice(
        "engine",
        "What runs the model. Default: ctranslate2 where it suits, and else keras, on --backend. "
        "An export has its own. tensorflow is another name for keras.",
        ["keras", "tensorflow", "ctranslate2"],
    ),
    flag.boolean("decode_interactive", "Decode what you type."),
    flag.path("score_file", "Write the loss of each line 'input<tab>target' of this file.", ""),
    flag.path("decode_prefix_file", "One line per input, with which its output must start."),
    flag.path("glossary", "On each line a term, a tab, and the translation that outputs must use."),
    flag.repeated(
        "ensemble", "A further run folder or checkpoint to average with. May be repeated."
    ),
    flag.integer("decode_shards", "Read and write FILE000, FILE001... one for each worker.", 1, 1),
    flag.integer("worker_id", "Which of those shards to decode.", 0),
    flag.boolean("keep_timestamp", "Give the output the time of the checkpoint."),
    flag.boolean("decode_in_memory", "Decode the dev set for the problem's hooks only."),
]


def _decode(values: flags.FlagValues) -> None:
    atexit.register(gc.freeze)  # Skips a slow last scan of TensorFlow's objects.
    with _without_garbage_collection():  # A usr_dir may import TensorFlow.
        if not run_flags.set_up(values):
            return
    from t2t.inference.decoder import DecodeJob

    run_flags.require_run(values)
    options = run_flags.decode_options(values)
    if values.decode_shards > 1:
        options.shards, options.shard_id = values.decode_shards, values.worker_id
    options.decode_in_memory |= values.decode_in_memory
    job = DecodeJob(
        options,
        overrides=values.decode_hparams,
        split="test" if values.eval_use_test_set else "eval" if values.data_dir else None,
        score_file=values.score_file,
        prefix_file=values.decode_prefix_file,
        interactive=values.decode_interactive,
        keep_timestamp=values.keep_timestamp,
    )
    job.check()
    only_searches = job.only_searches(run_flags.output_options(values).named_files)
    with _without_garbage_collection():
        model, checkpoint = _open_model(values, job.options_for if only_searches else None)
    job.run(model, checkpoint, run_flags.output_options(values, checkpoint.is_native))


@contextlib.contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Scanning TensorFlow's objects is slow while it is being imported."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def _open_model(
    values: flags.FlagValues, only_search: "OptionsFor | None"
) -> tuple["LoadedModel", "Checkpoint"]:
    from t2t import loading
    from t2t.inference import task_kind

    folders = [values.output_dir, *map(hub.user_path, values.ensemble)]
    names, checkpoint_path = run_flags.names(values), values.checkpoint_path
    if values.use_tpu_estimator:
        if values.engine == "ctranslate2":
            raise UserError("--use_tpu_estimator does not go with --engine=ctranslate2.")
        executor = device_flags.executor(values)
        members = [loading.find_member(one, names, checkpoint_path) for one in folders]
        if not task_kind.of(members[0][0]).reads_text:
            raise UserError("Images are decoded without --use_tpu_estimator. Leave it out.")
        return executor.load(members), members[0][1]
    if values.use_tpu:
        logger.warning("Without --use_tpu_estimator, decoding runs on the CPU or a GPU.")
    if not (values.score_file or values.decode_interactive):
        runtime.share_cores_among_workers()
    return loading.open_model(
        folders, names, checkpoint_path, values.engine, bool(values.xla_compile), only_search
    )


COMMAND = Command(
    "t2t-decoder",
    "Decodes a file, standard input, the dev set or what you type. Also images and video.",
    [*_FLAGS, *run_flags.ignored(trainer.TRAINING_FLAGS, _FLAGS), *legacy_flags.FLAGS],
    _decode,
)
