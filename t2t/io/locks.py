"""Locks that end with the process that holds them: at once, or in a bucket a little later."""

import contextlib
import logging
import os
import socket
from collections.abc import Iterator

from t2t.errors import UserError
from t2t.io import files
from t2t.io.gcs.lease import Lease

logger = logging.getLogger(__name__)

_descriptors: set[int] = set()


class Taken(UserError):
    """Another process has the lock. The message is its description."""


@contextlib.contextmanager
def exclusive(path: str) -> Iterator[bool]:
    """Holds the file `path` or raises `Taken`. Yields False, with a warning, if none can."""
    if files.is_remote(path):
        lease = Lease(path, _this_process())
        if (rival := lease.acquire()) is not None:
            raise Taken(rival)
        with contextlib.closing(lease):
            lease.guard_folder()
            yield True
        return
    try:
        descriptor = _lock(path)
    except (OSError, ImportError) as error:
        reason = getattr(error, "strerror", None) or error
        logger.warning("Cannot lock %s: %s. Let only one process write there.", path, reason)
        descriptor = None
    if descriptor is None:
        yield False
        return
    _descriptors.add(descriptor)
    try:
        with contextlib.suppress(OSError):  # The lock holds on a full disk too.
            os.ftruncate(descriptor, 0)
            os.write(descriptor, _this_process().encode())
        yield True
    finally:
        if descriptor in _descriptors:
            _descriptors.remove(descriptor)
            with contextlib.suppress(OSError):  # The folder may be gone, or another's by now.
                if os.path.samestat(os.fstat(descriptor), os.stat(path)):
                    files.remove(path)
            os.close(descriptor)


@contextlib.contextmanager
def in_turn(folder: str, waits: bool = True, name: str | None = None) -> Iterator[bool]:
    """Lets one datagen at a time work on a folder or, with `name`, on that part of its work.

    Without `waits`, it yields False if another is at work. Where there are no locks, all may work.
    """
    if files.is_remote(folder):
        lease = Lease(os.path.join(folder, name or ".datagen.lock"), _this_process())
        while lease.acquire(watches=waits) is not None:
            if not waits:
                yield False
                return
        with contextlib.closing(lease):
            if not name:
                lease.guard_folder()
            yield True
        return
    path, is_free = os.path.join(folder, name) if name else folder, True
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(ImportError, OSError):
            import fcntl

            descriptor = os.open(path, os.O_RDWR | os.O_CREAT if name else os.O_RDONLY, 0o666)
            stack.callback(os.close, descriptor)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                if is_free := waits:
                    logger.info("Waiting for another datagen, which holds %s.", path)
                    fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield is_free


def _this_process() -> str:
    return f"process {os.getpid()} on {socket.gethostname()}"


def _lock(path: str) -> int:
    import fcntl  # Windows has none.

    while True:
        with contextlib.ExitStack() as cleanup:
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
            cleanup.callback(os.close, descriptor)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                holder = os.read(descriptor, 200).decode("utf-8", "replace")
                raise Taken(holder or "an unknown process") from None
            # The last holder may have removed the file between the two calls.
            with contextlib.suppress(FileNotFoundError):
                if os.path.samestat(os.fstat(descriptor), os.stat(path)):
                    cleanup.pop_all()
                    return descriptor


def _forget_in_child() -> None:
    # A forked child would keep the lock after its parent's death.
    while _descriptors:
        os.close(_descriptors.pop())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_in_child)
