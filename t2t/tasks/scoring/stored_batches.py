"""Runs a model over stored examples with their targets, for the metrics of a kind of task."""

import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from t2t import backend
from t2t.pipeline import blocks
from t2t.pipeline.evaluation import EvaluationBatches, FewShapes
from t2t.pipeline.examples import Split
from t2t.tensors import Features


class StoredBatches:
    """`compute` takes a batch of the evaluation, and returns tensors with a row per example."""

    def __init__(self, model: Any, split: Split, compute: Callable[[Features], Features]) -> None:
        self._model, self._batches = model, EvaluationBatches(split)
        self._few_shapes = FewShapes(self._batches.sequence_names, split.max_length)
        self._compiled = backend.function(compute, [model])

    def results(self, max_examples: int | None) -> Iterator[dict[str, np.ndarray]]:
        pairs: Iterator[Any] = ((batch, batch) for batch in self._batches)
        if backend.HAS_STATIC_SHAPES:
            may_widen = not (self._model.repeats_original_scores and self._model.task.is_regression)
            pairs = self._few_shapes.pad(self._batches, may_widen=may_widen)
        seen = 0
        for batch, padded in pairs:
            rows = min(blocks.size(batch), (max_examples or sys.maxsize) - seen)
            yield blocks.select(backend.to_numpy(self._compiled(padded)), slice(rows))
            if (seen := seen + rows) == max_examples:
                return
