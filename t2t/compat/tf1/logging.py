"""`tf.logging`, which writes to t2t's log."""

import collections
import functools
import logging
import sys
from logging import DEBUG, ERROR, FATAL, INFO, WARN
from typing import Any

_logger = logging.getLogger("t2t.usr_dir")
_calls: collections.Counter[tuple[str, int]] = collections.Counter()

set_verbosity = _logger.setLevel
get_verbosity = _logger.getEffectiveLevel


def log(level: int, msg: object, *args: Any, **kwargs: Any) -> None:
    try:
        text = logging.LogRecord("", level, "", 0, msg, args, None).getMessage()
    except (TypeError, ValueError):
        # Old code often calls this like print, which TensorFlow 1 tolerated.
        text = " ".join(map(str, (msg, *args)))
    _logger.log(level, "%s", text, **kwargs)


vlog = log
debug = functools.partial(log, DEBUG)
info = functools.partial(log, INFO)
warn = warning = functools.partial(log, WARN)
error = functools.partial(log, ERROR)
fatal = functools.partial(log, FATAL)


def log_if(level: int, msg: object, condition: object, *args: Any) -> None:
    if condition:
        log(level, msg, *args)


def log_every_n(level: int, msg: object, n: int, *args: Any) -> None:
    log_if(level, msg, _earlier_calls() % n == 0, *args)


def log_first_n(level: int, msg: object, n: int, *args: Any) -> None:
    log_if(level, msg, _earlier_calls() < n, *args)


def _earlier_calls() -> int:
    """Returns how often the line that called `log_every_n` or `log_first_n` has done so before."""
    frame = sys._getframe(2)
    line = frame.f_code.co_filename, frame.f_lineno
    _calls[line] += 1
    return _calls[line] - 1
