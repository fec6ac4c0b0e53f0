"""Lets a cluster's training go on after one of its machines was lost.

TensorFlow cannot mend its connections within a process. So each survivor runs its own command
again, which waits for the missing machine and goes on from the last checkpoint.
"""

import contextlib
import logging
import os
import sys
import time
from collections.abc import Iterator
from typing import NoReturn

from t2t.errors import T2TError

logger = logging.getLogger(__name__)

_VARIABLE = "T2T_REJOINED_AT"  # The times of recent attempts, which outlive the process this way.
_MOST_ATTEMPTS, _WITHIN_SECONDS = 10, 600


class ClusterBroken(T2TError):
    """Another machine no longer answers."""


@contextlib.contextmanager
def lost_machines_reported() -> Iterator[None]:
    import tensorflow as tf

    errors = tf.errors
    try:
        yield
    except (
        errors.AbortedError,
        errors.CancelledError,
        errors.DeadlineExceededError,
        errors.FailedPreconditionError,
        errors.InternalError,
        errors.UnavailableError,
    ) as error:
        # A graph's message starts with the stack that traced it.
        lines = [line for line in error.message.splitlines() if line and not line[0].isspace()]
        said = [line for line in lines if not line.startswith(("Graph exec", "Detected at"))]
        raise ClusterBroken(f"The cluster broke. {' '.join(said[:2])[:400]}") from error


def start_again(cause: ClusterBroken) -> NoReturn:
    now = time.time()
    times = [float(one) for one in os.environ.get(_VARIABLE, "").split()]
    times = [one for one in times if now - one < _WITHIN_SECONDS]
    if len(times) >= _MOST_ATTEMPTS:
        raise T2TError(f"{cause}\nThat happened {len(times)} times in a row, so training stops.")
    logger.warning(
        "%s\nStart the missing machine's command again. Training then goes on from the last "
        "checkpoint.",
        cause,
    )
    os.environ[_VARIABLE] = " ".join(map(str, [*times, now]))
    sys.stdout.flush()
    time.sleep(len(times))
    os.execv(sys.executable, sys.orig_argv)
