"""The flags that say where a training computes."""

import dataclasses
from typing import TYPE_CHECKING

from absl import flags

from t2t import runtime
from t2t.bin import flag
from t2t.errors import UserError
from t2t.training.options import SERVER_SCHEDULE, DeviceOptions

if TYPE_CHECKING:
    from t2t.training.executor import Executor

LISTEN = flag.boolean(
    "listen_on_all_interfaces",
    "Let a cluster's machine open its port to anyone who can reach it. See docs/devices.md.",
)
FLAGS = [
    flag.boolean("locally_shard_to_cpu", "Train on --worker_gpu logical CPUs, and at least two."),
    flag.boolean("shard_weights", "On JAX, split the weights and their state over the devices."),
    flag.integer(
        "iterations_per_loop",
        "Steps per call to the devices. Default: 1, or more in some clusters and on some TPUs.",
        minimum=1,
    ),
    flag.integer("worker_replicas", "How many training machines TF_CONFIG lists.", 1),
    flag.integer("ps_replicas", "How many parameter servers TF_CONFIG lists.", 0),
    flag.integer("ps_gpu", "With --sync, the GPUs of each parameter server.", 0),
    flag.boolean("sync", "The parameter servers compute the gradients, synchronously."),
    LISTEN,
    flag.boolean("use_tpu", "Train on a TPU."),
    flag.boolean("use_tpu_estimator", "Go through TPUEstimator, which needs TensorFlow 2.15."),
    flag.string("cloud_tpu_name", "The name of a Cloud TPU. Default: this machine's own TPU."),
    flag.string("master", "The address of a TPU, such as grpc://10.0.0.2:8470.", ""),
    flag.integer("tpu_num_shards", "With --use_tpu_estimator, the cores of the TPU.", 8, 1),
]
_TENSORFLOW_ONLY = ("use_tpu_estimator", "ps_replicas", "cloud_tpu_name", "log_device_placement")


def choose_backend(values: flags.FlagValues) -> None:
    """Applies --backend, unless another flag leaves no choice."""
    given = [f"--{name}" for name in _TENSORFLOW_ONLY if getattr(values, name)]
    if getattr(values, "schedule", None) == SERVER_SCHEDULE:
        given.append(f"--schedule={SERVER_SCHEDULE}")
    if given and values.backend == "jax":
        raise UserError(f"{given[0]} belongs to TensorFlow. Leave it out, or --backend=jax.")
    runtime.choose_backend(values.backend or ("tensorflow" if given else None))


def options(values: flags.FlagValues) -> DeviceOptions:
    fields = dataclasses.fields(DeviceOptions)
    return DeviceOptions(**{field.name: getattr(values, field.name) for field in fields})


def executor(values: flags.FlagValues) -> "Executor":
    if not values.use_tpu_estimator:
        from t2t.training.executor import Executor

        return Executor()
    from t2t.compat.estimator.support import open_executor

    return open_executor(options(values), values.xla_compile)
