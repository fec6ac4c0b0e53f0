"""Lets a long job outlive a full disk, or a bucket that does not answer."""

import contextlib
import errno
import logging
from collections.abc import Iterator

from t2t.io.gcs.client import Unreachable

logger = logging.getLogger(__name__)

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_failing: set[str] = set()


@contextlib.contextmanager
def tolerated(what: str) -> Iterator[None]:
    """Ends the block if it finds no room, and warns once for each spell of that."""
    try:
        yield
    except (OSError, Unreachable) as error:
        if isinstance(error, OSError) and error.errno not in _NO_ROOM:
            raise
        if what not in _failing:
            reason = getattr(error, "strerror", str(error).rstrip("."))
            logger.warning("Cannot write %s: %s. Going on without.", what, reason)
        _failing.add(what)
    else:
        _failing.discard(what)
