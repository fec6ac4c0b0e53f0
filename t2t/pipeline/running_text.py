"""Reads a language model's examples as one text, in windows of `context_length` ids."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from t2t.data_generators import tensors
from t2t.data_generators.line_numbers import LINE_NUMBER
from t2t.errors import UserError
from t2t.io import example, tfrecord
from t2t.pipeline.blocks import Block, Ragged
from t2t.pipeline.chunks import Chunk
from t2t.pipeline.numpy_source import record_lists
from t2t.pipeline.source import Source, damaged
from t2t.tensors import Spec


class RunningText(Source):
    """Joins the examples in the order of their `line_number`, and holds the text in memory."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        hparams = self._hparams
        if tensors.changes_ids(hparams) or hparams.pack_dataset:
            raise UserError(
                "context_length cuts the text into windows, so it takes no other hparam that cuts "
                "or packs examples, such as split_to_length. Set --hparams=context_length=0."
            )
        self._length = hparams.context_length
        self._text, self._line_starts = _read_in_order(self._paths)
        self.spec = {"targets": Spec([self._length], "int32")}
        if self._mode != "train":
            self.spec["targets_scored"] = Spec([self._length], "bool")

    def read(self, chunk: Chunk | None = None) -> Iterator[Block]:
        if not len(self._text):
            return
        if chunk is None:
            yield self._sliding_windows()
            return
        # Workers that share their files draw the same windows, and each takes its part of them.
        rng = np.random.default_rng([chunk.seed, self._paths.index(chunk.paths[0])])
        index, count = chunk.shard
        for _ in range(chunk.passes):
            if len(starts := rng.permutation(self._training_starts(rng))[index::count]):
                yield {"targets": self._windows(starts)}

    def parse(self, records: list[bytes], seed: int) -> Iterator[Block]:
        raise UserError("Weighted corpora are no running text. Set --hparams=context_length=0.")

    def _training_starts(self, rng: np.random.Generator) -> np.ndarray:
        """Cuts a window's length apart, from a random offset, each moved to the nearest line.

        So a model's first position means the start of a line, as it does for a prompt. Only a line
        that is longer than a window is cut within.
        """
        lines, length, size = self._line_starts, self._length, len(self._text)
        cuts = np.arange(rng.integers(min(length, size)), size, length)
        nearest = lines[np.searchsorted((lines[:-1] + lines[1:]) / 2, cuts)]
        starts = np.where(abs(nearest - cuts) <= length // 2, nearest, cuts)
        return np.union1d([0], starts)

    def _sliding_windows(self) -> Block:
        """Each window after the first repeats half of the one before, as context without weight."""
        overlap = self._length // 2
        starts = np.arange(0, max(len(self._text) - overlap, 1), self._length - overlap)
        is_scored = (np.arange(self._length) >= overlap) | (starts == 0)[:, None]
        block = {"targets": self._windows(starts), "targets_scored": is_scored}
        return {name: block[name] for name in self.spec}

    def _windows(self, starts: np.ndarray) -> np.ndarray:
        lengths = np.minimum(len(self._text) - starts, self._length)
        return Ragged(self._text, starts, lengths).padded(len(starts), self._length)


def _read_in_order(paths: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Returns the ids of all lines, and where each line starts."""
    records = [record for path in paths for some in record_lists(path) for record in some]
    try:
        parsed = example.parse_id_lists(records, {"targets": None, LINE_NUMBER: 1})
    except tfrecord.DamagedRecordError as error:
        raise damaged(error) from error
    lines = Ragged.of(*parsed["targets"])[np.argsort(parsed[LINE_NUMBER][0])]
    return lines.flat(), np.cumsum(lines.lengths) - lines.lengths
