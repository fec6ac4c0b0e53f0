"""Gives a CTranslate2 export the default signature of a SavedModel, without TensorFlow."""

import numpy as np

from t2t.errors import UserError
from t2t.export.exports import Export
from t2t.inference.ctranslate2_engine import CTranslate2Model
from t2t.inference.decode_hparams import decode_hparams
from t2t.inference.engine import Search
from t2t.inference.loaded_model import Hypothesis
from t2t.io import example
from t2t.serving.protocol import DEFAULT_SIGNATURE, RequestError, before_eos
from t2t.serving.server.backend import SPARE_WORKERS, Signature, Tensors, TensorSpec, pad_and_stack
from t2t.text.text_encoder import EOS_ID

_ONE_BATCH = 2**30  # The batcher has already sized each batch, so the engine must not split it.


class CTranslate2Backend:
    def __init__(self, export: Export, workers: int) -> None:
        experiment = export.experiment
        self.workers = workers
        self._has_inputs = experiment.task.has_inputs
        self._model = CTranslate2Model(experiment, export.model_folder, export.step, SPARE_WORKERS)
        overrides = {"identity_output": True, "batch_size": _ONE_BATCH}
        self._options = decode_hparams(**export.decode_hparams | overrides)
        search = Search.of(self._options, experiment.hparams)
        self._keeps_empty = not self._has_inputs and search.temperature > 0
        has_beams = self._options.return_beams and (search.beam_size > 1 or search.temperature)
        self._beams = (self._options.beam_size,) if has_beams else ()
        self._dtype = "int32" if search.beam_size > 1 else "int64"  # As in Tensor2Tensor.
        outputs = {
            "batch_prediction_key": TensorSpec("DT_INT32", (-1, 1)),
            "outputs": TensorSpec(f"DT_{self._dtype.upper()}", (-1, *self._beams, -1)),
            "scores": TensorSpec("DT_FLOAT", (-1, *self._beams)),
        }
        self.signatures = {
            DEFAULT_SIGNATURE: Signature({"input": TensorSpec("DT_STRING", (-1,))}, outputs)
        }

    def run(self, signature: str, inputs: Tensors) -> Tensors:
        examples = [example.parse(record) for record in inputs["input"]]
        try:
            keys = [(one.get("batch_prediction_key") or [0])[:1] for one in examples]
            prediction_keys = np.array(keys, "int64").astype("int32")
            found = self._decode([self._source(one) for one in examples])
        except (UserError, ValueError, OverflowError) as error:
            raise RequestError(str(error)) from None
        ids, scores = [], []
        for hypotheses in found:
            # An empty input has one answer, whatever the beam.
            kept = [hypotheses[min(n, len(hypotheses) - 1)] for n in range(sum(self._beams) or 1)]
            ids.append(pad_and_stack([np.array(one.text.split(), self._dtype) for one in kept]))
            scores.append([one.score for one in kept])
        beams = slice(None) if self._beams else 0
        return {
            "batch_prediction_key": prediction_keys,
            "outputs": pad_and_stack(ids)[:, beams],
            "scores": np.array(scores, "float32")[:, beams],
        }

    def close(self) -> None:
        del self._model

    def _decode(self, sources: list[list[int]]) -> list[list[Hypothesis]]:
        """An empty input gives an empty output, unless a language model samples from it."""
        wanted = [n for n, ids in enumerate(sources) if self._keeps_empty or set(ids) - {EOS_ID}]
        found = self._model.decode_ids([sources[n] for n in wanted], self._options, quiet=True)
        answers = dict(zip(wanted, found, strict=True))
        return [answers.get(n, [Hypothesis(str(EOS_ID), 0.0)]) for n in range(len(sources))]

    def _source(self, features: dict[str, list[int]]) -> list[int]:
        ids = features["inputs" if self._has_inputs else "targets"]
        return before_eos(ids) + [EOS_ID] * self._has_inputs
