"""Gives an export of text the default signature of a SavedModel, on CTranslate2 or on JAX."""

import numpy as np

from t2t.errors import UserError
from t2t.exporting.exports import Export
from t2t.inference.decode_hparams import decode_hparams
from t2t.inference.engine import Search
from t2t.inference.hypotheses import Hypothesis
from t2t.inference.loaded_model import LoadedModel
from t2t.io import example
from t2t.serving.protocol import DEFAULT_SIGNATURE, RequestError, before_eos
from t2t.serving.server.backend import Signature, Tensors, TensorSpec, pad_and_stack
from t2t.text.text_encoder import EOS_ID

_ONE_BATCH = 2**30  # The batcher has already sized each batch, so the engine must not split it.


class EngineBackend:
    def __init__(self, export: Export, model: LoadedModel, workers: int) -> None:
        self.workers = (
            min(workers, model.engine.workers) if model.engine.is_accelerated else workers
        )
        self._task = export.experiment.task
        self._model = model
        overrides = {"identity_output": True, "batch_size": _ONE_BATCH}
        self._options = options = decode_hparams(**export.decode_hparams | overrides)
        search = Search.of(options, export.experiment.hparams)
        self._keeps_empty = not self._task.has_inputs and search.temperature > 0
        self._is_seeded = search.temperature > 0 and options.seed >= 0
        outputs = {"batch_prediction_key": TensorSpec("DT_INT32", (-1, 1))}
        if self._task.is_classification:
            classes = self._task.vocab_sizes["targets"]
            self._beams = (classes,) if options.return_beams else ()
            outputs["outputs"] = TensorSpec("DT_INT32", (-1, *self._beams, 1))
            outputs["probabilities"] = TensorSpec("DT_FLOAT", (-1, classes))
        else:
            self._beams = (options.beam_size,) * (options.return_beams and options.beam_size > 1)
            dtype = "DT_INT32" if search.beam_size > 1 else "DT_INT64"  # As in Tensor2Tensor.
            outputs["outputs"] = TensorSpec(dtype, (-1, *self._beams, -1))
        outputs["scores"] = TensorSpec("DT_FLOAT", (-1, *self._beams))
        self._dtype = outputs["outputs"].numpy_dtype
        self.signatures = {
            DEFAULT_SIGNATURE: Signature({"input": TensorSpec("DT_STRING", (-1,))}, outputs)
        }

    def run(self, signature: str, inputs: Tensors) -> Tensors:
        examples = [example.parse(record) for record in inputs["input"]]
        try:
            keys = [(one.get("batch_prediction_key") or [0])[:1] for one in examples]
            prediction_keys = np.array(keys, "int64").astype("int32")
            sources = [self._source(one) for one in examples]
            outputs = (self._classify if self._task.is_classification else self._search)(sources)
        except (UserError, ValueError, OverflowError) as error:
            raise RequestError(str(error)) from None
        if not self._beams:
            outputs |= {key: outputs[key][:, 0] for key in ("outputs", "scores")}
        return {"batch_prediction_key": prediction_keys, **outputs}

    def close(self) -> None:
        del self._model

    def _classify(self, sources: list[list[int]]) -> Tensors:
        found = self._model.engine.classify(list(map(self._model.encoding.request, sources)))
        probabilities = found[:, : self._task.vocab_sizes["targets"]]
        ranked = np.argsort(-probabilities, kind="stable")
        return {
            "outputs": ranked[..., None].astype(self._dtype),
            "probabilities": probabilities,
            "scores": np.take_along_axis(probabilities, ranked, axis=1),
        }

    def _search(self, sources: list[list[int]]) -> Tensors:
        ids, scores = [], []
        for hypotheses in self._decode(sources):
            # An empty input has one answer, whatever the beam.
            kept = [hypotheses[min(n, len(hypotheses) - 1)] for n in range(sum(self._beams) or 1)]
            ids.append(pad_and_stack([np.array(one.text.split(), self._dtype) for one in kept]))
            scores.append([one.score for one in kept])
        return {"outputs": pad_and_stack(ids), "scores": np.array(scores, "float32")}

    def _decode(self, sources: list[list[int]]) -> list[list[Hypothesis]]:
        """An empty input gives an empty output, unless a language model samples from it."""
        wanted = [n for n, ids in enumerate(sources) if self._keeps_empty or set(ids) - {EOS_ID}]
        answers: dict[int, list[Hypothesis]] = {}
        # With a seed, each request is sampled as the first line of a file is.
        for group in [[n] for n in wanted] if self._is_seeded else [wanted]:
            found = self._model.decode_ids([sources[n] for n in group], self._options, quiet=True)
            answers.update(zip(group, found, strict=True))
        return [answers.get(n, [Hypothesis(str(EOS_ID), 0.0)]) for n in range(len(sources))]

    def _source(self, features: dict[str, list[int]]) -> list[int]:
        ids = features["inputs" if self._task.has_inputs else "targets"]
        return before_eos(ids) + [EOS_ID] * self._task.has_inputs
