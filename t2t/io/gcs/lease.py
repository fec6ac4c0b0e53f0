"""A lock in a bucket: an object that its holder writes again and again.

Every write names the generation that it replaces, so of two claims one fails. A lease has expired
when a rival has watched it stay unchanged for long enough, which needs no clocks to agree.
"""

import contextlib
import io
import logging
import os
import threading
import time
import uuid

from t2t.errors import T2TError, UserError
from t2t.io.gcs import client, objects

logger = logging.getLogger(__name__)

RENEWAL_SECONDS = 10.0
EXPIRY_SECONDS = 45.0


class Lost(UserError):
    """Another process has taken over a folder that this one had leased."""


class Lease:
    def __init__(self, url: str, holder: str) -> None:
        self._url = client.normalized(url)
        self._content = f"{holder}\n{uuid.uuid4().hex}".encode()
        self._object: objects.Object | None = None
        self._renewed = 0.0
        self._has_waited = False
        self._writing = threading.Lock()
        self._ended = threading.Event()
        self._renewer = threading.Thread(target=self._keep_renewing, daemon=True)

    def acquire(self, watches: bool = True) -> str | None:
        """Returns None, or else who has the lease. With `watches`, that holder is alive."""
        seen = objects.find(self._url)
        if seen and watches:
            if not self._has_waited:
                logger.info("Waiting for %s. If its holder died, it expires soon.", self._url)
            self._has_waited = True
            first, deadline = seen, time.monotonic() + EXPIRY_SECONDS
            while seen and seen.generation == first.generation and time.monotonic() < deadline:
                time.sleep(RENEWAL_SECONDS / 10)
                seen = objects.find(self._url)
            is_held = seen is not None and seen.generation != first.generation
        else:
            is_held = seen is not None
        if is_held or not self._write(seen.generation if seen else 0):
            return self._stored()[1].decode("utf-8", "replace").partition("\n")[0]
        self._renewer.start()
        return None

    def guard_folder(self) -> None:
        """Makes this process's writes beside the lease fail, should it be lost."""
        objects.guards[self._url] = self._confirm

    def close(self) -> None:
        if objects.guards.get(self._url) == self._confirm:
            del objects.guards[self._url]
        self._ended.set()
        self._renewer.join()
        with contextlib.suppress(T2TError, OSError):  # Then it expires.
            if self._object and self._stored()[1] == self._content:
                objects.remove_generation(self._object)

    def _confirm(self) -> None:
        if time.monotonic() - self._renewed > 2 * RENEWAL_SECONDS:  # As after a suspension.
            self._renew()
        if self._object is None:
            raise Lost(
                f"This process has lost its lease on {os.path.dirname(self._url)}, and writes no "
                f"more there. Another has taken over, or {self._url} was removed."
            )

    def _keep_renewing(self) -> None:
        while not self._ended.wait(RENEWAL_SECONDS):
            with contextlib.suppress(T2TError, OSError):  # The next write of a file reports it.
                self._renew()

    def _renew(self) -> None:
        with self._writing:
            if self._object:
                self._write(self._object.generation)

    def _write(self, replacing: int) -> bool:
        started = time.monotonic()
        try:
            self._object = objects.upload(io.BytesIO(self._content), self._url, replacing)
        except client.Changed:
            # A write whose answer was lost is repeated, and then fails against itself.
            stored, content = self._stored()
            self._object = stored if content == self._content else None
        self._renewed = started
        return self._object is not None

    def _stored(self) -> tuple[objects.Object | None, bytes]:
        while stored := objects.find(self._url):
            with contextlib.suppress(FileNotFoundError):  # It was renewed just now.
                return stored, objects.read(stored)
        return None, b"an unknown process"
