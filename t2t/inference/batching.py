"""Runs work in batches of similar length, and returns the results in the original order."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from typing import TypeVar

from t2t.io.progress import Progress

Result = TypeVar("Result")


def batches_by_length(
    lengths: Sequence[int], max_items: int, max_tokens: float
) -> Iterator[list[int]]:
    """Yields indices, the longest first, so that a lack of memory shows at once."""
    batch: list[int] = []
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        if batch and (len(batch) == max_items or (len(batch) + 1) * lengths[batch[0]] > max_tokens):
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch


def consecutive_batches(count: int, size: int) -> list[list[int]]:
    return [list(range(count)[start : start + size]) for start in range(0, count, size)]


def run_batches(
    work: Callable[[list[int]], Sequence[Result]],
    batches: Iterable[list[int]],
    workers: int = 1,
    description: str = "",
    unit: str = "lines",
) -> list[Result]:
    """Reports progress under `description`, if there is one and there are several items."""
    batches = list(batches)
    count = sum(map(len, batches))
    results: dict[int, Result] = {}
    pool = ThreadPoolExecutor(workers)
    progress = Progress(description, count, unit) if description and count > 1 else nullcontext()
    try:
        with progress as bar:
            outputs = pool.map(work, batches) if len(batches) > 1 else map(work, batches)
            for batch, output in zip(batches, outputs, strict=True):
                results.update(zip(batch, output, strict=True))
                if bar:
                    bar.advance(len(batch))
    finally:
        pool.shutdown(cancel_futures=True)
    return [results[index] for index in range(count)]
