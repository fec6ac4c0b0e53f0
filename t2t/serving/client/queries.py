"""The modes of t2t-query-server: one text, typed lines, a file, or images."""

import logging
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from t2t.errors import T2TError, UserError
from t2t.inference import batching, limits, records
from t2t.io import files, images, sgm
from t2t.io.lines import read_lines
from t2t.io.progress import Progress, track
from t2t.serving.client.codec import Output
from t2t.serving.client.transport import ServerError

logger = logging.getLogger(__name__)

_SURELY_SHORT = 100  # In characters. A shorter line is taken to be refused for another reason.
_CHARACTERS_PER_LINE = 256  # Longer lines go fewer to a request, so that it meets its deadline.

Predict = Callable[[list[str]], list[tuple[Output, Any]]]


def query_once(predict: Predict, text: str) -> None:
    """Prints in Tensor2Tensor's layout, which scripts parse."""
    [(output, scores)] = predict([text])
    numbers = ",".join(f"{score:.3f}" for score in np.ravel(scores))
    label = f"Scores [{numbers}]" if np.ndim(scores) else f"Score {numbers}"
    records.write_records(
        None, ["", "Input:", text, "", f"Output ({label}):", str(output), " " * 8]
    )


def query_interactively(predict: Predict) -> None:
    while True:
        print(">> ", end="", file=sys.stderr, flush=True)
        if not (line := sys.stdin.readline()):
            print(file=sys.stderr)
            return
        try:
            if line.strip():
                query_once(predict, line.rstrip("\r\n"))
        except T2TError as error:
            print(error, file=sys.stderr)


def query_file(
    predict: Predict, source: str, target: str | None, batch_size: int, with_scores: bool
) -> None:
    """Writes one line per input line. Scores and further beams follow the output, after tabs.

    A line that is too long gets an empty output, and raises an error once all are written.
    """
    files.check_output(target, source)
    texts = [line.strip() for line in sgm.source_texts(source, list(read_lines(source)))]
    filled = [line for line, text in enumerate(texts) if text]
    lengths = [len(texts[line]) for line in filled]
    batches = batching.batches_by_length(lengths, batch_size, batch_size * _CHARACTERS_PER_LINE)
    shortest = sorted(filled, key=lambda line: len(texts[line]))[:1]
    results = [""] * len(texts)
    refusals: dict[int, UserError] = {}
    with Progress("Querying", len(filled), "lines") as progress:
        for batch in batches:
            lines = [filled[index] for index in batch]
            for line, found in zip(lines, _predict_lines(predict, texts, lines), strict=True):
                if not isinstance(found, UserError):
                    results[line] = _format(*found, with_scores)
                    continue
                fault = UserError(f"Line {line + 1}: {found}")
                # If the shortest line is refused too, length is not the reason.
                if len(texts[line]) <= _SURELY_SHORT or (
                    not refusals
                    and isinstance(_predict_lines(predict, texts, shortest)[0], UserError)
                ):
                    raise fault
                refusals[line] = fault
            progress.advance(len(lines))
    records.write_records(target, results)
    if refusals:
        raise UserError(
            f"{refusals[min(refusals)]} There is no output for line "
            f"{limits.listed(sorted(refusals))}. The other lines were written."
        )


def query_images(
    predict: Callable[[str], tuple[Output, Any]], source: str, target: str | None
) -> None:
    """Writes the path, the label and the probability of an image, or of each in a folder."""
    files.check_output(target, source)
    paths, results, faults = images.images_at(source), [], []
    for path in track(paths, "Querying", len(paths), "images"):
        try:
            results.append(f"{records.flat(path)}\t{_format(*predict(path), with_scores=True)}")
        except UserError as error:
            if not _may_concern_an_input(error):
                raise
            faults.append(f"{path}: {error}" if isinstance(error, ServerError) else str(error))
            results.append(f"{records.flat(path)}\t")
    if len(faults) == len(paths):
        raise UserError(faults[0])
    for fault in faults:
        logger.warning("%s It gets no label.", fault)
    records.write_records(target, results)


def _predict_lines(
    predict: Predict, texts: Sequence[str], lines: Sequence[int]
) -> Sequence[tuple[Output, Any] | UserError]:
    """Bisects a refused batch to find the lines at fault, and returns their errors in place."""
    try:
        return predict([texts[line] for line in lines])
    except UserError as error:
        if not _may_concern_an_input(error):
            raise
        if len(lines) == 1:
            return [error]
    halves = lines[: len(lines) // 2], lines[len(lines) // 2 :]
    return [found for half in halves for found in _predict_lines(predict, texts, half)]


def _may_concern_an_input(error: UserError) -> bool:
    return not isinstance(error, ServerError) or error.status == "INVALID_ARGUMENT"


def _format(output: Output, scores: Any, with_scores: bool) -> str:
    if isinstance(output, str) and not with_scores:
        return records.flat(output)
    beams = [output] if isinstance(output, str) else output
    fields = []
    for text, score in zip(beams, np.resize(scores, len(beams)), strict=True):
        fields += [records.flat(text).replace("\t", " "), *[f"{score:.4f}"] * with_scores]
    return "\t".join(fields)
