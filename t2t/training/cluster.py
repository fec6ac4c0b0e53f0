"""The machines of a training, as TF_CONFIG describes them, and recovery from a lost one."""

import contextlib
import dataclasses
import json
import logging
import os
import re
import sys
import time
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

from t2t import runtime
from t2t.errors import T2TError, UserError
from t2t.training.options import DeviceOptions

logger = logging.getLogger(__name__)

LISTEN_FLAG = "--listen_on_all_interfaces"
_JOBS = ("chief", "master", "worker", "ps", "evaluator")
_HINT = "t2t-make-tf-configs prints the right value and flags for each machine."
_RESTARTS_VARIABLE = "T2T_RESTARTED_AT"  # The times of recent restarts must outlive the process.
_MAX_RESTARTS, _RESTARTS_WINDOW_SECONDS = 10, 600


class ClusterBroken(T2TError):
    """Another machine no longer answers."""


@dataclasses.dataclass(frozen=True)
class Cluster:
    """Without parameter servers, workers are synchronous. With them, the chief directs all."""

    workers: Sequence[str]  # The chief comes first.
    servers: Sequence[str]
    is_server: bool
    index: int

    @property
    def is_chief(self) -> bool:
        return not self.is_server and self.index == 0

    @property
    def only_serves(self) -> bool:
        return bool(self.servers) and not self.is_chief

    @property
    def jobs(self) -> dict[str, list[str]]:
        """The addresses of each job, by TensorFlow's names."""
        jobs = {"chief": self.workers[:1], "worker": self.workers[1:], "ps": self.servers}
        return {name: list(addresses) for name, addresses in jobs.items() if addresses}

    @property
    def task(self) -> tuple[str, int]:
        if self.is_server:
            return "ps", self.index
        return ("chief", 0) if self.is_chief else ("worker", self.index - 1)


def find_cluster(options: DeviceOptions) -> Cluster | None:
    """Returns None for one machine. The flags must agree with TF_CONFIG."""
    is_jax = runtime.backend() == "jax"
    has_own_cluster = options.use_tpu and not is_jax  # TensorFlow asks the TPU for its hosts.
    cluster = None if has_own_cluster else _parse(os.environ.get("TF_CONFIG", "").strip() or "{}")
    counts = {
        "worker_replicas": (options.worker_replicas, len(cluster.workers) if cluster else 1),
        "ps_replicas": (options.ps_replicas, len(cluster.servers) if cluster else 0),
    }
    for name, (given, listed) in counts.items():
        if given not in (getattr(DeviceOptions, name), listed):
            found = f"lists {listed}" if cluster else "describes no cluster"
            raise UserError(f"--{name}={given}, but TF_CONFIG {found}. {_HINT}")
    if is_jax and (cluster.servers if cluster else options.master):
        raise UserError("Parameter servers and --master need --backend=tensorflow.")
    if options.master and not cluster and not options.use_tpu:
        raise UserError(f"--master needs --use_tpu or TF_CONFIG. {_HINT}")
    if cluster and cluster.servers and options.sync and len(cluster.workers) > 1:
        raise UserError(
            "With --sync, one master directs the parameter servers. For several workers that "
            "train in step, leave the parameter servers out of TF_CONFIG."
        )
    return cluster


def require_consent_to_listen(options: DeviceOptions) -> None:
    """TensorFlow binds 0.0.0.0, whichever host TF_CONFIG names, and has no setting for that."""
    if runtime.backend() == "tensorflow" and not options.listen_on_all_interfaces:
        raise UserError(
            "Each machine of a cluster runs a TensorFlow server, which listens on all network "
            "interfaces, asks for no password and runs what it is sent. Close the ports in "
            f"TF_CONFIG to all but the cluster's machines, and then add {LISTEN_FLAG}."
        )


