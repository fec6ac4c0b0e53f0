"""A training step of any model, on both sides."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from benchmarks.bench import Bench
from benchmarks.report import Result


def compare_steps(
    bench: Bench,
    problem: str,
    model: str,
    hparams_set: str,
    features: Mapping[str, Sequence[Any]],
    hparams: str = "",
    repeats: int = 7,
) -> Iterator[Result]:
    """Times the median step on one random batch, optimizer included, with each side's defaults.

    A feature is `[shape, lowest, above]` for integers or `[shape]` for floats, batch first.
    """
    job = {"problem": problem, "model": model, "hparams_set": hparams_set, "hparams": hparams}
    work = f"A training step of {hparams_set}, batch {features['targets'][0][0]}"
    for side, label, goal in [("original_family", "The original", ""), ("family", "t2t", "1.3x")]:
        measure = bench.call(
            side, "step", **job, features=features, repeats=1 if bench.quick else repeats
        )
        weights, cpu_seconds = measure.details["weights"], measure.details["cpu_seconds"]
        yield Result(work, label, measure, goal, f"{weights:,} weights; {cpu_seconds:.3g} CPU-s")
