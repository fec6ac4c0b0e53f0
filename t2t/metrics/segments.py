"""Metrics that score the sums of counts over segments, and the paired bootstrap of such scores."""

import abc
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from sacrebleu.metrics.base import Metric

Segment = Sequence[str]  # A hypothesis, and then its references.

_SEGMENTS_PER_CHUNK = 500
_RESAMPLES, _SEED = 1000, 12345  # sacreBLEU's, so that the resamples are its own.


class Estimate(NamedTuple):
    score: float
    mean: float  # Of the resamples.
    margin: float  # Half the width of the interval that holds 95% of them.


class Comparison(NamedTuple):
    system: Estimate
    baseline: Estimate
    p_value: float


class SegmentMetric(abc.ABC):
    @abc.abstractmethod
    def statistics(self, segments: Iterable[Segment]) -> Iterator[list[int]]:
        """Yields the counts of each segment."""

    @abc.abstractmethod
    def score(self, totals: list[int]) -> float:
        """Returns the score, from 0 to 100, of the sums of those counts."""

    def corpus_score(self, segments: Iterable[Segment]) -> float:
        """Takes constant memory."""
        totals = column_sums(self.statistics(segments))
        return self.score(totals) if totals else 0.0

    def compare(self, system: Iterable[Segment], baseline: Iterable[Segment]) -> Comparison:
        """Runs sacreBLEU's paired bootstrap, which would itself hold all resamples in memory."""
        from sacrebleu.significance import estimate_ci

        tables = np.array([list(self.statistics(one)) for one in (system, baseline)], float)
        size = tables.shape[1]  # [2, segments, counts]

        def scores(weights: np.ndarray) -> list[float]:
            return [self.score(totals) for totals in (weights @ tables).astype(int).tolist()]

        rng = np.random.default_rng(_SEED)
        draws = (np.bincount(rng.choice(size, size), minlength=size) for _ in range(_RESAMPLES))
        whole, resampled = scores(np.ones(size)), np.array(list(map(scores, draws))).T
        differences = np.abs(resampled[0] - resampled[1])
        larger = np.sum(differences - differences.mean() > abs(whole[0] - whole[1]))
        # For systems that never differ, that formula would give its smallest value.
        p_value = float(larger + 1) / (_RESAMPLES + 1) if differences.any() else 1.0
        first, second = (Estimate(whole[n], *map(float, estimate_ci(resampled[n]))) for n in (0, 1))
        return Comparison(first, second, p_value)


class Chrf(SegmentMetric):
    """sacreBLEU's default: cased character n-grams up to 6, without spaces, and beta = 2."""

    def __init__(self) -> None:
        from sacrebleu.metrics.chrf import CHRF

        self._metric = CHRF()

    def statistics(self, segments: Iterable[Segment]) -> Iterator[list[int]]:
        return sacrebleu_statistics(self._metric, segments)

    def score(self, totals: list[int]) -> float:
        return self._metric._compute_score_from_stats(totals).score


def sacrebleu_statistics(metric: "Metric", segments: Iterable[Segment]) -> Iterator[list[int]]:
    """sacreBLEU keeps the n-grams of all the references that it is given, so it gets chunks."""
    segments = iter(segments)
    while chunk := list(itertools.islice(segments, _SEGMENTS_PER_CHUNK)):
        hypotheses, *references = zip(*chunk, strict=True)
        yield from metric._extract_corpus_statistics(hypotheses, references)


def column_sums(rows: Iterable[list[int]]) -> list[int]:
    totals: list[int] = []
    for row in rows:
        totals = list(map(sum, itertools.zip_longest(totals, row, fillvalue=0)))
    return totals
