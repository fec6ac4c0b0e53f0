"""The flags that the trainer, the decoder and the evaluator share, and their effects."""

import dataclasses
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING

from absl import flags

from t2t.bin import device_flags, flag
from t2t.bin.command import require
from t2t.bin.flag import Flag
from t2t.errors import UserError

if TYPE_CHECKING:
    from t2t.checkpoints.run_folder import Names
    from t2t.hparams import HParams
    from t2t.inference.output_format import OutputOptions

NAMES = [
    flag.string("problem", "The problem's name. Default: that of the run folder."),
    flag.string("model", "The model's name. Default: that of the run folder, or the problem's."),
    flag.string("hparams_set", "The hparams set. Default: the run folder's, or the problem's."),
    flag.string("hparams", "Overrides hparams, as in a=1,b=2. --hp_a=1 does the same.", ""),
    flag.path("data_dir", "The folder that holds the data and the vocabulary."),
    flag.path("t2t_usr_dir", "A Python package that registers your problems, models and hparams."),
]
BACKEND = flag.string(
    "backend",
    "tensorflow or jax. Default: the installed one that can use an accelerator, else tensorflow.",
)
SETTINGS = [
    dataclasses.replace(
        flag.path_or_hub(
            "output_dir",
            "The run folder, which holds the checkpoints and settings. To decode, evaluate or "
            "export, also a pretrained model's folder, or hf://OWNER/NAME.",
        ),
        default="",
    ),
    *NAMES,
    BACKEND,
    flag.repeated("gin_file", "A gin file to read. The flag may be repeated."),
    flag.repeated(
        "gin_param", "A gin binding, such as 'hparams.hidden_size = 256'. It may be repeated."
    ),
    flag.boolean("registry_help", "List all models, hparams sets, ranges and problems."),
    flag.integer("random_seed", "A seed that makes training and sampling repeat exactly."),
    flag.boolean("eval_use_test_set", "Use the test split instead of the dev split."),
    flag.string("decode_hparams", "Overrides decode hparams, as in beam_size=4,alpha=0.6.", ""),
    flag.boolean(
        "xla_compile",
        "Compile with XLA. By default, training does so, except for convolutions on a CPU. JAX "
        "always does.",
        None,
    ),
    flag.boolean("gpu_automatic_mixed_precision", "Compute in float16, with loss scaling."),
    flag.integer("worker_gpu", "The number of GPUs, each with its own batch. 0 hides all GPUs.", 1),
    flag.string("gpu_order", "The GPUs to use, by number, as in '2 3'.", ""),
    *device_flags.FLAGS,
    flag.integer("intra_op_parallelism_threads", "Threads per operation. Default: all cores.", 0),
    flag.integer("inter_op_parallelism_threads", "Concurrent operations. Default: all cores.", 0),
    flag.boolean("log_device_placement", "Log the device of each operation."),
]
FILES = [
    flag.path("decode_from_file", "A file with one input per line, or - for standard input.", ""),
    flag.path("decode_to_file", "The file for the outputs. Default: standard output.", ""),
    flag.path("decode_reference", "A file of references, for BLEU and the decode hooks.", ""),
]
SOURCE_PREFIX = flag.string(
    "source_prefix", "Text to put before each input. Default: what the run was trained with."
)
CHECKPOINT = flag.path("checkpoint_path", "The checkpoint to use, such as RUN/model.ckpt-1000.")


def ignored(others: Iterable[Flag], used: Iterable[Flag]) -> list[Flag]:
    """Marks the unused flags as obsolete. Old scripts give every command the trainer's flags."""
    names = {one.name for one in used}
    why = "It only affects training."
    return [
        dataclasses.replace(one, help=why, is_obsolete=True)
        for one in others
        if one.name not in names
    ]


def set_up(values: flags.FlagValues) -> bool:
    """Applies the process-wide flags. Returns False after --registry_help, when all is done."""
    from t2t import registry, runtime

    for kind in ("intra", "inter"):
        name = f"{kind}_op_parallelism_threads"
        threads = str(values[name].value) if values[name].value else None
        runtime.set_start_variable(f"TF_NUM_{kind.upper()}OP_THREADS", threads, f"--{name}")
    gpu_flag = "--gpu_order" if values.worker_gpu else "--worker_gpu=0"
    runtime.set_start_variable("CUDA_VISIBLE_DEVICES", _visible_gpus(values), gpu_flag)
    device_flags.choose_backend(values)
    if values.t2t_usr_dir:
        from t2t.compat.usr_dir import import_usr_dir

        import_usr_dir(values.t2t_usr_dir)
    if values.registry_help:
        print(registry.help_string())
        return False

    from t2t import settings

    settings.load_gin(values.gin_file, values.gin_param)
    if values.log_device_placement:
        import tensorflow as tf

        tf.debugging.set_log_device_placement(True)
    return True


def require_run(values: flags.FlagValues) -> None:
    if not values.checkpoint_path:
        require(values, "output_dir")


def names(values: flags.FlagValues) -> "Names":
    from t2t.checkpoints.run_folder import Names

    is_mixed = getattr(values, "gpu_automatic_mixed_precision", False)
    mixed = "gpu_automatic_mixed_precision=True" * is_mixed
    hparams = ",".join(filter(None, [values.hparams, mixed]))
    return Names(values.problem, values.model, values.hparams_set, hparams, values.data_dir)


def decode_options(values: flags.FlagValues) -> "HParams":
    from t2t.inference.decode_hparams import decode_hparams

    given = {one.name: values[one.name].value for one in FILES if values[one.name].value}
    # The trainer's flag of this name is a list, and describes the data.
    if isinstance(prefix := getattr(values, "source_prefix", None), str):
        given["source_prefix"] = prefix
    if glossary := getattr(values, "glossary", None):
        given["glossary"] = glossary
    options = decode_hparams(values.decode_hparams, **given)
    if values.random_seed is not None and options.seed < 0:
        options.seed = values.random_seed
    return options


def output_options(values: flags.FlagValues, is_native: bool = True) -> "OutputOptions":
    from t2t.inference.output_format import OutputOptions

    # Tensor2Tensor could not decode without these three flags. t2t's own runs need none.
    is_old_command = bool(values.problem and values.model and values.hparams_set)
    return OutputOptions(named_files=is_old_command, bare_labels=not is_native)


def _visible_gpus(values: flags.FlagValues) -> str | None:
    if values.worker_gpu == 0:
        return "-1"
    order = values.gpu_order.replace(",", " ").split()
    if not all(one.isdecimal() for one in order) or len(set(order)) < len(order):
        raise UserError(f"--gpu_order takes distinct numbers, such as '2 3', not {order}.")
    # The numbers are indices into the GPUs that CUDA_VISIBLE_DEVICES already lists.
    shown = [one for one in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",") if one]
    if shown:
        order = [shown[int(one)] for one in order if int(one) < len(shown)]
    return ",".join(order) or None
