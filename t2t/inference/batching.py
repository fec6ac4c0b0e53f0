"""Runs work in batches of similar length, and returns the results in the original order."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from typing import Any, TypeVar

from t2t.hparams import HParams
from t2t.inference.engine import TOKENS_PER_ROW, Engine, Request
from t2t.io.progress import Progress

Result = TypeVar("Result")

_TOKENS_PER_SCORED_BATCH = 2048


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


def run_requests(
    engine: Engine,
    work: Callable[[list[Request]], Any],
    requests: Sequence[Request],
    options: HParams,
    beams: int = 1,
    quiet: bool = True,
) -> list[Any]:
    """Runs one of the engine's methods on batches that suit the engine."""
    rows = engine.rows_per_batch
    # No worker stays idle, and no small last batch needs a shape of its own.
    count = max(math.ceil(len(requests) / max(rows // beams, 1)), engine.workers)
    max_items = options.batch_size or max(math.ceil(len(requests) / count), 1)
    max_tokens = math.inf if options.batch_size else rows * TOKENS_PER_ROW // beams
    lengths = [len(request.inputs) + len(request.prefix) for request in requests]
    return run_batches(
        lambda batch: work([requests[n] for n in batch]),
        batches_by_length(lengths, max_items, max_tokens),
        engine.workers,
        "" if quiet else "Decoding",
    )


def run_with_targets(
    work: Callable[[list[Request], list[list[int]]], Any],
    requests: Sequence[Request],
    targets: Sequence[list[int]],
    options: HParams,
) -> list[Any]:
    pairs = zip(requests, targets, strict=True)
    lengths = [max(len(request.inputs), len(request.prefix) + len(ids)) for request, ids in pairs]
    return run_batches(
        lambda batch: work([requests[n] for n in batch], [targets[n] for n in batch]),
        batches_by_length(lengths, options.batch_size, _TOKENS_PER_SCORED_BATCH),
        description="Scoring",
    )
