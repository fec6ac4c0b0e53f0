"""What scripts use of `trainer_lib` and `hparams_lib`."""

import copy
import importlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from t2t import registry
from t2t.errors import UserError
from t2t.hparams import HParams, keys, parse_assignments
from t2t.io import files

if TYPE_CHECKING:
    from t2t.compat.scripts.estimator import Estimator, Experiment, RunConfig

# The trainer's flag for each argument that has another name, or None if it has no counterpart.
_FLAGS = {
    "daisy_chain_variables": None,
    "export": "export_saved_model",
    "gpu_mem_fraction": "worker_gpu_memory_fraction",
    "min_eval_frequency": "local_eval_frequency",
    "no_data_parallelism": None,
    "num_async_replicas": "worker_replicas",
    "num_gpus": "worker_gpu",
    "num_shards": "tpu_num_shards",
    "save_checkpoints_steps": "local_eval_frequency",
    "schedule": None,  # The method that a script calls decides it.
    "tpu_config_extra_kwargs": None,
    "use_dbgprofile": "dbgprofile",
    "use_tfdbg": "tfdbg",
    "use_xla": "xla_compile",
}
_LEFT_TO_T2T_IF_OFF = ("min_eval_frequency", "save_checkpoints_steps", "use_xla")


def create_hparams(
    hparams_set: str,
    hparams_overrides_str: str = "",
    data_dir: str | None = None,
    problem_name: Any = None,
    hparams_path: str | None = None,
) -> HParams:
    """Returns an hparams set, changed by the file at `hparams_path` and then by the overrides."""
    from t2t.settings import build_hparams

    overrides = hparams_overrides_str or ""
    hparams = build_hparams(hparams_set, overrides)
    if hparams_path and files.exists(hparams_path):
        given = {key: hparams.get(key) for key in parse_assignments(overrides)}
        hparams = create_hparams_from_json(hparams_path, hparams).replace(**given)
    hparams._set_name = hparams_set
    if data_dir:
        hparams.data_dir = files.user_path(data_dir)
    if problem_name:
        add_problem_hparams(hparams, problem_name)
    return hparams


def create_hparams_from_json(json_path: str, hparams: HParams | None = None) -> HParams:
    """Returns the file's values, or `hparams` with the file's values for the keys that it has."""
    saved = files.read_json(json_path)
    if not isinstance(saved, dict):
        raise UserError(f"{json_path} does not hold hparams: it is not a JSON object.")
    if hparams is None:
        return HParams(**saved)
    for key, value in saved.items():
        if key in hparams and key not in keys.MODALITY_FUNCTIONS:
            setattr(hparams, key, value)
    return hparams


def add_problem_hparams(hparams: HParams, problem_name_or_instance: Any) -> None:
    problem = problem_name_or_instance
    if isinstance(problem, str):
        problem = registry.problem(problem)
    hparams.problem_hparams = problem.get_hparams(hparams)
    hparams.problem = problem


def create_run_config(
    model_name: Any = None, master: str = "", model_dir: str | None = None, **options: Any
) -> "RunConfig":
    from t2t.compat.scripts.estimator import RunConfig

    return RunConfig(model_dir, _as_flags(master=master or None, **options))


def create_estimator(
    model_name: str,
    hparams: HParams,
    run_config: "RunConfig",
    schedule: str | None = None,
    decode_hparams: HParams | None = None,
    use_tpu: bool = False,
    **options: Any,
) -> "Estimator":
    from t2t.compat.scripts.estimator import Estimator, RunConfig

    flags = _as_flags(use_tpu=use_tpu or None, **options) | run_config.flags
    return Estimator(model_name, hparams, RunConfig(run_config.model_dir, flags), decode_hparams)


def create_experiment(
    run_config: "RunConfig",
    hparams: HParams,
    model_name: str,
    problem_name: Any,
    data_dir: str,
    train_steps: int,
    eval_steps: int,
    *,
    decode_hparams: HParams | None = None,
    additional_train_hooks: Any = None,
    additional_eval_hooks: Any = None,
    **options: Any,
) -> "Experiment":
    from t2t.compat.scripts.estimator import Experiment, refuse_hooks

    refuse_hooks(additional_train_hooks or additional_eval_hooks)
    hparams.data_dir, hparams.model_dir = files.user_path(data_dir), run_config.model_dir
    add_problem_hparams(hparams, problem_name)
    estimator = create_estimator(model_name, hparams, run_config, None, decode_hparams, **options)
    return Experiment(estimator, {"train_steps": train_steps, "eval_steps": eval_steps or 0})


def create_experiment_fn(*args: Any, **kwargs: Any) -> Callable[..., "Experiment"]:
    return lambda run_config, hparams: create_experiment(run_config, hparams, *args, **kwargs)


def _as_flags(**options: Any) -> dict[str, Any]:
    return {
        flag: value
        for name, value in options.items()
        if (flag := _FLAGS.get(name, name)) and value not in (None, "")
        if value or name not in _LEFT_TO_T2T_IF_OFF
    }


def copy_hparams(hparams: HParams) -> HParams:
    return copy.copy(hparams)


def set_random_seed(seed: int | None) -> None:
    """Seeds Python, NumPy, Keras and TensorFlow."""
    if seed is not None:
        importlib.import_module("keras").utils.set_random_seed(seed)
