"""Lets a training finish its step and save when it is told to stop."""

import contextlib
import signal
import threading
from collections.abc import Iterator, Sequence

from t2t.errors import T2TError

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Interrupted(T2TError):
    """A training has saved and stopped. `received` is empty if another worker got the signal."""

    def __init__(self, message: str, received: Sequence[int] = ()) -> None:
        super().__init__(message)
        self.signal = received[0] if received else None


@contextlib.contextmanager
def deferred_interrupts() -> Iterator[list[signal.Signals]]:
    """Yields a list that receives the first SIGINT or SIGTERM. A second one acts as usual."""
    received: list[signal.Signals] = []
    is_main = threading.current_thread() is threading.main_thread()
    previous = {one: signal.getsignal(one) for one in _SIGNALS if is_main}

    def restore() -> None:
        for number, handler in previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def record(number: int, _frame: object) -> None:
        received.append(signal.Signals(number))
        restore()
        signal.signal(signal.SIGTERM, signal.SIG_DFL)  # It must work while TensorFlow waits.

    for number in previous:
        signal.signal(number, record)
    try:
        yield received
    finally:
        restore()


@contextlib.contextmanager
def immediate_interrupts() -> Iterator[None]:
    """Lets a signal end the process while TensorFlow waits, when no Python handler can run."""
    is_main = threading.current_thread() is threading.main_thread()
    previous = {one: signal.signal(one, signal.SIG_DFL) for one in _SIGNALS if is_main}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler or signal.SIG_DFL)
