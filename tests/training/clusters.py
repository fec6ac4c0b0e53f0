"""Trainers as processes of a cluster on loopback."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

from t2t.training.cluster import LISTEN_FLAG, config_lines

PATIENCE = 300


def free_addresses(count):
    with contextlib.ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [f"127.0.0.1:{server.getsockname()[1]}" for server in servers]


def wait_until(condition, *processes):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, [process.log for process in processes]
        assert all(one.poll() is None for one in processes), [one.log for one in processes]
        time.sleep(0.02)


class Process(subprocess.Popen):
    def __init__(self, flags, log_path, config=None):
        self.log_path = log_path
        command = [Path(sys.executable).with_name("t2t-trainer"), *flags]
        with open(log_path, "a") as log:
            environment = os.environ | {"TF_CONFIG": config or ""}
            super().__init__(command, stdout=log, stderr=log, env=environment)

    @property
    def log(self):
        return self.log_path.read_text()

    def finish(self, status=0):
        assert self.wait(PATIENCE) == status, self.log
        return self.log


class Machines(contextlib.ExitStack):
    """Starts each machine with what t2t-make-tf-configs prints for it."""

    def __init__(self, logs, masters, servers=0, more_flags=(LISTEN_FLAG,)):
        super().__init__()
        addresses = free_addresses(masters + servers)
        self._lines = list(config_lines(addresses[:masters], addresses[masters:], more_flags))
        self._logs = logs

    def start(self, number, flags=()):
        config, own_flags = self._lines[number].replace("'", "").split("\t")
        task = json.loads(config)["task"]
        log_path = self._logs / f"{task['type']}{task['index']}.log"
        process = Process([*own_flags.split(), *flags], log_path, config)
        self.callback(process.wait)
        self.callback(process.kill)
        return process
