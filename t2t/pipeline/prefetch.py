"""Prepares batches in a background thread, while the device works."""

import contextlib
import queue
import threading
import weakref
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

T = TypeVar("T")

_SECONDS_TO_END = 10


class Prefetched(Iterator[T]):
    """Yields `items`, and raises their errors. The thread ends when this is closed or dropped.

    Items that are None are left out. They let the thread end during a long search for the next.
    """

    def __init__(self, items: Iterable[T | None], depth: int) -> None:
        self._ready: queue.Queue[Any] = queue.Queue(depth)
        self._end: BaseException | None = None
        is_closed = threading.Event()
        thread = threading.Thread(
            target=_produce, args=(items, self._ready, is_closed), name="t2t-input", daemon=True
        )
        thread.start()
        # This also runs at exit, where a thread that is still inside TensorFlow would crash Python.
        self._stop = weakref.finalize(self, _stop, thread, self._ready, is_closed)

    def __next__(self) -> T:
        if self._end is None:
            item = self._ready.get()
            if not isinstance(item, BaseException):
                return item
            self._end = item
        raise self._end

    def close(self) -> None:
        self._end = ValueError("The stream of batches is closed.")
        self._stop()


def _produce(items: Iterable[Any], ready: queue.Queue[Any], is_closed: threading.Event) -> None:
    end: BaseException = StopIteration()
    try:
        for item in items:
            if item is not None and not is_closed.is_set():
                ready.put(item)
            if is_closed.is_set():
                return
    except BaseException as error:
        end = error
    if not is_closed.is_set():
        ready.put(end)


def _stop(thread: threading.Thread, ready: queue.Queue[Any], is_closed: threading.Event) -> None:
    is_closed.set()
    if thread is threading.current_thread():  # The garbage collector runs in any thread.
        return
    with contextlib.suppress(queue.Empty):
        while True:
            ready.get_nowait()
    thread.join(_SECONDS_TO_END)
