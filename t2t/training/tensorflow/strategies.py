"""Turns flags into a tf.distribute strategy."""

import contextlib
import logging
import os
import socket
import threading
import time
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from t2t import runtime
from t2t.errors import T2TError, UserError
from t2t.training.cluster import Cluster, find_cluster
from t2t.training.devices import report_missing, usable_devices
from t2t.training.interrupts import immediate_interrupts
from t2t.training.options import DeviceOptions
from t2t.training.tensorflow.devices import TensorFlowDevices

logger = logging.getLogger(__name__)

STEPS_PER_REMOTE_CALL = 100
TPU_SETTINGS: dict[str, Any] = {
    "steps_per_call": STEPS_PER_REMOTE_CALL,
    "needs_one_shape": True,
    "needs_xla": True,
    "is_tpu": True,
}


def choose_devices(options: DeviceOptions) -> TensorFlowDevices:
    """Call this before TensorFlow computes anything. It waits for the other machines."""
    if options.shard_weights:
        raise UserError("--shard_weights needs --backend=jax.")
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
    # The chief would make a replica of each GPU of an asynchronous worker, and it feeds only one.
    # The servers of such workers only hold variables.
    gpus = {} if len(cluster.workers) == 1 else {"GPU": int(not cluster.is_server)}
    config = tf.compat.v1.ConfigProto(device_count=gpus)
    try:
        server = tf.distribute.Server(cluster.jobs, job, index, protocol="grpc", config=config)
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


def _single_machine(options: DeviceOptions) -> TensorFlowDevices:
    wanted = max(options.worker_gpu, 1)
    if options.locally_shard_to_cpu:
        wanted = max(wanted, 2)
        names = _logical_cpus(wanted)
    else:
        gpus = [device.name for device in tf.config.list_logical_devices("GPU")]
        names = gpus[: usable_devices(len(gpus), wanted)]
    report_missing("--worker_gpu", wanted, max(len(names), 1))
    if len(names) < 2:
        description = "GPU:0" if names else f"CPU ({runtime.cores()} cores)"
        return TensorFlowDevices(description=description, batches_per_replica=wanted)
    cross_device_ops = (
        tf.distribute.ReductionToOneDevice() if options.locally_shard_to_cpu else None
    )
    listing = ", ".join(name.removeprefix("/device:") for name in names)
    return TensorFlowDevices(
        tf.distribute.MirroredStrategy(names, cross_device_ops),
        description=f"{listing} (MirroredStrategy)",
        batches_per_replica=wanted // len(names),
    )


def _multi_worker(options: DeviceOptions, cluster: Cluster) -> TensorFlowDevices:
    if options.locally_shard_to_cpu:
        raise UserError("--locally_shard_to_cpu is for one machine, and TF_CONFIG lists several.")
    wanted, gpus = max(options.worker_gpu, 1), tf.config.list_physical_devices("GPU")
    gpus = gpus[: usable_devices(len(gpus), wanted)]
    tf.config.set_visible_devices(gpus, "GPU")
    replicas = max(len(gpus), 1)
    report_missing("--worker_gpu", wanted, replicas)
    # Left to choose, TensorFlow sums between machines over gRPC, through the hosts' memory.
    kinds = tf.distribute.experimental.CommunicationImplementation
    communication = tf.distribute.experimental.CommunicationOptions(
        implementation=kinds.NCCL if gpus else kinds.AUTO
    )
    strategy = tf.distribute.MultiWorkerMirroredStrategy(
        _resolver(cluster, len(gpus)), communication
    )
    return TensorFlowDevices(
        strategy,
        description=f"{len(cluster.workers)} workers with {replicas} {'GPU' if gpus else 'CPU'} "
        f"each, of which this is number {cluster.index} (MultiWorkerMirroredStrategy)",
        batches_per_replica=wanted // replicas,
        worker=(cluster.index, len(cluster.workers)),
    )


def _synchronous_servers(options: DeviceOptions, cluster: Cluster) -> TensorFlowDevices:
    """Tensor2Tensor's --sync: the so-called parameter servers compute, a replica on each device."""
    tf.config.experimental_connect_to_cluster(
        tf.train.ClusterSpec(cluster.jobs), "chief", make_master_device_default=False
    )
    tasks = [f"/job:ps/replica:0/task:{index}/" for index in range(len(cluster.servers))]
    gpus = [device.name for device in tf.config.list_logical_devices("GPU")]
    wanted = max(options.ps_gpu, 1)
    fewest = min(sum(name.startswith(task) for name in gpus) for task in tasks)
    count = usable_devices(fewest, options.ps_gpu)
    kinds = [f"GPU:{number}" for number in range(count)] or ["CPU:0"]
    report_missing("--ps_gpu", wanted, len(kinds))
    names = [f"{task}device:{kind}" for task in tasks for kind in kinds]
    with tf.Graph().as_default():  # Replicas on several machines exist only for graphs.
        strategy = tf.distribute.MirroredStrategy(names, tf.distribute.ReductionToOneDevice())
    return TensorFlowDevices(
        strategy,
        description=f"{', '.join(kinds)} of {len(tasks)} parameter servers, in step "
        "(MirroredStrategy)",
        batches_per_replica=wanted // len(kinds),
    )


def _asynchronous_workers(options: DeviceOptions, cluster: Cluster) -> TensorFlowDevices:
    """Each worker has one replica. It takes a machine's first GPU, if there is one."""
    strategy = tf.distribute.ParameterServerStrategy(_resolver(cluster, 0))
    workers = len(cluster.workers) - 1
    return TensorFlowDevices(
        strategy,
        description=f"{workers} asynchronous workers and {len(cluster.servers)} parameter servers "
        "(ParameterServerStrategy)",
        steps_per_call=STEPS_PER_REMOTE_CALL,
        batches_per_replica=max(options.worker_gpu, 1),
        coordinator=tf.distribute.coordinator.ClusterCoordinator(strategy),
        asynchronous_workers=workers,
    )


def _tpu(options: DeviceOptions) -> TensorFlowDevices:
    address = options.tpu_address
    try:
        resolver = tf.distribute.cluster_resolver.TPUClusterResolver(address)
        tf.config.experimental_connect_to_cluster(resolver, make_master_device_default=False)
        if not tf.config.list_logical_devices("TPU"):
            raise RuntimeError("TensorFlow finds none there.")
        tf.tpu.experimental.initialize_tpu_system(resolver)
    except (ImportError, OSError, RuntimeError, ValueError, tf.errors.OpError) as error:
        raise UserError(
            f"--use_tpu: cannot use the TPU at {address!r}. {error}\nOn a TPU VM, run "
            'pip install ".[tpu]" and use --backend=jax. Elsewhere, give --cloud_tpu_name or '
            "--master."
        ) from error
    strategy = tf.distribute.TPUStrategy(resolver)
    description = f"{strategy.num_replicas_in_sync} TPU cores at {address} (TPUStrategy)"
    return TensorFlowDevices(strategy, description=description, **TPU_SETTINGS)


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
