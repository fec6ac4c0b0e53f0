"""What the sources of examples share."""

import abc
import itertools
from collections.abc import Iterator
from typing import Any

from t2t.data_generators.problem import Problem
from t2t.data_generators.task import Task
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.pipeline import blocks
from t2t.pipeline.blocks import Batch, Block
from t2t.pipeline.chunks import Chunk
from t2t.tensors import Features, Spec
from t2t.text import truncation


class Source(abc.ABC):
    """The examples of some files, as a model reads them. Each iteration is one pass in order."""

    spec: dict[str, Spec]  # Of one example.

    def __init__(
        self, problem: Problem, task: Task, hparams: HParams, paths: list[str], mode: str
    ) -> None:
        self._problem, self._task, self._hparams = problem, task, hparams
        self._paths, self._mode = paths, mode
        classifies = task.is_classification and task.has_inputs
        self._input_limit = truncation.input_limit(problem, hparams, mode) if classifies else 0

    @abc.abstractmethod
    def read(self, chunk: Chunk | None = None) -> Iterator[Block]:
        """Yields a shuffled chunk, or else all files in order. No block is empty."""

    @abc.abstractmethod
    def parse(self, records: list[bytes], seed: int) -> Iterator[Block]:
        """Yields the examples of some records, in order. `seed` is for random preprocessing."""

    @property
    def sequence_names(self) -> list[str]:
        """The features whose length varies."""
        return sorted(name for name, spec in self.spec.items() if spec.shape[:1] == (None,))

    def __iter__(self) -> Iterator[Batch]:
        for block in self.read():
            for values in zip(*block.values(), strict=True):
                yield dict(zip(block, values, strict=True))

    def batches(self, rows: int, max_examples: int | None = None) -> Iterator[Batch]:
        """Yields the first examples in order, padded to the longest of each batch."""
        parts = blocks.resized(self.read(), rows)
        ends = range(max_examples, 0, -rows) if max_examples else itertools.repeat(rows)
        for end, block in zip(ends, parts, strict=False):
            yield blocks.to_batch(blocks.select(block, slice(end)))

    def _preprocess(self, example: Features) -> Any:
        """Returns one example or several, for `_model_features`."""
        return self._problem.preprocess_example(self._prepared(example), self._mode, self._hparams)

    def _prepared(self, example: Features) -> Features:
        if self._input_limit:
            example["inputs"] = truncation.fit_to_length(example["inputs"], self._input_limit)
        # Problems preprocess the stored sides, but what is prepended must be the model's input.
        return example if self._hparams.prepend_mode == "none" else self._reversed(example)

    def _reversed(self, features: Features) -> Features:
        return self._problem.maybe_reverse_and_copy(features)

    def _model_features(self, features: Features) -> Features:
        """Takes an example or a block."""
        if self._hparams.prepend_mode == "none":
            features = self._reversed(features)
        if not self._task.has_inputs:
            features = {key: one for key, one in features.items() if not key.startswith("inputs")}
        if missing := sorted(self._task.modalities.keys() - features.keys()):
            raise self._lacks(missing[0])
        return features

    def _lacks(self, name: str) -> UserError:
        return UserError(f"The examples of {self._problem.name} lack the feature {name!r}.")


def damaged(cause: object) -> UserError:
    return UserError(f"Cannot read the data. Run t2t-datagen again.\n{cause}")
