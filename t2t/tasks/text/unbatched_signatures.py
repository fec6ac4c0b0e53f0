"""The base of the signatures of masks and spans, which run each text alone."""

from typing import Any

import tensorflow as tf

from t2t.checkpoints.experiment import Experiment
from t2t.errors import UserError
from t2t.exporting import graph_requests
from t2t.exporting.graph_text.rows import Rows
from t2t.exporting.graph_text.word_pieces import WordPieces
from t2t.exporting.saved_model import Signatures
from t2t.hparams import HParams
from t2t.inference import limits
from t2t.inference.engine import asks_to_sample
from t2t.tensors import Features, Tensor
from t2t.text.text_encoder import EOS_ID

WINDOWS_AT_ONCE = 4
_TEXTS_AT_ONCE = 4
_MAX_IDS_BEFORE_CUTTING = 16_384  # Texts up to this are encoded, whatever max_input_size keeps.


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
