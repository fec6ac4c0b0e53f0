"""The random batch and the report of a timed step. The original runs this on Python 3.7."""

from __future__ import annotations

import time
from typing import Any, Callable, Dict, List  # noqa: UP035

import numpy as np
import timing

# For each feature: its shape with the batch, and the bounds of its integers or none for floats.
Spec = Dict[str, List[Any]]  # noqa: UP006


def draw(features: Spec) -> dict[str, np.ndarray]:
    random = np.random.RandomState(0)
    return {
        name: random.randint(*bounds, shape, "int32")
        if bounds
        else random.randn(*shape).astype("f")
        for name, (shape, *bounds) in features.items()
    }


def report(step: Callable[[], Any], repeats: int, weights: int) -> dict[str, Any]:
    cpu_seconds = []

    def measured() -> None:
        start = time.process_time()
        step()
        cpu_seconds.append(time.process_time() - start)

    seconds = timing.median_seconds(measured, repeats)
    return {
        "seconds": seconds,
        "cpu_seconds": float(np.median(cpu_seconds[2:])),
        "weights": weights,
    }
