"""Watches the base path, and keeps its highest working version loaded."""

import asyncio
import contextlib
import ctypes
import dataclasses
import gc
import logging
import os
import platform
import time
from collections.abc import Callable, Iterator

from t2t.errors import T2TError, UserError
from t2t.io import files
from t2t.serving.server import loading
from t2t.serving.server.batcher import Batcher
from t2t.serving.server.options import Options
from t2t.serving.server.servable import Servable

logger = logging.getLogger(__name__)

_MAX_STATES = 100
_MAX_DIGITS = 18  # A version is an int64.

Fingerprint = tuple[object, ...]  # Changes when a folder's files do.


@dataclasses.dataclass(frozen=True)
class State:
    name: str  # A value of TF Serving's ModelVersionStatus.State.
    error: str = ""


@dataclasses.dataclass
class Version:
    number: int
    fingerprint: Fingerprint
    servable: Servable
    batcher: Batcher
    users: int = 0

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """Keeps this version loaded during the block, even if a newer one replaces it."""
        self.users += 1
        try:
            yield
        finally:
            self.users -= 1


class Versions:
    def __init__(self, options: Options, observe_batch_size: Callable[[int], None]) -> None:
        self.current: Version | None = None
        self.states: dict[int, State] = {}
        self._options = options
        self._observe_batch_size = observe_batch_size
        self._seen: dict[int, Fingerprint] = {}
        self._failures: dict[tuple[int, Fingerprint], list[float]] = {}  # When each load failed.

    async def start(self) -> None:
        """Loads the first version, or says why there is none."""
        await self.poll()
        if not self.current:
            reason = self.states[max(self.states)].error if self.states else "Its files changed."
            raise UserError(f"No version in {self._options.model_base_path} loads. {reason}")

    async def watch(self) -> None:
        last_problem = ""
        while self._options.file_system_poll_wait_seconds > 0:
            await asyncio.sleep(self._options.file_system_poll_wait_seconds)
            try:
                await self.poll()
                last_problem = ""
            except Exception as error:  # The loaded version keeps serving if the disk fails.
                if str(error) != last_problem:
                    logger.warning("Cannot look for new versions: %s", error)
                last_problem = str(error)

    async def poll(self) -> None:
        folders = await asyncio.to_thread(version_folders, self._options.model_base_path)
        for number in sorted(folders, reverse=True):
            fingerprint = await asyncio.to_thread(_fingerprint, folders[number])
            # Files that changed since the last poll may still be being copied.
            is_stable = not self.current or self._seen.get(number) == fingerprint
            self._seen[number] = fingerprint
            is_current = self.current and self.current.number == number
            is_loaded = self.current and is_current and self.current.fingerprint == fingerprint
            is_new = is_stable and not is_loaded and self._may_try(number, fingerprint)
            if (is_new and await self._switch(number, folders[number], fingerprint)) or is_current:
                return

    async def close(self) -> None:
        if version := self.current:
            self.current = None
            await version.batcher.close()
            version.servable.close()

    def _may_try(self, number: int, fingerprint: Fingerprint) -> bool:
        times = self._failures.get((number, fingerprint))
        if not times:
            return True
        is_due = time.monotonic() - times[-1] >= self._options.load_retry_interval_micros / 1e6
        return is_due and len(times) <= self._options.max_num_load_retries

    async def _switch(self, number: int, folder: str, fingerprint: Fingerprint) -> bool:
        old = self.current
        self._set_state(number, "LOADING")
        try:
            servable = await asyncio.to_thread(loading.load, folder, self._options)
        except Exception as error:
            reason = str(error) if isinstance(error, T2TError | OSError) else repr(error)
            logger.warning("Version %d is skipped for now. %s", number, reason)
            self._failures.setdefault((number, fingerprint), []).append(time.monotonic())
            self._set_state(number, "END", reason)
            return False
        limits, workers = self._options.limits, servable.backend.workers
        batcher = Batcher(servable.run, workers, limits, self._observe_batch_size)
        self.current = Version(number, fingerprint, servable, batcher)
        self._set_state(number, "AVAILABLE")
        signatures = " and ".join(sorted(servable.signatures))
        logger.info("Serving version %d, with %s.", number, signatures)
        if old:
            await self._retire(old)
            del old
            _release_memory()
        return True

    async def _retire(self, version: Version) -> None:
        self._set_state(version.number, "UNLOADING")
        while version.users:
            await asyncio.sleep(0.02)
        await version.batcher.close()
        await asyncio.to_thread(version.servable.close)
        self._set_state(version.number, "END")

    def _set_state(self, number: int, name: str, error: str = "") -> None:
        """A version that is being served stays available while changed files are reloaded."""
        is_served = self.current and self.current.number == number
        self.states[number] = State("AVAILABLE") if is_served else State(name, error)
        ended = sorted(number for number, one in self.states.items() if one.name == "END")
        for forgotten in ended[:-_MAX_STATES]:
            del self.states[forgotten]


def version_folders(base: str) -> dict[int, str]:
    """A base path may also be one version itself, which is what Vertex AI passes."""
    if loading.is_version(base):
        return {_number(base) or 1: base}
    numbered = {_number(path): path for path in files.list_dir(base)}
    folders = {n: path for n, path in numbered.items() if n is not None}
    if folders:
        return folders
    what = "holds no numbered folder" if files.is_dir(base) else "is not a folder"
    raise UserError(f"{base} {what}. --model_base_path is t2t-exporter's --export_dir.")


def _number(path: str) -> int | None:
    name = os.path.basename(path.rstrip("/"))
    return int(name) if name.isdecimal() and len(name) <= _MAX_DIGITS else None


def _fingerprint(folder: str) -> Fingerprint:
    paths = files.walk(folder)
    if files.is_remote(folder):  # An object appears whole, so a listing is enough.
        return tuple(paths)
    return tuple((path, files.size(path), files.modified_time(path)) for path in paths)


def _release_memory() -> None:
    gc.collect()  # A graph is full of reference cycles.
    if platform.libc_ver()[0] == "glibc":  # `runtime.prepare_process` turned trimming off.
        ctypes.CDLL(None).malloc_trim(0)
