"""Lets a long job outlive a full disk."""

import contextlib
import errno
import logging
from collections.abc import Iterator

logger = logging.getLogger(__name__)

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_failing: set[str] = set()


@contextlib.contextmanager
def tolerated(what: str) -> Iterator[None]:
    """Ends the block if it finds no room, and warns once for each spell of that."""
    try:
        yield
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        if what not in _failing:
            logger.warning("Cannot write %s: %s. Going on without.", what, error.strerror)
        _failing.add(what)
    else:
        _failing.discard(what)
