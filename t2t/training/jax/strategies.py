"""Turns flags into a mesh of JAX's devices, on one machine or on several."""

import contextlib
import logging

import jax

from t2t import runtime
from t2t.errors import T2TError, UserError
from t2t.training.cluster import Cluster, find_cluster
from t2t.training.devices import report_missing, usable_devices
from t2t.training.interrupts import immediate_interrupts
from t2t.training.jax.devices import JaxDevices
from t2t.training.options import DeviceOptions

logger = logging.getLogger(__name__)

# Between two calls the hosts agree on whether to go on, which makes the devices wait.
_STEPS_PER_CALL_IN_CLUSTER = 20
_JOIN_SECONDS, _HEARTBEAT_SECONDS = 3600, 30


def choose_devices(options: DeviceOptions) -> JaxDevices:
    """Call this before JAX computes anything. It waits for the other machines."""
    wanted = max(options.worker_gpu, 2 if options.locally_shard_to_cpu else 1)
    if options.locally_shard_to_cpu:
        with contextlib.suppress(RuntimeError):  # JAX has started. Its CPUs are counted below.
            jax.config.update("jax_num_cpu_devices", wanted)
    if cluster := find_cluster(options):
        _join(cluster, options)
    worker = (cluster.index, len(cluster.workers)) if cluster else (0, 1)
    if jax.process_count() != worker[1]:
        raise UserError(
            f"JAX finds {jax.process_count()} hosts, and TF_CONFIG must list each of them. "
            "t2t-make-tf-configs prints its value."
        )
    platform = "cpu" if options.locally_shard_to_cpu else jax.default_backend()
    present = len(jax.local_devices(backend=platform))
    if options.use_tpu and platform != "tpu":
        raise UserError('--use_tpu: JAX finds no TPU. On a TPU VM, run pip install ".[tpu]".')
    wanted = present if options.use_tpu else wanted
    count = usable_devices(present, wanted)
    report_missing("--worker_gpu", wanted, count)

    chosen = [
        device for host in range(worker[1]) for device in jax.local_devices(host, platform)[:count]
    ]
    kind = f"CPU ({runtime.cores()} cores)" if platform == "cpu" else chosen[0].device_kind
    shards_weights = options.shard_weights and len(chosen) > 1
    description = kind if len(chosen) == 1 else f"a mesh of {len(chosen)} x {kind}"
    if cluster:
        description += f" on {worker[1]} workers, of which this is number {worker[0]}"
    return JaxDevices(
        chosen,
        shards_weights,
        description=description + ", with sharded weights" * shards_weights,
        batches_per_replica=wanted // count,
        worker=worker,
        steps_per_call=_STEPS_PER_CALL_IN_CLUSTER if cluster else 1,
        needs_one_shape=bool(cluster),  # All hosts must run the same program.
    )


def _join(cluster: Cluster, options: DeviceOptions) -> None:
    """Everything is given, so JAX asks no scheduler and no metadata server."""
    address = cluster.workers[0]
    everywhere = f"[::]:{address.rpartition(':')[2]}"
    logger.info("Waiting for all machines of TF_CONFIG to be up.")
    jax.config.update("jax_enable_preemption_service", False)  # It would take over SIGTERM.
    try:
        with immediate_interrupts():
            jax.distributed.initialize(
                address,
                len(cluster.workers),
                cluster.index,
                cluster_detection_method="deactivate",
                initialization_timeout=_JOIN_SECONDS,
                heartbeat_timeout_seconds=_HEARTBEAT_SECONDS,
                shutdown_timeout_seconds=_HEARTBEAT_SECONDS,
                coordinator_bind_address=everywhere
                if options.listen_on_all_interfaces
                else address,
            )
    except RuntimeError as error:
        raise T2TError(f"Cannot join the cluster at {address}. {error}") from error
