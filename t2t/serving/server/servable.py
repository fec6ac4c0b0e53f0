"""A loaded version. It splits a request into checked instances, and joins their answers."""

import dataclasses
import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from t2t.data_generators.modality_type import ModalityType
from t2t.errors import UserError, did_you_mean
from t2t.inference.exports import Export
from t2t.inference.paragraphs import Paragraph
from t2t.io import example
from t2t.serving.server import complexity, sentence_outputs
from t2t.serving.server.backend import (
    DEFAULT_SIGNATURE,
    TEXT_SIGNATURE,
    Backend,
    Signature,
    Spec,
    Tensors,
    stacked,
)
from t2t.serving.server.options import Limits
from t2t.serving.server.python_text import PythonText
from t2t.serving.server.refusal import Refusal
from t2t.text.text_encoder import EOS_ID, PAD_ID, strip_ids

_MOST_BYTES_PER_TOKEN = 64  # A longer text is refused without being tokenised.
_USUAL_BYTES_PER_TOKEN = 4
_USUAL_INPUT_LIMIT = 1024  # In tokens, for an export that does not tell its own.
_MOST_BYTES_TO_SPLIT = 2**20
_SENTENCES_PER_PLACE = 16  # So many sentences take as much of the queue as one input.


@dataclasses.dataclass(frozen=True)
class Instance:
    signature: str  # The backend's.
    inputs: Tensors  # Without the axis of the batch.
    length: int = 0  # In tokens. 0 for what is not text.
    group: Hashable = None  # Only instances of one signature and group share a batch.


@dataclasses.dataclass(frozen=True)
class Input:
    """One row of a request. It has an instance per sentence if it was split, and else one."""

    instances: list[Instance]
    paragraph: Paragraph | None = None

    @property
    def places(self) -> int:
        return math.ceil(len(self.instances) / _SENTENCES_PER_PLACE)


