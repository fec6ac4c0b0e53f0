"""New files that grow by whole entries, and that others may read meanwhile."""

import io
import logging
import os
import threading
from typing import IO

from t2t.errors import T2TError
from t2t.io import files
from t2t.io.gcs import objects

logger = logging.getLogger(__name__)

SECONDS_BETWEEN_UPLOADS = 30.0


class LocalJournal:
    def __init__(self, path: str) -> None:
        self._path = path
        self._file: IO[bytes] | None = None

    def append(self, entry: bytes) -> None:
        if self._file is None:
            files.make_dirs(os.path.dirname(self._path))
            self._file = open(self._path, "xb", buffering=0)  # noqa: SIM115
        end = self._file.tell()
        try:
            while entry:
                entry = entry[self._file.write(entry) :]
        except OSError:
            self._file.truncate(self._file.seek(end))
            raise

    def close(self) -> None:
        if self._file:
            self._file.close()


class RemoteJournal:
    """An object cannot grow, so a thread replaces it now and then. `close` raises a failure."""

    def __init__(self, url: str) -> None:
        files.make_dirs(os.path.dirname(url))
        self._url = url
        self._entries: list[bytes] = []
        self._uploaded = 0
        self._is_failing = False
        self._closed = threading.Event()
        self._uploader = threading.Thread(target=self._keep_uploading, daemon=True)
        self._uploader.start()

    def append(self, entry: bytes) -> None:
        self._entries.append(entry)

    def close(self) -> None:
        self._closed.set()
        self._uploader.join()
        self._upload()

    def _keep_uploading(self) -> None:
        while not self._closed.wait(SECONDS_BETWEEN_UPLOADS):
            try:
                self._upload()
            except (T2TError, OSError) as error:
                if not self._is_failing:
                    logger.warning("%s The upload is tried again later.", error)
                self._is_failing = True

    def _upload(self) -> None:
        entries = self._entries[:]
        if len(entries) > self._uploaded:
            objects.upload(io.BytesIO(b"".join(entries)), self._url)
        self._uploaded, self._is_failing = len(entries), False


def start(path: str) -> LocalJournal | RemoteJournal:
    return RemoteJournal(path) if files.is_remote(path) else LocalJournal(path)
