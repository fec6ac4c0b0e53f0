"""Uses an export's vocabulary in Python: to check ids, to split and join sentences, and to give
the export a `text` signature if its graph has none.
"""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from t2t.data_generators.modality_type import ModalityType
from t2t.errors import UserError
from t2t.exporting.exports import Export
from t2t.inference import source_prefix
from t2t.inference.engine import Search
from t2t.inference.paragraphs import Paragraph, prefixed_sentences, splits_sentences
from t2t.serving.protocol import before_eos
from t2t.serving.server.backend import Signature, Tensors, TensorSpec, pad_and_stack
from t2t.text import markup
from t2t.text.text_encoder import EOS_ID, PAD_ID, normalize_for, strip_ids


class ExportCodec:
    def __init__(self, export: Export, feature: str) -> None:
        self.feature = feature  # The feature that a request holds: inputs, or targets for a prompt.
        self._task = export.experiment.task
        self._encoders = export.experiment.encoders
        self._options = export.decode_hparams
        self.fit = export.fit
        self._export = export
        usual = source_prefix.default(export.options, export.experiment)
        self.splits = splits_sentences(export.options, export.experiment, usual or "")
        self._is_sampling = Search.of(export.options, export.experiment.hparams).temperature > 0

    @classmethod
    def of(cls, export: Export) -> Self | None:
        """Returns None unless the model takes text, and gives text or a class."""
        task = export.experiment.task
        feature = "inputs" if task.has_inputs else "targets"
        gives_text = task.is_classification or task.modalities["targets"] == ModalityType.SYMBOL
        is_text = gives_text and task.modalities[feature] == ModalityType.SYMBOL
        has_encoders = {feature, "targets"} <= export.experiment.encoders.keys()
        return cls(export, feature) if is_text and has_encoders else None

    def text_signature(self, default: Signature) -> Signature:
        scores = default.outputs["scores"]
        outputs = {"outputs": TensorSpec("DT_STRING", scores.shape), "scores": scores}
        if probabilities := default.outputs.get("probabilities"):
            outputs["probabilities"] = probabilities
            outputs["classes"] = TensorSpec("DT_STRING", probabilities.shape)
        return Signature(default.inputs, outputs)

    def check(self, features: dict[str, list[Any]]) -> None:
        ids = features.get(self.feature)
        if ids is None or (ids and type(ids[0]) is not int):
            raise UserError(f"the Example has no int64 feature {self.feature!r}.")
        read, size = before_eos(ids), self._task.vocab_sizes[self.feature]
        if read and not 0 <= min(read) <= max(read) < size:
            raise UserError(f"it has an id outside the vocabulary of {size} ids.")

    def normalized(self, text: str) -> str:
        return normalize_for(text, self._encoders[self.feature])

    def encode(self, text: str) -> list[int]:
        """Returns the ids without an EOS."""
        try:
            text = text.strip() if self._task.has_inputs or text.isspace() else text
            ids = np.ravel(self._encoders[self.feature].encode(text)).astype(int).tolist()
        except (ValueError, KeyError, OverflowError) as error:
            raise UserError(f"it cannot be encoded: {error}") from error
        self.check({self.feature: ids})
        return ids

    def split(self, text: str) -> Paragraph:
        return prefixed_sentences(text, self._export.options, self._export.experiment)

    def with_markup(self, ids: list[int]) -> str | None:
        """Returns the text of the ids if it holds markup that the output's ids can spell."""
        try:
            text = self._encoders[self.feature].decode(ids)
        except (ValueError, KeyError, TypeError, NotImplementedError):
            return None
        found = [one[0] for one in markup.find(text)]
        return text if found and self._output_ids(" ".join(found)) else None

    def paragraph(self, ids: list[int]) -> Paragraph | None:
        """Returns None unless the ids spell several sentences that are to be decoded apart."""
        if not self.splits:
            return None
        encoder = self._encoders[self.feature]
        try:
            text = encoder.decode(ids)
            paragraph = self.split(text)
            # The `decode` of an encoder class of the user's own may not undo its `encode`.
            is_split = len(paragraph.sentences) > 1 and encoder.decode(encoder.encode(text)) == text
        except (ValueError, KeyError, TypeError, NotImplementedError):
            return None
        return paragraph if is_split else None

    def text_outputs(self, default: Tensors, input_lengths: list[int]) -> Tensors:
        """Turns the default signature's outputs into those of `text`."""
        ids, scores = default["outputs"], default["scores"]
        texts = [self._decode(row) for row in ids.reshape(scores.size, -1).tolist()]
        outputs = {"outputs": np.array(texts, object).reshape(scores.shape), "scores": scores}
        if (probabilities := default.get("probabilities")) is not None:
            names = [self._decode([label]) for label in range(probabilities.shape[1])]
            outputs["probabilities"] = probabilities
            outputs["classes"] = np.array([names] * len(ids), object)
            is_blank = np.array(input_lengths) == 1  # An EOS alone has no class.
            for key, nothing in {"outputs": b"", "scores": 0, "probabilities": 0}.items():
                outputs[key][is_blank] = nothing
        return outputs

    def join(self, paragraph: Paragraph, rows: Sequence[Tensors]) -> Tensors:
        """Joins the outputs of a paragraph's sentences, which may be texts or ids, with beams."""
        if len(rows) == 1:
            return rows[0]
        outputs, scores = rows[0]["outputs"], rows[0]["scores"]

        def joined(to_text: Callable[[Any], str]) -> list[tuple[str, float]]:
            hypotheses = []
            for row in rows:
                beams = row["outputs"].reshape(scores.size, -1).tolist()
                texts = map(to_text, beams)
                hypotheses.append(list(zip(texts, row["scores"].ravel().tolist(), strict=True)))
            return paragraph.join(hypotheses, self._is_sampling)

        if outputs.dtype.hasobject:
            best = joined(lambda beam: beam[0].decode())
            whole = np.array([text.encode() for text, _ in best], object).reshape(outputs.shape)
        else:
            best = joined(lambda beam: self._output_text(before_eos(beam)))
            # A vocabulary of words cannot spell a line break. Its ids are simply concatenated.
            concatenated = joined(lambda beam: " ".join(map(str, before_eos(beam))))
            ids = [
                self._output_ids(text) or list(map(int, numbers.split()))
                for (text, _), (numbers, _) in zip(best, concatenated, strict=True)
            ]
            whole = pad_and_stack([np.array([*one, EOS_ID], outputs.dtype) for one in ids])
            whole = whole.reshape(*scores.shape, -1)
        totals = np.array([score for _, score in best], scores.dtype).reshape(scores.shape)
        return rows[0] | {"outputs": whole, "scores": totals}

    def _output_text(self, ids: list[int]) -> str:
        return str(self._encoders["targets"].decode(ids))

    def _output_ids(self, text: str) -> list[int] | None:
        """Returns None if the vocabulary cannot spell the text."""
        try:
            ids = list(map(int, self._encoders["targets"].encode(text)))
        except (ValueError, KeyError, NotImplementedError):
            return None
        return ids if self._output_text(ids) == text else None

    def _decode(self, ids: list[int]) -> bytes:
        is_sequence = not self._task.is_classification
        ids = strip_ids(ids, [PAD_ID]) if is_sequence else ids
        if self._options.get("identity_output"):
            return " ".join(map(str, ids)).encode()
        if is_sequence and not self._options.get("skip_eos_postprocess"):
            ids = before_eos(ids)
        return str(self._encoders["targets"].decode(ids)).encode(errors="replace")
