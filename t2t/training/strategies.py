"""Turns flags into a tf.distribute strategy."""

import contextlib
import logging
import os
import socket
import threading
import time
from collections.abc import Sequence

import tensorflow as tf

from t2t import runtime
from t2t.errors import T2TError, UserError
from t2t.training.cluster import Cluster, find_cluster
from t2t.training.devices import Devices
from t2t.training.interrupts import immediate_interrupts
from t2t.training.options import DeviceOptions

logger = logging.getLogger(__name__)


def choose_devices(options: DeviceOptions) -> Devices:
    """Call this before TensorFlow computes anything. It waits for the other machines."""
    if options.use_tpu:
        return _tpu(options)
    cluster = find_cluster(options)
    if cluster is None:
        return _single_machine(options)
    logger.info("Waiting for all machines of TF_CONFIG to be up.")
    _wait_for([*cluster.servers, *cluster.workers[1:]] if cluster.servers else [])
    with immediate_interrupts():
        if not cluster.servers:
            return _multi_worker(options, cluster)
        os.environ["GRPC_FAIL_FAST"] = "use_caller"  # So that a lost machine is reported.
        if len(cluster.workers) == 1:
            return _synchronous_servers(options, cluster)
        return _asynchronous_workers(options, cluster)


def serve(cluster: Cluster) -> None:
    """Runs a TensorFlow server for the chief to use, until the process is ended."""
    os.environ["GRPC_FAIL_FAST"] = "use_caller"
    job, index = cluster.task
    try:
        server = tf.distribute.Server(cluster.jobs, job, index, protocol="grpc")
    except tf.errors.OpError as error:
        raise T2TError(f"Cannot listen on {cluster.jobs[job][index]}. Is it in use?") from error
    logger.info("Serving as %s %d at %s, until this process is ended.", job, index, server.target)
    threading.Event().wait()


def _wait_for(addresses: Sequence[str]) -> None:
    for address in addresses:
        host, _, port = address.rpartition(":")
        while True:
            with contextlib.suppress(OSError):
                socket.create_connection((host.strip("[]"), int(port)), timeout=5).close()
                break
            time.sleep(0.5)


def _single_machine(options: DeviceOptions) -> Devices:
    wanted = max(options.worker_gpu, 1)
    if options.locally_shard_to_cpu:
        wanted = max(wanted, 2)
        names = _logical_cpus(wanted)
    else:
        gpus = [device.name for device in tf.config.list_logical_devices("GPU")]
        names = gpus[: _usable_devices(len(gpus), wanted)]
    _report_missing("--worker_gpu", wanted, max(len(names), 1))
    if len(names) < 2:
        description = "GPU:0" if names else f"CPU ({runtime.cores()} cores)"
        return Devices(description=description, batches_per_replica=wanted)
    cross_device_ops = (
        tf.distribute.ReductionToOneDevice() if options.locally_shard_to_cpu else None
    )
    listing = ", ".join(name.removeprefix("/device:") for name in names)
    return Devices(
        tf.distribute.MirroredStrategy(names, cross_device_ops),
        f"{listing} (MirroredStrategy)",
        wanted // len(names),
    )


def _multi_worker(options: DeviceOptions, cluster: Cluster) -> Devices:
    if options.locally_shard_to_cpu:
        raise UserError("--locally_shard_to_cpu is for one machine, and TF_CONFIG lists several.")
    wanted, gpus = max(options.worker_gpu, 1), tf.config.list_physical_devices("GPU")
    gpus = gpus[: _usable_devices(len(gpus), wanted)]
    tf.config.set_visible_devices(gpus, "GPU")
    replicas = max(len(gpus), 1)
    _report_missing("--worker_gpu", wanted, replicas)
    strategy = tf.distribute.MultiWorkerMirroredStrategy(_resolver(cluster, len(gpus)))
    return Devices(
        strategy,
        f"{len(cluster.workers)} workers with {replicas} {'GPU' if gpus else 'CPU'} each, of which "
        f"this is number {cluster.index} (MultiWorkerMirroredStrategy)",
        wanted // replicas,
        (cluster.index, len(cluster.workers)),
    )


