"""Whether this process and these flags can use TPUEstimator."""

import importlib.util
import json
import os
from typing import TYPE_CHECKING

from t2t import runtime
from t2t.errors import UserError
from t2t.training.options import DeviceOptions

if TYPE_CHECKING:
    from t2t.compat.estimator.executor import EstimatorExecutor

_CLUSTER_FLAGS = ("locally_shard_to_cpu", "worker_replicas", "ps_replicas", "ps_gpu")


def open_executor(options: DeviceOptions, xla_compile: bool | None) -> "EstimatorExecutor":
    _check_tensorflow()
    _check_flags(options)
    from t2t.compat.estimator.executor import EstimatorExecutor
    from t2t.compat.estimator.target import choose_target

    return EstimatorExecutor(choose_target(options), xla_compile)


def _check_tensorflow() -> None:
    if importlib.util.find_spec("tensorflow_estimator"):
        runtime.import_tensorflow()
        import tensorflow as tf

        if tf.__version__.startswith("2.15."):
            return
    raise UserError(
        "--use_tpu_estimator needs TensorFlow 2.15, the last release with TPUEstimator.\n"
        "Leave the flag out: --use_tpu alone trains on a TPU, with the same run folders.\n"
        "Or build an environment for it with tools/make_estimator_env.sh, in t2t's source. "
        "See docs/devices.md."
    )


def _check_flags(options: DeviceOptions) -> None:
    given = [
        f"--{name}"
        for name in _CLUSTER_FLAGS
        if getattr(options, name) != getattr(DeviceOptions, name)
    ]
    if _describes_cluster(os.environ.get("TF_CONFIG", "")):
        given.append("a cluster in TF_CONFIG")
    if given:
        raise UserError(
            f"--use_tpu_estimator does not go with {given[0]}: it runs on one TPU or one device. "
            "Leave it out to train on several."
        )
    if (options.master or options.cloud_tpu_name) and not options.use_tpu:
        raise UserError("--master and --cloud_tpu_name name a TPU. Add --use_tpu.")


def _describes_cluster(text: str) -> bool:
    try:
        return bool(json.loads(text or "{}").get("cluster"))
    except (AttributeError, ValueError) as error:
        raise UserError(f"TF_CONFIG must be a JSON object: {error}.") from error
