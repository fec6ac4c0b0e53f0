"""A lock for file systems without `flock`: a file that its holder writes again and again.

As in a bucket, it has expired when a rival has watched it stay unchanged for long enough.
"""

import contextlib
import logging
import os
import threading
import time

from t2t.io.gcs import lease

logger = logging.getLogger(__name__)


class FileLease:
    def __init__(self, path: str, holder: str) -> None:
        self._path, self._holder = path, holder
        self._has_waited = False
        self._ended = threading.Event()
        self._renewer = threading.Thread(target=self._keep_renewing, daemon=True)

    def acquire(self, watches: bool = True) -> str | None:
        """Returns None, or else who has the lease. With `watches`, that holder is alive."""
        while True:
            with contextlib.suppress(FileExistsError):
                self._file = open(self._path, "xb", buffering=0)  # noqa: SIM115
                self._renew()
                self._renewer.start()
                return None
            with contextlib.suppress(FileNotFoundError):  # Its holder has finished.
                if not watches or self._is_renewed():
                    return self._read().partition("\n")[0] or "an unknown process"
                os.remove(self._path)

    def close(self) -> None:
        self._ended.set()
        self._renewer.join()
        with contextlib.suppress(OSError), self._file:  # It may be gone, or a rival's by now.
            if os.path.samestat(os.fstat(self._file.fileno()), os.stat(self._path)):
                os.remove(self._path)

    def _is_renewed(self) -> bool:
        if not self._has_waited:
            logger.info("Waiting for %s. If its holder died, it expires soon.", self._path)
        self._has_waited = True
        first, deadline = self._read(), time.monotonic() + lease.EXPIRY_SECONDS
        while time.monotonic() < deadline:
            time.sleep(lease.RENEWAL_SECONDS / 10)
            if self._read() != first:
                return True
        return False

    def _read(self) -> str:
        with open(self._path, encoding="utf-8", errors="replace") as file:
            return file.read()

    def _keep_renewing(self) -> None:
        while not self._ended.wait(lease.RENEWAL_SECONDS):
            with contextlib.suppress(OSError):
                self._renew()

    def _renew(self) -> None:
        self._file.seek(0)
        self._file.write(f"{self._holder}\n{time.time_ns()}\n".encode())
        os.fsync(self._file.fileno())
