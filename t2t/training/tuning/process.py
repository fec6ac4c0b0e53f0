"""One trial's trainer, as a process that the search watches."""

import os
import subprocess
from collections.abc import Sequence

from tensorboard.compat.proto import event_pb2

from t2t.errors import UserError
from t2t.io import files, tfrecord


class TrainerProcess:
    """`command` must end when its standard input closes, so that it never outlives the search."""

    def __init__(self, command: Sequence[str], folder: str, log_path: str) -> None:
        self._folder, self._log_path = folder, log_path
        with open(log_path, "ab") as log:
            self._log_start = log.tell()
            # In a session of its own, it gets Ctrl-C only through `stop`, and so only once.
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=log, stderr=log, start_new_session=True
            )

    def status(self) -> int | None:
        """Returns the exit status, or None while it runs."""
        return self._process.poll()

    def stop(self) -> None:
        """Tells the trainer to save and end."""
        self._process.terminate()

    def wait(self) -> None:
        self._process.wait()
        assert self._process.stdin
        self._process.stdin.close()

    def scores(self, metric: str) -> list[tuple[int, float]]:
        """Returns each evaluation so far, from the files that TensorBoard reads."""
        found = {}
        for path in files.list_dir(os.path.join(self._folder, "eval"), "events.out.*"):
            try:
                for event in map(event_pb2.Event.FromString, tfrecord.read_records(path)):
                    for value in event.summary.value:
                        if value.tag.rpartition("/")[2] == metric:
                            found[event.step] = value.simple_value
            except UserError:  # Its end is still being written, or never was.
                continue
        return sorted(found.items())

    def error_message(self) -> str:
        """Returns the trainer's message of failure, or else the last line that it wrote."""
        log = files.read_bytes(self._log_path)[self._log_start :].decode("utf-8", "replace")
        if (status := self.status()) and status < 0:
            return f"Signal {-status} ended it."
        _, found, message = log.rpartition("t2t-trainer: ")
        return " ".join(message.split()) if found else log.strip().rpartition("\n")[2]
