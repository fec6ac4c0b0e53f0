"""Locks that end with the process that holds them: at once, or as leases a little later."""

import contextlib
import errno
import logging
import os
import socket
from collections.abc import Iterator
from typing import TypeVar

from t2t.errors import UserError
from t2t.io import files
from t2t.io.file_lease import FileLease
from t2t.io.gcs.lease import Lease

logger = logging.getLogger(__name__)

# What `flock` gives on file systems that lack it, such as Lustre mounted without the option.
_NO_FLOCK = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, errno.EBADF, errno.EINVAL)

AnyLease = TypeVar("AnyLease", Lease, FileLease)

_descriptors: set[int] = set()


class Taken(UserError):
    """Another process has the lock. The message is its description."""


@contextlib.contextmanager
def exclusive(path: str) -> Iterator[bool]:
    """Holds the file `path` or raises `Taken`. Yields False for a folder that it cannot write."""
    with contextlib.ExitStack() as stack:
        if files.is_remote(path):
            stack.enter_context(_leased(Lease(path, _this_process()))).guard_folder()
        elif not files.is_writable(os.path.dirname(path)):
            yield False
            return
        else:
            try:
                stack.enter_context(_flocked(path))
            except (OSError, ImportError) as error:
                if not _lacks_flock(error):
                    raise
                stack.enter_context(_leased(FileLease(f"{path}.lease", _this_process())))
                stack.callback(files.remove, path)
        yield True


@contextlib.contextmanager
def in_turn(folder: str, waits: bool = True, name: str | None = None) -> Iterator[bool]:
    """Lets one datagen at a time work on a folder or, with `name`, on that part of its work.

    Without `waits`, it yields False if another is at work.
    """
    path = os.path.join(folder, name or ".datagen.lock")
    with contextlib.ExitStack() as stack:
        lease: Lease | FileLease | None = None
        is_free = True
        if files.is_remote(folder):
            lease = Lease(path, _this_process())
        else:
            try:
                is_free = _flock_in_turn(path if name else folder, waits, stack)
            except FileNotFoundError:
                pass  # The folder is gone: another process has finished the work.
            except (OSError, ImportError) as error:
                if files.is_writable(folder):  # Otherwise, this process can harm no other.
                    if not _lacks_flock(error):
                        raise
                    lease = FileLease(f"{path}.lease", _this_process())
        while lease and lease.acquire(watches=waits) is not None:
            if not waits:
                lease, is_free = None, False
        if lease:
            stack.callback(lease.close)
            if isinstance(lease, Lease) and not name:
                lease.guard_folder()
        yield is_free


@contextlib.contextmanager
def _leased(lease: AnyLease) -> Iterator[AnyLease]:
    if (rival := lease.acquire()) is not None:
        raise Taken(rival)
    with contextlib.closing(lease):
        yield lease


@contextlib.contextmanager
def _flocked(path: str) -> Iterator[None]:
    descriptor = _lock(path)
    _descriptors.add(descriptor)
    try:
        with contextlib.suppress(OSError):  # The lock holds on a full disk too.
            os.ftruncate(descriptor, 0)
            os.write(descriptor, _this_process().encode())
        yield
    finally:
        if descriptor in _descriptors:
            _descriptors.remove(descriptor)
            with contextlib.suppress(OSError):  # The folder may be gone, or another's by now.
                if os.path.samestat(os.fstat(descriptor), os.stat(path)):
                    files.remove(path)
            os.close(descriptor)


def _flock_in_turn(path: str, waits: bool, stack: contextlib.ExitStack) -> bool:
    import fcntl  # Windows has none.

    descriptor = _open(path)
    stack.callback(os.close, descriptor)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        if not waits:
            return False
        logger.info("Waiting for another datagen, which holds %s.", path)
        fcntl.flock(descriptor, fcntl.LOCK_EX)
    return True


def _open(path: str) -> int:
    try:
        return os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    except (PermissionError, IsADirectoryError):  # It is another user's lock, or a folder.
        return os.open(path, os.O_RDONLY)


def _lacks_flock(error: Exception) -> bool:
    return not isinstance(error, OSError) or error.errno in _NO_FLOCK


def _this_process() -> str:
    return f"process {os.getpid()} on {socket.gethostname()}"


def _lock(path: str) -> int:
    import fcntl  # Windows has none.

    while True:
        with contextlib.ExitStack() as cleanup:
            descriptor = _open(path)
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
