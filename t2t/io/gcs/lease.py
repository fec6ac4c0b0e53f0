"""A lock in a bucket: an object that its holder rewrites regularly.

Every write names the generation that it replaces, so of two claims one fails. A lease has expired
when another process has watched it stay unchanged for long enough, so clocks need not agree.
"""

import contextlib
import os
import threading
import time
import uuid
from typing import Any

from t2t.errors import T2TError, UserError
from t2t.io.gcs import client, objects

RENEWAL_SECONDS = 10.0
EXPIRY_SECONDS = 45.0


class Lost(UserError):
    """Another process has taken over a folder that this one had leased."""


class Lease:
    def __init__(self, url: str, holder: str) -> None:
        self._url = client.normalized(url)
        self._content = f"{holder}\n{uuid.uuid4().hex}".encode()
        self._generation = 0  # Of this process's last write, or 0 while it is not the holder.
        self._renewed = 0.0
        self._writing = threading.Lock()
        self._released = threading.Event()
        self._renewer = threading.Thread(target=self._keep_renewing, daemon=True)

    def acquire(self, waits_for_expiry: bool = True) -> str | None:
        """Returns None on success, and otherwise the description of the holder."""
        first = latest = self._read()[0]
        if first and waits_for_expiry:
            deadline = time.monotonic() + EXPIRY_SECONDS
            while latest == first and time.monotonic() < deadline:
                time.sleep(RENEWAL_SECONDS / 10)
                latest = self._read()[0]
        is_free = not latest or (waits_for_expiry and latest == first)
        if not is_free or not self._write(replacing=latest):
            return self._read()[1].decode("utf-8", "replace").partition("\n")[0]
        self._renewer.start()
        return None

    def guard_folder(self) -> None:
        """Makes this process's writes to the lease's folder fail once the lease is lost."""
        objects.lease_checks[self._url] = self._confirm

    def release(self) -> None:
        if objects.lease_checks.get(self._url) == self._confirm:
            del objects.lease_checks[self._url]
        self._released.set()
        self._renewer.join()
        with contextlib.suppress(T2TError, OSError):  # Then it expires.
            generation, content = self._read()
            if content == self._content:
                request = "DELETE", "b/{}/o/{}", *client.split(self._url)
                client.call(
                    "remove",
                    self._url,
                    lambda fs, _: fs.call(*request, ifGenerationMatch=generation),
                )

    def _confirm(self) -> None:
        if time.monotonic() - self._renewed > 2 * RENEWAL_SECONDS:  # As after a suspension.
            self._renew()
        if not self._generation:
            raise Lost(
                f"This process has lost its lease on {os.path.dirname(self._url)}, and writes no "
                f"more there. Another has taken over, or {self._url} was removed."
            )

    def _keep_renewing(self) -> None:
        while not self._released.wait(RENEWAL_SECONDS):
            with contextlib.suppress(T2TError, OSError):  # The next write of a file reports it.
                self._renew()

    def _renew(self) -> None:
        with self._writing:
            if self._generation:
                self._write(replacing=self._generation)

    def _write(self, replacing: int) -> bool:
        """Writes the object if it has this generation, or for 0 if it does not exist."""
        import aiohttp

        def upload(fs: Any, _: str) -> Any:
            # `pipe_file` takes a generation only from gcsfs 2026.12 on.
            bucket, name = client.split(self._url)
            body = aiohttp.MultipartWriter("related")
            body.append_json({"name": name})
            body.append(self._content)
            address = fs.base.replace("/storage/v1/", f"/upload/storage/v1/b/{bucket}/o")
            options = {"uploadType": "multipart", "ifGenerationMatch": replacing}
            return fs.call("POST", address, data=body, json_out=True, **options)

        started = time.monotonic()
        try:
            self._generation = int(client.call("write", self._url, upload)["generation"])
        except FileExistsError:
            # A write whose answer was lost is repeated, and then fails against itself.
            generation, content = self._read()
            self._generation = generation if content == self._content else 0
        self._renewed = started
        return bool(self._generation)

    def _read(self) -> tuple[int, bytes]:
        """Returns the stored lease's generation, or 0 if there is none, and its content."""
        while stored := objects.find(self._url):
            with contextlib.suppress(FileNotFoundError):  # It was renewed just now.
                return stored.generation, objects.read(stored, 0, stored.size)
        return 0, b"an unknown process"
