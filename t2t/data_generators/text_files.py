"""Samples for `generate_samples`, from files that hold one text per line."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from t2t.data_generators.engine import session
from t2t.errors import UserError, did_you_mean
from t2t.io import sgm
from t2t.io.lines import read_aligned_lines, read_lines

EMPTY_SIDE = "empty on one side or both"


class Sample(dict[str, Any]):
    """A sample that knows its line, and the file of each feature, for error messages."""

    __slots__ = ("line", "paths")
    line: int
    paths: dict[str, str]


def aligned_samples(encoding: str | None = None, **paths: str) -> Iterator[Sample]:
    """Yields the stripped nth lines of the files, under the names given to the files."""
    rows = read_aligned_lines(*paths.values(), encoding=encoding)
    for number, row in enumerate(rows, start=1):
        # Files that were joined keep their byte order marks.
        texts = [line.removeprefix("\ufeff").strip() for line in row]
        sample = Sample(zip(paths, texts, strict=False))
        sample.line, sample.paths = number, paths
        yield sample


def paired_samples(source: str, target: str, encoding: str | None = None) -> Iterator[Sample]:
    """Yields the pairs of two files, each of which has one text per line or is a WMT test set."""
    paths = {"inputs": source, "targets": target}
    starts = {
        path: list(itertools.islice(read_lines(path, encoding), 5)) for path in paths.values()
    }
    if not any(itertools.starmap(sgm.is_sgm, starts.items())):
        yield from aligned_samples(encoding, **paths)
        return
    for number, pair in enumerate(sgm.read_pairs(source, target, encoding), start=1):
        sample = Sample(zip(paths, map(str.strip, pair), strict=True))
        sample.line, sample.paths = number, paths
        yield sample


def without_empty_sides(samples: Iterable[dict[str, Any]], source: str) -> Iterator[dict[str, Any]]:
    """Leaves out pairs that lack a side, and counts them for datagen's summary."""
    return session.without_skipped(
        samples, lambda sample: sample["inputs"] and sample["targets"], source, EMPTY_SIDE
    )


def txt_line_iterator(txt_path: str) -> Iterator[str]:
    return map(str.strip, read_lines(txt_path))


def text2self_txt_iterator(txt_path: str) -> Iterator[Sample]:
    return aligned_samples(targets=txt_path)


def text2text_txt_iterator(source_txt_path: str, target_txt_path: str) -> Iterator[Sample]:
    """Yields every pair, empty ones too, since callers align the pairs with other files."""
    return aligned_samples(inputs=source_txt_path, targets=target_txt_path)


def text2text_txt_iterator_with_index(
    source_txt_path: str, target_txt_path: str
) -> Iterator[Sample]:
    for sample in text2text_txt_iterator(source_txt_path, target_txt_path):
        sample["idx"] = [sample.line - 1]
        yield sample


def text2text_distill_iterator(
    source_txt_path: str, target_txt_path: str, distill_txt_path: str
) -> Iterator[Sample]:
    return aligned_samples(
        inputs=source_txt_path, targets=target_txt_path, dist_targets=distill_txt_path
    )


def text2text_txt_tab_iterator(txt_path: str) -> Iterator[Sample]:
    """Yields what stands before and after the first tab of each line."""
    skipped = 0
    for sample in aligned_samples(inputs=txt_path):
        source, tab, target = sample["inputs"].partition("\t")
        if not tab:
            skipped += 1
            continue
        sample.update(inputs=source.strip(), targets=target.strip())
        sample.paths = dict.fromkeys(sample, txt_path)
        yield sample
    session.report_skipped(txt_path, "no tab between two texts", skipped)


def text2class_txt_iterator(
    source_txt_path: str, label_txt_path: str, class_strs: Sequence[str] | None = None
) -> Iterator[Sample]:
    """Yields texts with their labels, which are names in `class_strs` or else integers."""
    indices = {name: index for index, name in enumerate(class_strs or ())}
    for sample in aligned_samples(inputs=source_txt_path, label=label_txt_path):
        label = sample["label"]
        try:
            sample["label"] = indices[label] if indices else int(label)
        except (KeyError, ValueError):
            expected = f"a class.{did_you_mean(label, indices)}" if indices else "an integer."
            raise UserError(
                f"{label_txt_path}, line {sample.line}: the label {label!r} is not {expected}"
            ) from None
        yield sample
