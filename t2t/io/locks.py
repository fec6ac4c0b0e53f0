"""Locks that end with the process that holds them: filelock's on a disk, and leases in a bucket.

A disk without `flock` gets filelock's lease. Its default fallback, a marker file, would never
expire after its holder was killed on another machine.
"""

import contextlib
import errno
import logging
import os
import socket
import time
from collections.abc import Iterator

from t2t.errors import UserError
from t2t.io import files
from t2t.io.gcs import lease

logger = logging.getLogger(__name__)

# What `flock` gives on file systems that lack it, such as Lustre mounted without the option.
_NO_FLOCK = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, errno.EINVAL)
_POLL_SECONDS = 0.1


class Taken(UserError):
    """Another process holds the lock. The message describes that process."""


@contextlib.contextmanager
def exclusive(path: str) -> Iterator[None]:
    """Holds the lock file `path`, or raises `Taken`. A dead process's lease is waited out."""
    with contextlib.ExitStack() as stack:
        try:
            _acquire(path, stack, waits_for_expiry=False, guards_folder=True)
        except Taken:
            if files.is_remote(path) or files.exists(f"{path}.lease"):
                logger.info("Waiting for %s. If its holder died, it expires soon.", path)
            _acquire(path, stack, waits_for_expiry=True, guards_folder=True)
        yield


@contextlib.contextmanager
def in_turn(folder: str, waits: bool = True, name: str | None = None) -> Iterator[bool]:
    """Lets one datagen at a time work on a folder or, with `name`, on that part of its work.

    Without `waits`, it yields False if another is at work.
    """
    path = os.path.join(folder, name or ".datagen.lock")
    is_free, has_waited = True, False
    with contextlib.ExitStack() as stack:
        # A read-only folder needs no lock, nor does one that a finished datagen has removed.
        while is_free and files.is_writable(folder):
            try:
                _acquire(path, stack, waits_for_expiry=has_waited, guards_folder=not name)
                break
            except Taken as holder:
                if waits and not has_waited:
                    logger.info("Waiting for another datagen, %s, which holds %s.", holder, path)
                is_free, has_waited = waits, True
                time.sleep(_POLL_SECONDS if waits else 0)
        yield is_free


def _acquire(
    path: str, stack: contextlib.ExitStack, waits_for_expiry: bool, guards_folder: bool
) -> None:
    """Takes the lock until `stack` closes, or raises `Taken`."""
    if files.is_remote(path):
        held = lease.Lease(path, _this_process())
        if (holder := held.acquire(waits_for_expiry)) is not None:
            raise Taken(holder)
        stack.callback(held.release)
        if guards_folder:
            held.guard_folder()
        return
    try:
        _acquire_flock(path, stack)
    except FileNotFoundError:
        raise Taken("a process that has removed the folder") from None
    except OSError as error:
        if error.errno not in _NO_FLOCK:
            raise UserError(f"Cannot lock {path}: {error.strerror}.") from error
        _acquire_file_lease(path, stack, waits_for_expiry)


def _acquire_flock(path: str, stack: contextlib.ExitStack) -> None:
    import filelock

    def sign(descriptor: int) -> None:
        with contextlib.suppress(OSError):  # The lock holds on a full disk too.
            os.ftruncate(descriptor, 0)
            os.write(descriptor, _this_process().encode())

    # The mode lets another user of a shared folder take over a killed process's file.
    lock = filelock.FileLock(path, mode=0o666, blocking=False, on_acquired=sign)
    try:
        stack.enter_context(lock)
    except filelock.Timeout:
        holder = b""
        with contextlib.suppress(UserError, OSError):  # It may have been released just now.
            holder = files.read_bytes(path)
        raise Taken(holder.decode("utf-8", "replace") or "an unknown process") from None
    stack.callback(_remove_own, path, os.stat(path), os.getpid())


def _acquire_file_lease(path: str, stack: contextlib.ExitStack, waits_for_expiry: bool) -> None:
    import filelock

    lock = filelock.SoftFileLease(
        f"{path}.lease",
        lease_duration=lease.EXPIRY_SECONDS,
        heartbeat_interval=lease.RENEWAL_SECONDS,
        timeout=lease.EXPIRY_SECONDS + lease.RENEWAL_SECONDS if waits_for_expiry else 0,
    )
    try:
        stack.enter_context(lock)
    except filelock.Timeout:
        owner = lock.owner
        holder = f"process {owner.pid} on {owner.hostname}" if owner else "an unknown process"
        raise Taken(holder) from None
    # A trainer tells by this file whether its folder was moved.
    file = stack.enter_context(open(path, "ab"))  # noqa: SIM115
    stack.callback(_remove_own, path, os.fstat(file.fileno()), os.getpid())


def _remove_own(path: str, held: os.stat_result, pid: int) -> None:
    """filelock leaves its file behind, but allows the holder to remove it before the release."""
    with contextlib.suppress(OSError):  # The folder may be gone, or another process's by now.
        if pid == os.getpid() and os.path.samestat(held, os.stat(path)):
            os.remove(path)


def _this_process() -> str:
    return f"process {os.getpid()} on {socket.gethostname()}"