def config_lines(
    masters: Sequence[str], servers: Sequence[str], more_flags: Sequence[str] = ()
) -> Iterator[str]:
    """Yields each machine's TF_CONFIG in quotes, a tab and its flags, as Tensor2Tensor did."""
    _check_addresses([*masters, *servers])
    is_sync = bool(servers) and len(masters) == 1
    jobs = {"master": masters} if is_sync else {"chief": masters[:1], "worker": masters[1:]}
    jobs = {name: addresses for name, addresses in {"ps": servers, **jobs}.items() if addresses}

    def line(job: str, index: int, flags: Sequence[str]) -> str:
        task = {"type": job, "index": index}
        config = json.dumps({"cluster": jobs, "task": task, "environment": "cloud"})
        return f"'{config}'\t{' '.join([*flags, *more_flags])}"

    for number, address in enumerate(masters):
        job = "master" if is_sync else "worker" if number else "chief"
        flags = [f"--worker_replicas={len(masters)}"]
        if servers:
            flags = [
                f"--master=grpc://{address}",
                f"--ps_replicas={len(servers)}",
                *flags,
                f"--worker_gpu={int(not is_sync)}",
                f"--worker_id={number}",
                f"--ps_gpu={int(is_sync)}",
                "--sync" * is_sync,
                "--schedule=train",
                f"--worker_job='/job:{job}'",
            ]
        yield line(job, max(number - 1, 0), flags)
    for number in range(len(servers)):
        yield line("ps", number, ["--schedule=run_std_server"])


@contextlib.contextmanager
def reporting_lost_machines() -> Iterator[None]:
    from t2t import backend

    try:
        yield
    except Exception as error:
        if not backend.is_connection_error(error):
            raise
        # A graph's message starts with the stack that traced it.
        lines = [line for line in str(error).splitlines() if line and not line[0].isspace()]
        causes = [line for line in lines if not line.startswith(("Graph exec", "Detected at"))]
        raise ClusterBroken(f"The cluster broke. {' '.join(causes[:2])[:400]}") from error


def restart_process(cause: ClusterBroken) -> NoReturn:
    """Runs this command again, which waits for the lost machine and resumes from a checkpoint.

    Neither back end can repair its connections within a process.
    """
    now = time.time()
    times = [float(one) for one in os.environ.get(_RESTARTS_VARIABLE, "").split()]
    times = [one for one in times if now - one < _RESTARTS_WINDOW_SECONDS]
    if len(times) >= _MAX_RESTARTS:
        raise T2TError(f"{cause}\nThat happened {len(times)} times in a row, so training stops.")
    logger.warning(
        "%s\nStart the missing machine's command again. Training then resumes from the last "
        "checkpoint.",
        cause,
    )
    os.environ[_RESTARTS_VARIABLE] = " ".join(map(str, [*times, now]))
    sys.stdout.flush()
    time.sleep(len(times))
    os.execv(sys.executable, sys.orig_argv)


def _parse(text: str) -> Cluster | None:
    try:
        config = json.loads(text)
    except (json.JSONDecodeError, RecursionError) as error:
        raise UserError(f"TF_CONFIG is not valid JSON: {error}. {_HINT}") from error
    match config:
        case {"cluster": dict(jobs), "task": {"type": str(job), "index": int(index)}} if jobs:
            return _cluster(jobs, job, index)
        case dict() if not config.get("cluster"):
            return None
    raise UserError(f'TF_CONFIG needs a "cluster", and a "task" with "type" and "index". {_HINT}')


def _cluster(jobs: dict[str, Any], job: str, index: int) -> Cluster | None:
    for name, addresses in jobs.items():
        if name not in _JOBS or not isinstance(addresses, list):
            raise UserError(
                f"TF_CONFIG's cluster takes lists named {', '.join(_JOBS)}, and has {name!r}."
            )
    if job == "evaluator":
        raise UserError("An evaluator does not train. Run it with --schedule=continuous_eval.")
    if not 0 <= index < len(jobs.get(job, [])):
        raise UserError(f"TF_CONFIG's task is {job} {index}, which its cluster does not list.")
    workers = [address for name in _JOBS[:3] for address in jobs.get(name, [])]
    servers = jobs.get("ps", [])
    if not workers:
        raise UserError(f"TF_CONFIG's cluster has no chief, master or worker. {_HINT}")
    if len(workers) + len(servers) == 1:
        return None
    _check_addresses(workers + servers)
    index = index if job == "ps" else workers.index(jobs[job][index])
    return Cluster(workers, servers, job == "ps", index)


def _check_addresses(addresses: Sequence[Any]) -> None:
    for number, address in enumerate(addresses):
        parts = isinstance(address, str) and re.fullmatch(r"(?:[\w.-]+|\[[\w:]+\]):(\d+)", address)
        if not parts or not 0 < int(parts[1]) < 2**16:
            raise UserError(f"{address!r} is not an address such as 10.0.0.1:2222.")
        if address in addresses[:number]:
            raise UserError(f"The address {address} is listed twice.")