def _synchronous_servers(options: DeviceOptions, cluster: Cluster) -> Devices:
    """Tensor2Tensor's --sync: the so-called parameter servers compute, a replica on each device."""
    tf.config.experimental_connect_to_cluster(
        tf.train.ClusterSpec(cluster.jobs), "chief", make_master_device_default=False
    )
    tasks = [f"/job:ps/replica:0/task:{index}/" for index in range(len(cluster.servers))]
    gpus = [device.name for device in tf.config.list_logical_devices("GPU")]
    wanted = max(options.ps_gpu, 1)
    fewest = min(sum(name.startswith(task) for name in gpus) for task in tasks)
    count = _usable_devices(fewest, options.ps_gpu)
    kinds = [f"GPU:{number}" for number in range(count)] or ["CPU:0"]
    _report_missing("--ps_gpu", wanted, len(kinds))
    names = [f"{task}device:{kind}" for task in tasks for kind in kinds]
    with tf.Graph().as_default():  # Replicas on several machines exist only for graphs.
        strategy = tf.distribute.MirroredStrategy(names, tf.distribute.ReductionToOneDevice())
    return Devices(
        strategy,
        f"{', '.join(kinds)} of {len(tasks)} parameter servers, in step (MirroredStrategy)",
        wanted // len(kinds),
    )


def _asynchronous_workers(options: DeviceOptions, cluster: Cluster) -> Devices:
    """Each worker has one replica. It takes a machine's first GPU, if there is one."""
    strategy = tf.distribute.ParameterServerStrategy(_resolver(cluster, 0))
    workers = len(cluster.workers) - 1
    return Devices(
        strategy,
        f"{workers} asynchronous workers and {len(cluster.servers)} parameter servers "
        "(ParameterServerStrategy)",
        max(options.worker_gpu, 1),
        coordinator=tf.distribute.coordinator.ClusterCoordinator(strategy),
        asynchronous_workers=workers,
    )


def _tpu(options: DeviceOptions) -> Devices:
    address = options.tpu_address
    try:
        resolver = tf.distribute.cluster_resolver.TPUClusterResolver(address)
        tf.config.experimental_connect_to_cluster(resolver, make_master_device_default=False)
        if not tf.config.list_logical_devices("TPU"):
            raise RuntimeError("TensorFlow finds none there.")
        tf.tpu.experimental.initialize_tpu_system(resolver)
    except (ImportError, OSError, RuntimeError, ValueError, tf.errors.OpError) as error:
        raise UserError(
            f"--use_tpu: cannot use the TPU at {address!r}. {error}\nOn a TPU VM, install "
            "TensorFlow's TPU build. Elsewhere, give --cloud_tpu_name or --master."
        ) from error
    strategy = tf.distribute.TPUStrategy(resolver)
    description = f"{strategy.num_replicas_in_sync} TPU cores at {address} (TPUStrategy)"
    return Devices(strategy, description, is_tpu=True)


def _resolver(cluster: Cluster, gpus: int) -> tf.distribute.cluster_resolver.ClusterResolver:
    job, index = cluster.task
    return tf.distribute.cluster_resolver.SimpleClusterResolver(
        tf.train.ClusterSpec(cluster.jobs),
        task_type=job,
        task_id=index,
        num_accelerators={"GPU": gpus},
        rpc_layer="grpc",
    )


def _logical_cpus(count: int) -> list[str]:
    cpu = tf.config.list_physical_devices("CPU")[0]
    if len(tf.config.get_logical_device_configuration(cpu) or []) < count:
        try:
            parts = [tf.config.LogicalDeviceConfiguration()] * count
            tf.config.set_logical_device_configuration(cpu, parts)
        except RuntimeError as error:
            raise UserError(
                "--locally_shard_to_cpu comes too late: TensorFlow has already computed in this "
                "process, perhaps while --t2t_usr_dir was imported."
            ) from error
    return [device.name for device in tf.config.list_logical_devices("CPU")[:count]]


def _usable_devices(present: int, wanted: int) -> int:
    """Returns the largest number of devices that can share `wanted` batches equally."""
    return max((n for n in range(1, min(present, wanted) + 1) if wanted % n == 0), default=0)


def _report_missing(flag: str, wanted: int, found: int) -> None:
    if found < wanted:
        logger.warning(
            "%s=%d, but there are not so many. To keep the effective batch, a device computes "
            "%d batches for each step.",
            flag, wanted, wanted // found,
        )  # fmt: skip
