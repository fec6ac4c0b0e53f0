"""Locks that end with the process that holds them."""

import contextlib
import logging
import os
import socket
from collections.abc import Iterator

from t2t.errors import UserError
from t2t.io import files

logger = logging.getLogger(__name__)

_descriptors: set[int] = set()


class Taken(UserError):
    """Another process has the lock. The message is its description."""


@contextlib.contextmanager
def exclusive(path: str) -> Iterator[bool]:
    """Holds the file `path` or raises `Taken`. Yields False, with a warning, if none can."""
    holder = f"process {os.getpid()} on {socket.gethostname()}"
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
            os.write(descriptor, holder.encode())
        yield True
    finally:
        if descriptor in _descriptors:
            _descriptors.remove(descriptor)
            files.remove(path)
            os.close(descriptor)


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
