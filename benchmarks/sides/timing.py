"""What the sides' scripts share. The original runs this on Python 3.7."""

from __future__ import annotations

import hashlib
import json
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np


def main(*functions: Callable[..., dict[str, Any]]) -> None:
    """Runs the function that the command line names, on the JSON arguments that follow it."""
    function = {one.__name__: one for one in functions}[sys.argv[1]]
    print(json.dumps(function(**json.loads(sys.argv[2]))))


def timed(work: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work(*arguments)
    return time.perf_counter() - start, result


def median_seconds(work: Callable[[], Any], repeats: int) -> float:
    """Leaves out the first two calls."""
    return statistics.median([timed(work)[0] for _ in range(repeats + 2)][2:])


def first_and_steady(decode: Callable[[], int], repeats: int) -> dict[str, Any]:
    """Times the first call apart from the later ones. `decode` returns its count of tokens."""
    first_seconds, _ = timed(decode)
    seconds, tokens = zip(*[timed(decode) for _ in range(repeats)])  # noqa: B905
    median = statistics.median(seconds)
    return {"seconds": median, "first_seconds": first_seconds, "tokens": min(tokens)}


def time_decoding(
    decode: Callable[[Any], Iterable[Sequence[Any]]], batches: Sequence[Sequence[Any]]
) -> dict[str, Any]:
    """Warms up on one sentence. `decode` returns ids without EOS, which are counted."""
    decode(batches[0][:1])
    runs = [timed(decode, batch) for batch in batches]
    tokens = sum(len(ids) for _, outputs in runs for ids in outputs)
    return {"seconds": statistics.median(seconds for seconds, _ in runs), "tokens": tokens}


def read_lines(path: str) -> list[str]:
    with open(path, encoding="utf-8", newline="\n") as file:
        return [line[:-1] for line in file]


def digest(id_lists: list[list[int]]) -> str:
    return hashlib.sha256(json.dumps(id_lists).encode()).hexdigest()


def random_batch(rows: int, length: int, size: int) -> dict[str, np.ndarray]:
    draw = np.random.RandomState(0)
    return {name: draw.randint(2, size, (rows, length), "int32") for name in ("inputs", "targets")}
