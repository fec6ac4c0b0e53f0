"""Lets a long job outlive a full disk, or a bucket that does not answer."""

import contextlib
import errno
import logging
from collections.abc import Iterator

from t2t.io.gcs.client import Unreachable

logger = logging.getLogger(__name__)

_NO_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_failing: set[str] = set()


@contextlib.contextmanager
def tolerated(what: str) -> Iterator[None]:
    """Skips the rest of the block if it cannot write. Warns once until a write succeeds again."""
    try:
        yield
    except (OSError, Unreachable) as error:
        if isinstance(error, OSError) and error.errno not in _NO_SPACE:
            raise
        if what not in _failing:
            reason = getattr(error, "strerror", str(error).rstrip("."))
            logger.warning("Cannot write %s: %s. Continuing without it.", what, reason)
        _failing.add(what)
    else:
        _failing.discard(what)
