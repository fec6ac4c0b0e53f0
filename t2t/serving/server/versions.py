"""Watches the base path, and keeps its highest good version loaded."""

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

_MOST_STATES = 100
_MOST_DIGITS = 18  # A version is an int64.

Stamp = tuple[object, ...]  # Changes when a folder's files do.


@dataclasses.dataclass(frozen=True)
class State:
    name: str  # Of TF Serving's ModelVersionStatus.State.
    error: str = ""


@dataclasses.dataclass
class Version:
    number: int
    stamp: Stamp
    servable: Servable
    batcher: Batcher
    users: int = 0

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """It stays loaded during the block, even if a newer one takes its place."""
        self.users += 1
        try:
            yield
        finally:
            self.users -= 1


class Versions:
    def __init__(self, options: Options, observe_batch: Callable[[int], None]) -> None:
        self.current: Version | None = None
        self.states: dict[int, State] = {}
        self._options = options
        self._observe_batch = observe_batch
        self._seen: dict[int, Stamp] = {}
        self._failures: dict[tuple[int, Stamp], list[float]] = {}  # Their times.

    async def start(self) -> None:
        """Loads the first version, or says why there is none."""
        await self.poll()
        if not self.current:
            number = max(self.states, default=None)
            reason = self.states[number].error if number is not None else "It changed meanwhile."
            raise UserError(f"No version in {self._options.model_base_path} loads. {reason}")

    async def watch(self) -> None:
        last_problem = ""
        while self._options.file_system_poll_wait_seconds > 0:
            await asyncio.sleep(self._options.file_system_poll_wait_seconds)
            try:
                await self.poll()
                last_problem = ""
            except Exception as error:  # Whatever befalls the disk, the loaded version serves on.
                if str(error) != last_problem:
                    logger.warning("Cannot look for new versions: %s", error)
                last_problem = str(error)

    async def poll(self) -> None:
        folders = await asyncio.to_thread(version_folders, self._options.model_base_path)
        for number in sorted(folders, reverse=True):
            stamp = await asyncio.to_thread(_stamp, folders[number])
            # Files that changed since the last look may still be being copied.
            is_steady = not self.current or self._seen.get(number) == stamp
            self._seen[number] = stamp
            is_current = self.current and self.current.number == number
            is_loaded = self.current and is_current and self.current.stamp == stamp
            is_new = is_steady and not is_loaded and self._may_try(number, stamp)
            if (is_new and await self._switch(number, folders[number], stamp)) or is_current:
                return

    async def close(self) -> None:
        if version := self.current:
            self.current = None
            await version.batcher.close()
            version.servable.backend.close()

    def _may_try(self, number: int, stamp: Stamp) -> bool:
        times = self._failures.get((number, stamp))
        if not times:
            return True
        is_due = time.monotonic() - times[-1] >= self._options.load_retry_interval_micros / 1e6
        return is_due and len(times) <= self._options.max_num_load_retries

    async def _switch(self, number: int, folder: str, stamp: Stamp) -> bool:
        old = self.current
        is_again = old is not None and old.number == number
        if not is_again:
            self._set_state(number, State("LOADING"))
        try:
            servable = await asyncio.to_thread(loading.load, folder, self._options)
        except Exception as error:
            reason = str(error) if isinstance(error, T2TError | OSError) else repr(error)
            logger.warning("Version %d is left out for now. %s", number, reason)
            self._failures.setdefault((number, stamp), []).append(time.monotonic())
            if not is_again:
                self._set_state(number, State("END", reason))
            return False
        limits, workers = self._options.limits, servable.backend.workers
        batcher = Batcher(servable.run, workers, limits, self._observe_batch)
        self.current = Version(number, stamp, servable, batcher)
        self._set_state(number, State("AVAILABLE"))
        logger.info(
            "Serving version %d, with %s.", number, " and ".join(sorted(servable.signatures))
        )
        if old:
            await self._retire(old, is_again)
            del old
            _return_memory()
        return True

    async def _retire(self, version: Version, is_replaced_by_itself: bool) -> None:
        if not is_replaced_by_itself:
            self._set_state(version.number, State("UNLOADING"))
        while version.users:
            await asyncio.sleep(0.02)
        await version.batcher.close()
        await asyncio.to_thread(version.servable.backend.close)
        if not is_replaced_by_itself:
            self._set_state(version.number, State("END"))

    def _set_state(self, number: int, state: State) -> None:
        self.states[number] = state
        ended = sorted(number for number, one in self.states.items() if one.name == "END")
        for forgotten in ended[:-_MOST_STATES]:
            del self.states[forgotten]


def version_folders(base: str) -> dict[int, str]:
    """A base path may also be one version itself, as Vertex AI hands it over."""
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
    return int(name) if name.isdecimal() and len(name) <= _MOST_DIGITS else None


def _stamp(folder: str) -> Stamp:
    paths = files.walk(folder)
    if files.is_remote(folder):  # An object appears whole, so one listing tells enough.
        return tuple(paths)
    return tuple((path, files.size(path), files.modified_time(path)) for path in paths)


def _return_memory() -> None:
    gc.collect()  # A graph is full of cycles.
    if platform.libc_ver()[0] == "glibc":  # `runtime.prepare_process` told it to keep all.
        ctypes.CDLL(None).malloc_trim(0)
