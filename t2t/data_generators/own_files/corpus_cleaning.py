"""Counts the noise in the training corpora and, for --clean, drops it."""

import collections
import contextlib
import csv
import dataclasses
import io
import logging
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from t2t.data_generators.engine import session
from t2t.data_generators.own_files import noise
from t2t.data_generators.text2text import Samples
from t2t.io import files
from t2t.io.progress import track

logger = logging.getLogger(__name__)

_REPORT_COLUMNS = ("kind", "file", "line", "source", "target")


class Inspection:
    """Reads all corpora twice, and then holds one byte per pair.

    A pair is a duplicate if it stands earlier in a corpus of the same one of the `groups`.
    """

    def __init__(
        self, corpora: Sequence[Samples], groups: Sequence[Hashable], scratch: str
    ) -> None:
        self._corpora = corpora
        with files.scratch(scratch) as folder:
            duplicates = noise.Duplicates(folder)
            found = [
                noise.random_sample(_hashed_pairs(corpus, group, duplicates))
                for corpus, group in zip(corpora, groups, strict=True)
            ]
            self.counts = [count for _, count in found]
            is_noise = np.zeros(sum(self.counts), bool)
            for positions in duplicates.positions():
                is_noise[positions] = True
        self._is_noise = np.split(is_noise, np.cumsum(self.counts)[:-1])
        self.profiles = [noise.Profile(sample) for sample, _ in found]

    def count_noise(self, report: str | None) -> None:
        """Records the counts in the session. With the path of a `report`, it lists the pairs."""
        counts = collections.Counter(dict.fromkeys(noise.KINDS, 0))
        with _report_writer(report) as write:
            for kind, sample in self._noise():
                path = sample.paths["inputs"]
                if not counts[kind]:
                    logger.info("Noise (%s) first occurs in %s, line %d.", kind, path, sample.line)
                counts[kind] += 1
                write((kind, path, sample.line, sample["inputs"], sample["targets"]))
        session.current().noise = dict(counts)
        if report:
            for kind, count in counts.items():
                session.report_skipped("train", kind, count)

    def cleaned(self, index: int) -> Samples:
        """Returns a corpus without its noise. Call `count_noise` first."""
        return _Cleaned(self._corpora[index], self._is_noise[index])

    def _noise(self) -> Iterator[tuple[str, Any]]:
        for corpus, profile, marks in zip(
            self._corpora, self.profiles, self._is_noise, strict=True
        ):
            is_noise = marks.data
            for position, sample in enumerate(track(corpus, "Looking for noise", unit="pairs")):
                if is_noise[position]:
                    yield noise.DUPLICATE, sample
                elif kind := profile.fault(sample["inputs"], sample["targets"]):
                    marks[position] = True
                    yield kind, sample


@dataclasses.dataclass(frozen=True)
class _Cleaned:
    samples: Samples
    is_noise: np.ndarray

    def __iter__(self) -> Iterator[dict[str, Any]]:
        marked = zip(self.samples, self.is_noise.data, strict=True)
        return (sample for sample, is_noise in marked if not is_noise)


def _hashed_pairs(
    corpus: Samples, group: Hashable, duplicates: noise.Duplicates
) -> Iterator[noise.Pair]:
    for sample in track(corpus, "Looking for duplicates", unit="pairs"):
        source, target = sample["inputs"], sample["targets"]
        duplicates.add((group, " ".join(source.split()), " ".join(target.split())))
        yield source, target


@contextlib.contextmanager
def _report_writer(path: str | None) -> Iterator[Callable[[Sequence[object]], object]]:
    if not path:
        yield lambda row: None
        return
    with files.atomic_write(path) as file:
        text = io.TextIOWrapper(file, "utf-8", "replace", newline="")
        writer = csv.writer(text, delimiter="\t", lineterminator="\n")
        writer.writerow(_REPORT_COLUMNS)
        yield writer.writerow
        text.detach()
