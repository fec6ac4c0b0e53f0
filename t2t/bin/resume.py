"""Gives a command that resumes a run the settings that the run was trained with."""

import contextlib
import hashlib
import logging
import re
from collections.abc import Iterable

import gin
from absl import flags

from t2t.bin.flag import Flag
from t2t.checkpoints import checkpoint, run_folder
from t2t.errors import UserError
from t2t.hparams import parse_assignments
from t2t.io import files

logger = logging.getLogger(__name__)

_LIMIT_FLAGS = ("train_steps", "train_minutes")
_METRIC_FLAGS = ("eval_early_stopping_metric_delta", "eval_early_stopping_metric_minimize")
_RETENTION_FLAGS = ("keep_checkpoint_max", "keep_checkpoint_every_n_hours")
# All other flags describe one command or one machine, or are saved as names and hparams.
_REMEMBERED = (
    *_LIMIT_FLAGS,
    *_RETENTION_FLAGS,
    *_METRIC_FLAGS,
    "decode_hparams",
    "eval_decode_examples",
    "eval_early_stopping_metric",
    "eval_early_stopping_steps",
    "eval_samples",
    "eval_steps",
    "eval_throttle_seconds",
    "eval_use_test_set",
    "export_saved_model",
    "iterations_per_loop",
    "local_eval_frequency",
    "locally_shard_to_cpu",
    "log_step_count_steps",
    "pack_examples",
    "random_seed",
    "save_checkpoints_secs",
    "t2t_usr_dir",
    "worker_gpu",
    "xla_compile",
)
# Tensor2Tensor saved its defaults too. This one stood for "never".
_ORIGINAL_NEVER = ("keep_checkpoint_every_n_hours", "10000")
# Each of these hparams is overruled by a gin binding, which a new value must therefore drop.
_GIN_ALTERNATIVES = {
    "optimizer": "training.optimizer",
    "learning_rate_schedule": "training.schedule",
}


def recall_flags(values: flags.FlagValues, known: Iterable[Flag], folder: str) -> None:
    """Fills in the flags that were not given, if the run has a checkpoint."""
    if values.t2t_usr_dir:
        values["t2t_usr_dir"].value = files.absolute(values.t2t_usr_dir)
        with contextlib.suppress(OSError, UserError):  # Then the flag must be given each time.
            files.write_text(_trust_marker(values.t2t_usr_dir), "")
    if not checkpoint.newest(folder):
        return
    original = run_folder.read_original_flags(folder).items() - {_ORIGINAL_NEVER}
    saved = {name: text for name, text in original if name in _RETENTION_FLAGS}
    saved |= run_folder.read_flags(folder)

    names = {one.name for one in known if one.name in _REMEMBERED and not one.is_refused}
    given = {name for name in names if values[name].present}
    names -= given
    if given & set(_LIMIT_FLAGS):
        names -= set(_LIMIT_FLAGS)
    if values.eval_early_stopping_metric not in (None, saved.get("eval_early_stopping_metric")):
        names -= set(_METRIC_FLAGS)
    usr_dir = saved.get("t2t_usr_dir") if "t2t_usr_dir" in names else None
    if usr_dir and not (files.exists(_trust_marker(usr_dir)) and files.is_dir(usr_dir)):
        logger.info(
            "The run was trained with --t2t_usr_dir=%s. If it needs that code, give the flag once "
            "more: t2t imports only folders that you have named on this machine.",
            usr_dir,
        )
        names.remove("t2t_usr_dir")

    recalled = []
    for name in sorted(names):
        if (text := "false" if f"no{name}" in saved else saved.get(name)) is None:
            continue
        try:
            values[name].parse(text)
        except flags.Error as error:
            raise UserError(
                f"Mend the flags saved in {folder}, or give --{name}: {error}"
            ) from error
        if values[name].value != values[name].default:
            recalled.append(values[name].serialize())
    if recalled:
        logger.info("The run remembers %s", " ".join(recalled))


def recall_gin(values: flags.FlagValues, folder: str) -> None:
    """Puts the run's bindings beneath those of the command, which are already loaded."""
    if not checkpoint.newest(folder) or not (path := run_folder.gin_path(folder)):
        return
    hparams, given = run_folder.read(folder).hparams or {}, parse_assignments(values.hparams)
    dropped = [r"hparams\.\w+"]  # They are in hparams.json, which also has later changes.
    for key, binding in _GIN_ALTERNATIVES.items():
        if key in given and given[key] != hparams.get(key):
            dropped.append(re.escape(binding))
    text = files.read_bytes(path).decode("utf-8-sig", "replace")
    text = re.sub(rf"(?m)^(t2t\.)?({'|'.join(dropped)}) = .*(\n[ \t].*)*", "", text)
    own = gin.config_str()
    try:
        gin.parse_config(text)
    except Exception as error:  # gin raises whatever its tokenizer or an import raises.
        raise UserError(
            f"Cannot apply the run's gin settings in {path}: {error}\n"
            "Give --t2t_usr_dir if that defines what they name, or else edit that file."
        ) from error
    gin.parse_config(own)


def _trust_marker(usr_dir: str) -> str:
    """A run folder may be a download, so its word alone must not make t2t run any code."""
    name = hashlib.sha256(files.canonical(usr_dir).encode("utf-8", "replace")).hexdigest()
    return files.cache_dir("usr_dirs", name)
