"""The bases for tasks whose output is made of parts of its WordPiece input: masks and spans.

Each text runs alone, so nothing is padded, and several texts run concurrently.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np
import tensorflow as tf

from t2t.checkpoints.experiment import Experiment
from t2t.errors import UserError
from t2t.export import graph_requests
from t2t.export.graph_text.rows import Rows
from t2t.export.graph_text.word_pieces import WordPieces
from t2t.export.saved_model import Signatures
from t2t.hparams import HParams
from t2t.inference import batching, limits
from t2t.inference.engine import asks_to_sample
from t2t.inference.keras_engine import KerasEngine
from t2t.inference.loaded_model import NO_OUTPUT, Hypothesis, LoadedModel
from t2t.tensors import Features, Tensor
from t2t.text.text_encoder import EOS_ID

_TEXTS_AT_ONCE = 4
_MAX_IDS_BEFORE_CUTTING = 16_384  # Texts up to this are encoded, whatever max_input_size keeps.


class UnbatchedModel(LoadedModel):
    engine: KerasEngine

    def __init__(
        self, run: Experiment, models: Sequence[Any], step: int, use_xla: bool = False
    ) -> None:
        if len(models) > 1:
            raise UserError(f"Of the runs of {run.model_name}, only classifiers form an ensemble.")
        super().__init__(run, KerasEngine(models), step)
        [self.model] = models
        self._pieces = run.encoders["targets"]

    def decode_texts(
        self, texts: Sequence[str], prefixes: Sequence[str] | None, options: HParams
    ) -> list[list[Hypothesis]]:
        if prefixes is not None or asks_to_sample(options):
            raise UserError(f"This model {self.purpose}. It neither samples nor takes prefixes.")
        encoded = [self._encode(text, line) for line, text in enumerate(texts)]
        limit = limits.input_limit(options, self.experiment)
        may_cut = options.max_input_size > 0
        limits.fit([ids for ids, _ in encoded], range(len(texts)), limit, self.experiment, may_cut)
        # `fit` may shorten the first text of a pair, which would invalidate the offsets.
        encoded = [([*ids[: limit - 1], EOS_ID], offsets) for ids, offsets in encoded]
        for line, (ids, _) in enumerate(encoded):
            self._check(ids, line)

        def decode(batch: list[int]) -> list[list[Hypothesis]]:
            [line] = batch
            if not texts[line].strip():
                return [[NO_OUTPUT]]
            return [self._decode(texts[line], *encoded[line], options)]

        batches = batching.consecutive_batches(len(texts), 1)
        return batching.run_batches(decode, batches, self.engine.workers, "Decoding")

    def score_texts(self, sources: Sequence[str], targets: Sequence[str], _: HParams) -> NoReturn:
        raise UserError(f"This model {self.purpose}, and does not score given texts.")

    def stored_texts(self, split_name: str) -> Iterator[tuple[str, list[str]]]:
        """Yields the inputs of a split as text, each with its correct outputs."""
        raise NotImplementedError

    def _call(self, function: Callable[..., Any], **integers: Any) -> Any:
        """Runs `function(model, **integers)` as a graph, and returns arrays."""
        arrays = {name: np.array(value, "int32") for name, value in integers.items()}
        return self.engine.run(function, lambda given: function(self.model, **given), arrays)

    def _decode(
        self, text: str, ids: list[int], offsets: list[Any], options: HParams
    ) -> list[Hypothesis]:
        """`offsets` are the start and the end of each id among the text's characters."""
        raise NotImplementedError

    def _check(self, ids: list[int], line: int) -> None:
        """Refuses a text that the model cannot read."""

    def _encode(self, text: str, line: int) -> tuple[list[int], list[Any]]:
        try:
            return self._pieces.encode_with_offsets(text)
        except UserError as error:
            raise UserError(f"Cannot encode line {line + 1}: {error}") from error


class UnbatchedSignatures:
    def __init__(self, run: Experiment, model: Any, options: HParams) -> None:
        self._model = model
        self._limit = limits.input_limit(options, run)
        self._cuts = options.max_input_size > 0
        self._pieces = WordPieces(run.encoders["targets"])
        # One function, which is traced and stored once for both signatures.
        specs = [tf.TensorSpec([None, None], tf.int32), tf.TensorSpec([None], tf.int32)]
        self._traced = tf.function(self._predict_each, specs, autograph=False)

    @classmethod
    def build(cls, run: Experiment, model: Any, options: HParams) -> Signatures:
        if options.return_beams or asks_to_sample(options):
            raise UserError("This export gives the best output alone, without beams or sampling.")
        served = cls(run, model, options)
        return Signatures.of_strings(served.from_examples, text=served.from_texts)

    def from_examples(self, examples: Tensor) -> Features:
        raise NotImplementedError

    def from_texts(self, texts: Tensor) -> Features:
        raise NotImplementedError

    def _predict_one(self, ids: Tensor, width: Tensor) -> tuple[Tensor, Tensor]:
        """Returns integers, as many for any text of a batch of this `width`, and a score."""
        raise NotImplementedError

    def _predict_each(self, sources: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        def run(row: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
            ids = tf.concat([row[0][: row[1]], [EOS_ID]], 0)
            return self._predict_one(ids, tf.shape(sources)[1])

        specs = tf.TensorSpec([None], tf.int32), tf.TensorSpec([])
        return tf.map_fn(
            run, (sources, lengths), fn_output_signature=specs, parallel_iterations=_TEXTS_AT_ONCE
        )

    def _fitted(self, ids: Rows) -> Rows:
        if self._cuts:
            return ids.select(ids.columns() < self._limit - 1)
        return graph_requests.within_limit(ids, self._limit)

    def _predict(self, ids: Rows) -> tuple[Tensor, Tensor]:
        # A loop cannot tell the shape of its results for no rows, so one is added.
        ids = ids._replace(size=ids.size + 1)
        lengths = ids.lengths()
        found, scores = self._traced(ids.padded(graph_requests.longest(lengths)), lengths)
        return found[:-1], scores[:-1]

    def _parse(self, examples: Tensor, feature: str) -> tuple[Rows, Features]:
        ids, key = graph_requests.parse_ids(examples, feature)
        return graph_requests.within_vocabulary(ids, self._model.task.vocab_sizes[feature]), key

    def _valid(self, texts: Tensor) -> Tensor:
        return graph_requests.valid_texts(texts, max(self._limit, _MAX_IDS_BEFORE_CUTTING))