class Servable:
    """`export` is None for an export of Tensor2Tensor, which holds no vocabulary."""

    def __init__(self, backend: Backend, export: Export | None, limits: Limits) -> None:
        self.backend = backend
        self.signatures = dict(backend.signatures)
        self._task = export.experiment.task if export else None
        self._limits = limits
        self._text = PythonText.of(export) if export else None
        if self._text and TEXT_SIGNATURE not in self.signatures:
            self.signatures[TEXT_SIGNATURE] = self._text.signature(self.signature(""))
        self.budget = complexity.Budget.of(self.signatures.values(), limits)
        self._example_budget = dataclasses.replace(self.budget, numbers=_MOST_BYTES_TO_SPLIT)
        self._most_tokens = limits.max_input_length or max(
            _USUAL_INPUT_LIMIT, export.input_limit if export and self._text else 0
        )
        # Such a graph would cut the wrong end of a prompt, and the wrong text of a pair. But only
        # the graph can fill masks and quote answers in the spelling of the input.
        self._cuts_before_graph = False
        if export and export.cuts_silently:
            run = export.experiment
            self._cuts_before_graph = (
                run.task.is_classification or "max_positions" not in run.hparams
            )

    def signature(self, name: str) -> Signature:
        name = name or DEFAULT_SIGNATURE
        if name not in self.signatures:
            raise Refusal(
                f'Serving signature name: "{name}" not found in signature def. This version has: '
                f"{', '.join(sorted(self.signatures))}.{did_you_mean(name[:99], self.signatures)}"
            )
        return self.signatures[name]

    def split(self, name: str, inputs: Tensors) -> list[Input]:
        specs = self.signature(name).inputs
        count = self._count(specs, inputs)
        takes_strings = list(specs) == ["input"] and inputs["input"].dtype.hasobject
        reader = {DEFAULT_SIGNATURE: self._from_example, TEXT_SIGNATURE: self._from_text}.get(name)
        if not (reader and takes_strings and inputs["input"].ndim == 1):
            shapes = tuple(inputs[key].shape[1:] for key in specs)
            return [Input([Instance(name, row, group=shapes)]) for row in _rows(inputs, count)]
        parts, places, most = [], 0, self._limits.max_enqueued_instances
        for number, string in enumerate(inputs["input"]):
            try:
                parts.append(reader(string))
            except UserError as error:
                raise Refusal(f"Instance {number}: {error}") from None
            if (places := places + parts[-1].places) > most:
                raise Refusal(
                    f"The request has more sentences than --max_enqueued_instances={most} leaves "
                    "room for. Send fewer texts at once."
                )
        return parts

    def run(self, batch: Sequence[Instance]) -> list[Tensors]:
        inputs = _columns([one.inputs for one in batch])
        return _rows(self.backend.run(batch[0].signature, inputs), len(batch))

    def join(self, name: str, parts: Sequence[Input], rows: Sequence[Tensors]) -> Tensors:
        """`rows` are the outputs of the parts' instances."""
        instances = [one for part in parts for one in part.instances]
        if self._text and name != instances[0].signature:
            texts = self._text.outputs(_columns(rows), [one.length for one in instances])
            rows = _rows(texts, len(rows))
        remaining, joined = iter(rows), []
        for part in parts:
            own = [next(remaining) for _ in part.instances]
            if self._text and part.paragraph:
                own = [sentence_outputs.join(part.paragraph, own, self._text)]
            joined += own
        outputs = _columns(joined)
        if name == instances[0].signature and self._gives_sequences(instances[0]):
            outputs["outputs"] = self._without_padding(outputs["outputs"])
        return outputs

    def warm_up(self) -> None:
        """Runs each signature once, since the first call builds and optimises its graph."""
        feature, ids = (self._text.feature, [EOS_ID + 1]) if self._text else ("inputs", [2, EOS_ID])
        samples = {DEFAULT_SIGNATURE: example.serialize({feature: ids}), TEXT_SIGNATURE: b"a"}
        for name, signature in self.backend.signatures.items():
            inputs = {
                key: np.full(
                    [abs(size) for size in spec.shape or [1]],
                    samples.get(name, b"") if spec.numpy_dtype.hasobject else 0,
                    spec.numpy_dtype,
                )
                for key, spec in signature.inputs.items()
            }
            try:
                self.backend.run(name, inputs)
            except Refusal as error:
                # What other models take is unknown, and a refused call warms them up too.
                if self._text and name == DEFAULT_SIGNATURE:
                    raise UserError(f"It fails on a first input: {error}") from error

    def _count(self, specs: dict[str, Spec], inputs: Tensors) -> int:
        if inputs.keys() != specs.keys():
            raise Refusal(f"The signature's inputs are {list(specs)}, not {sorted(inputs)}.")
        for key, spec in specs.items():
            if not spec.fits(inputs[key].shape):
                wanted, given = list(spec.shape or [-1, "..."]), list(inputs[key].shape)
                raise Refusal(f"The input {key!r} must have the shape {wanted}, not {given}.")
        count, *others = {len(values) for values in inputs.values()}
        if others:
            raise Refusal("All inputs must have the same first dimension.")
        check_count(count, self._limits)
        return count

    def _from_example(self, record: bytes) -> Input:
        complexity.check_protobuf(record, example.Example.DESCRIPTOR, self._example_budget)
        try:
            features = example.parse(record)
        except UserError:
            has_text = TEXT_SIGNATURE in self.signatures
            hint = f' For plain text, give "signature_name": "{TEXT_SIGNATURE}".' * has_text
            raise UserError(f"it is not a serialized tf.train.Example.{hint}") from None
        if self._text:
            self._text.check(features)
            return self._from_ids(record, features[self._text.feature], self._text)
        feature = "inputs" if "inputs" in features else "targets"
        ids = features.get(feature)
        if self._task or not ids or type(ids[0]) is not int:
            return Input([Instance(DEFAULT_SIGNATURE, _string(record))])
        # Tensor2Tensor's graphs read on after an EOS, and force a prompt's padding as tokens.
        if EOS_ID in ids[:-1] and feature == "inputs":
            ids = ids[: ids.index(EOS_ID) + 1]
            record = _with_ids(record, feature, ids)
        self._check_length(len(ids))
        group = len(ids) if feature == "targets" else None
        return Input([Instance(DEFAULT_SIGNATURE, _string(record), len(ids), group)])

    def _from_ids(self, record: bytes, ids: list[int], text: PythonText) -> Input:
        ids = strip_ids(ids[: ids.index(EOS_ID)] if EOS_ID in ids else ids, [PAD_ID])
        paragraph = text.paragraph(ids)
        pieces = map(text.encode, paragraph.sentences) if paragraph else [ids]
        if paragraph:  # Each sentence would carry a copy of all features.
            key = example.parse(record).get("batch_prediction_key")
            record = example.serialize({"batch_prediction_key": key[:1]} if key else {})
        return Input([self._instance(record, one, text) for one in pieces], paragraph)

    def _from_text(self, string: bytes) -> Input:
        if not self._text:
            self._check_bytes(string)
            length = len(string) // _USUAL_BYTES_PER_TOKEN
            return Input([Instance(TEXT_SIGNATURE, _string(string), length)])
        splits = self._text.splits and len(string) <= _MOST_BYTES_TO_SPLIT
        try:
            paragraph = Paragraph.of(string.decode(), splits)
        except UnicodeDecodeError as error:
            raise UserError(f"it cannot be encoded: {error}") from error
        instances = []
        for sentence in paragraph.sentences:
            self._check_bytes(sentence.encode())
            sentence = self._text.normalized(sentence)
            one = self._instance(b"", self._text.encode(sentence), self._text)
            if TEXT_SIGNATURE in self.backend.signatures and not self._cuts_before_graph:
                one = Instance(TEXT_SIGNATURE, _string(sentence.encode()), one.length)
            instances.append(one)
        return Input(instances, paragraph)

    def _instance(self, record: bytes, ids: list[int], text: PythonText) -> Instance:
        """Takes an input or a prompt without an EOS."""
        ending = [EOS_ID] * (text.feature == "inputs")
        if self._limits.max_input_length:
            self._check_length(len(ids) + len(ending))
        ids = text.fit(ids) + ending
        record = _with_ids(record, text.feature, ids)
        return Instance(DEFAULT_SIGNATURE, _string(record), max(len(ids), 1))

    def _check_bytes(self, string: bytes) -> None:
        if len(string) > self._most_tokens * _MOST_BYTES_PER_TOKEN:
            raise UserError(
                f"{len(string)} bytes are too many for the limit of {self._most_tokens} tokens."
            )

    def _check_length(self, tokens: int) -> None:
        if tokens > self._most_tokens:
            raise UserError(
                f"it has {tokens} tokens, above --max_input_length={self._most_tokens}."
            )

    def _gives_sequences(self, instance: Instance) -> bool:
        spec = self.backend.signatures[instance.signature].outputs.get("outputs")
        if not (instance.length and spec and spec.shape and spec.numpy_dtype.kind == "i"):
            return False
        is_text = not self._task or self._task.modalities["targets"] == ModalityType.SYMBOL
        return is_text and len(spec.shape) > 1 and spec.shape[-1] == -1

    def _without_padding(self, ids: np.ndarray) -> np.ndarray:
        """Takes away what depends on the other requests of the batch."""
        if not self._task:  # Tensor2Tensor's greedy search goes on until all rows end.
            ends = ids == EOS_ID
            ids = np.where(ends.cumsum(-1) > ends, PAD_ID, ids)
        used = np.flatnonzero(ids.any(axis=tuple(range(ids.ndim - 1))))
        return ids[..., : used.max(initial=0) + 1]


def check_count(instances: int, limits: Limits) -> None:
    if not 0 < instances <= limits.max_instances:
        raise Refusal(
            f"The request has {instances} instances. It may have from 1 to "
            f"--max_instances={limits.max_instances}."
        )


def _columns(rows: Sequence[Tensors]) -> Tensors:
    return {key: stacked([row[key] for row in rows]) for key in rows[0]}


def _rows(tensors: Tensors, count: int) -> list[Tensors]:
    for key, values in tensors.items():
        if values.shape[:1] != (count,):
            raise Refusal(f"The model's {key!r} does not have a row for each instance.")
    return [{key: values[row, ...] for key, values in tensors.items()} for row in range(count)]


def _string(value: bytes) -> Tensors:
    return {"input": np.array(value, object)}


def _with_ids(record: bytes, feature: str, ids: list[Any]) -> bytes:
    message = example.Example.FromString(record)
    values = message.features.feature[feature].int64_list
    values.Clear()
    values.value.extend(ids)
    return message.SerializeToString()
