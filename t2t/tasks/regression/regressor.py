"""A regressor as `t2t.load` returns it."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

import numpy as np
from keras import ops

from t2t import backend
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.inference import batching
from t2t.inference.engine import asks_to_sample
from t2t.inference.hypotheses import NO_OUTPUT, Hypothesis
from t2t.inference.keras_engine import KerasEngine
from t2t.inference.loaded_model import LoadedModel
from t2t.models.model import Model
from t2t.tensors import Features, Tensor
from t2t.text.real_encoder import RealEncoder

_TOKENS_PER_BATCH = 4096
_MIN_WIDTH = 16


class TextRegressor(LoadedModel):
    """`decode` writes as text what `predict` returns. An ensemble gives the mean."""

    purpose = "predicts numbers"
    engine: KerasEngine

    def predict(self, inputs: Iterable[str], **options: Any) -> np.ndarray:
        """Returns the numbers, [texts, targets]. Those of a blank text are NaN."""
        blank = [np.nan] * self.experiment.task.real_targets
        rows = [RealEncoder().encode(one) or blank for one in self.decode(inputs, **options)]
        return np.array(rows, "float32").reshape(-1, len(blank))

    def decode_texts(
        self, texts: Sequence[str], prefixes: Sequence[str] | None, options: HParams
    ) -> list[list[Hypothesis]]:
        if prefixes is not None:
            raise UserError("A regressor takes no prefixes.")
        lines = [line for line, text in enumerate(texts) if text.strip()]
        sources = self.encoding.sources([texts[line] for line in lines], lines, options)
        found = dict(zip(lines, self.decode_ids(sources, options), strict=True))
        return [found.get(line, [NO_OUTPUT]) for line in range(len(texts))]

    def decode_ids(
        self, sources: Sequence[list[int]], options: HParams, *_: Any, **__: Any
    ) -> list[list[Hypothesis]]:
        """A hypothesis has the first number as its score."""
        if asks_to_sample(options):
            raise UserError("A regressor does not sample.")
        batches = batching.batches_by_length(
            list(map(len, sources)), options.batch_size, _TOKENS_PER_BATCH
        )
        rows = batching.run_batches(
            lambda batch: self._predict_batch([sources[n] for n in batch]),
            batches,
            self.engine.workers,
            "Decoding",
        )
        return [[Hypothesis(self.text(row, options), float(row[0]))] for row in rows]

    def score_texts(self, sources: Sequence[str], targets: Sequence[str], _: HParams) -> NoReturn:
        raise UserError(f"This model {self.purpose}, and gives no probabilities. Decode the texts.")

    def text(self, ids: Iterable[Any], options: HParams, feature: str = "targets") -> str:
        if feature == "targets":
            return RealEncoder().decode(np.ravel(list(ids)))
        return super().text(ids, options, feature)

    def _predict_batch(self, sources: list[list[int]]) -> list[np.ndarray]:
        shape = len(sources), max(map(len, sources))
        if backend.HAS_STATIC_SHAPES:  # Each shape is compiled, so there should be few.
            shape = _power_of_two(shape[0]), max(_power_of_two(shape[1]), _MIN_WIDTH)
        inputs = np.zeros(shape, "int32")
        for row, ids in zip(inputs, sources, strict=False):
            row[: len(ids)] = ids
        compute = functools.partial(predictions, self.engine.models)
        return list(self.engine.run("regress", compute, {"inputs": inputs})[: len(sources)])


def predictions(models: Sequence[Model], features: Features) -> Tensor:
    """Returns [batch, targets]."""
    zeros = ops.zeros((ops.shape(features["inputs"])[0], models[0].task.real_targets))
    return sum(model(features | {"targets": zeros}).logits for model in models) / len(models)


def _power_of_two(size: int) -> int:
    return 1 << (size - 1).bit_length()
