"""A loaded model version. It splits a request into checked instances, and joins their outputs."""

import dataclasses
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from t2t.data_generators.modality_type import ModalityType
from t2t.errors import UserError, did_you_mean
from t2t.exporting.exports import Export
from t2t.inference.paragraphs import Paragraph
from t2t.io import example
from t2t.serving.protocol import DEFAULT_SIGNATURE, TEXT_SIGNATURE, RequestError, before_eos
from t2t.serving.server.backend import Backend, Signature, Tensors, TensorSpec, pad_and_stack
from t2t.serving.server.codec import ExportCodec
from t2t.serving.server.options import SENTENCES_PER_INPUT, Limits
from t2t.serving.server.parse_limits import ParseLimits, check_protobuf
from t2t.serving.server.text_decoder import Job, TextDecoder
from t2t.text.text_encoder import EOS_ID, PAD_ID

_MAX_BYTES_PER_TOKEN = 64  # A longer text is refused without being tokenized.
_TYPICAL_BYTES_PER_TOKEN = 4
_DEFAULT_INPUT_LIMIT = 1024  # In tokens, for an export that does not state its own.
_MAX_BYTES_TO_SPLIT = 2**20
_MAX_SENTENCES_AT_ONCE = 256


@dataclasses.dataclass(frozen=True)
class Instance:
    signature: str  # The backend's signature, which may differ from the requested one.
    inputs: Tensors  # Without the batch axis.
    length: int = 0  # In tokens, or 0 if it is not text.
    group: Hashable = None  # Only instances of one signature and group share a batch.
    job: Job | None = None  # For the `TextDecoder`, instead of the backend.


@dataclasses.dataclass(frozen=True)
class Input:
    """One row of a request. It has an instance per sentence if it was split, and else one."""

    instances: list[Instance]
    paragraph: Paragraph | None = None


class Servable:
    """`export` is None for an export of Tensor2Tensor, which holds no vocabulary."""

    def __init__(
        self,
        backend: Backend,
        export: Export | None,
        limits: Limits,
        decoder: TextDecoder | None = None,
    ) -> None:
        self.backend = backend
        self._decoder = decoder
        self.signatures = dict(backend.signatures)
        self._task = export.experiment.task if export else None
        self._limits = limits
        self._codec = ExportCodec.of(export) if export else None
        if self._codec and TEXT_SIGNATURE not in self.signatures:
            self.signatures[TEXT_SIGNATURE] = self._codec.text_signature(self.signature(""))
        self.parse_limits = ParseLimits.of(self.signatures.values(), limits)
        self._example_limits = dataclasses.replace(self.parse_limits, numbers=_MAX_BYTES_TO_SPLIT)
        self._max_tokens = limits.max_input_length or max(
            _DEFAULT_INPUT_LIMIT, export.input_limit if export and self._codec else 0
        )
        self._cuts_before_graph = bool(export and export.needs_cutting_by_caller)

    def signature(self, name: str) -> Signature:
        name = name or DEFAULT_SIGNATURE
        if name not in self.signatures:
            raise RequestError(
                f'Serving signature name: "{name}" not found in signature def. This version has: '
                f"{', '.join(sorted(self.signatures))}.{did_you_mean(name[:99], self.signatures)}"
            )
        return self.signatures[name]

    def split(
        self, name: str, inputs: Tensors, parameters: Mapping[str, Any] | None = None
    ) -> list[Input]:
        specs = self.signature(name).inputs
        count = self._count(specs, inputs)
        takes_strings = list(specs) == ["input"] and inputs["input"].dtype.hasobject
        reader = self._from_text if name == TEXT_SIGNATURE else self._from_example
        takes_strings &= name in (DEFAULT_SIGNATURE, TEXT_SIGNATURE)
        if parameters and not (self._decoder and name == TEXT_SIGNATURE):
            reason = f'needs the signature "{TEXT_SIGNATURE}"'
            if not self._decoder:
                reason = "is for a model that writes text, and whose code the server has"
            raise RequestError(f'The parameter "{min(parameters)}" {reason}.')
        jobs = Job.of(parameters, count) if parameters else []
        if not (takes_strings and inputs["input"].ndim == 1):
            shapes = tuple(inputs[key].shape[1:] for key in specs)
            return [Input([Instance(name, row, group=shapes)]) for row in _rows(inputs, count)]
        parts, sentences = [], 0
        for number, string in enumerate(inputs["input"]):
            try:
                parts.append(self._from_text(string, jobs[number]) if jobs else reader(string))
            except UserError as error:
                raise RequestError(f"Instance {number}: {error}") from None
            sentences += len(parts[-1].instances)
            self._check_sentences(sentences)
        return parts

    def run(self, batch: Sequence[Instance]) -> list[Tensors]:
        if self._decoder and (jobs := [one.job for one in batch if one.job]):
            return self._decoder.run(jobs)
        inputs = _columns([one.inputs for one in batch])
        return _rows(self.backend.run(batch[0].signature, inputs), len(batch))

    def join(self, name: str, parts: Sequence[Input], rows: Sequence[Tensors]) -> Tensors:
        """`rows` are the outputs of the parts' instances."""
        instances = [one for part in parts for one in part.instances]
        by_number = dict(enumerate(rows))
        as_ids = [n for n, one in enumerate(instances) if one.signature != name and not one.job]
        if self._codec and as_ids:
            lengths = [instances[n].length for n in as_ids]
            texts = self._codec.text_outputs(_columns([rows[n] for n in as_ids]), lengths)
            by_number.update(zip(as_ids, _rows(texts, len(as_ids)), strict=True))
        remaining, joined = iter(by_number.values()), []
        for part in parts:
            own = [next(remaining) for _ in part.instances]
            if self._codec and part.paragraph:
                own = [self._codec.join(part.paragraph, own)]
            joined += own
        outputs = _columns(joined)
        if name == instances[0].signature and self._gives_sequences(instances[0]):
            outputs["outputs"] = self._without_padding(outputs["outputs"])
        return outputs

    def warm_up(self) -> None:
        """Runs each signature once, since the first call builds and optimizes its graph."""
        features = {self._codec.feature: [EOS_ID + 1]} if self._codec else {"inputs": [2, EOS_ID]}
        samples = {DEFAULT_SIGNATURE: example.serialize(features), TEXT_SIGNATURE: b"a"}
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
            except RequestError as error:
                # Valid inputs of other models are unknown, but a failed call warms them up too.
                if self._codec and name == DEFAULT_SIGNATURE:
                    raise UserError(f"It fails on a first input: {error}") from error

    def close(self) -> None:
        self.backend.close()
        self._decoder = None

    def _count(self, specs: dict[str, TensorSpec], inputs: Tensors) -> int:
        for key, spec in specs.items():
            if not spec.fits(inputs[key].shape):
                wanted, given = list(spec.shape or [-1, "..."]), list(inputs[key].shape)
                raise RequestError(f"The input {key!r} must have the shape {wanted}, not {given}.")
        count, *others = {len(values) for values in inputs.values()}
        if others:
            raise RequestError("All inputs must have the same first dimension.")
        check_count(count, self._limits)
        return count

    def _from_example(self, record: bytes) -> Input:
        check_protobuf(record, example.Example.DESCRIPTOR, self._example_limits)
        try:
            features = example.parse(record)
        except UserError:
            has_text = TEXT_SIGNATURE in self.signatures
            hint = f' For plain text, give "signature_name": "{TEXT_SIGNATURE}".' * has_text
            raise UserError(f"it is not a serialized tf.train.Example.{hint}") from None
        if self._codec:
            self._codec.check(features)
            return self._from_ids(record, features[self._codec.feature], self._codec)
        feature = "inputs" if "inputs" in features else "targets"
        ids = features.get(feature)
        if self._task or not ids or type(ids[0]) is not int:
            return Input([Instance(DEFAULT_SIGNATURE, _string(record))])
        # Tensor2Tensor's graphs read past an EOS. They also treat a prompt's padding as tokens, so
        # only prompts of one length may share a batch.
        if EOS_ID in ids[:-1] and feature == "inputs":
            ids = ids[: ids.index(EOS_ID) + 1]
            record = _with_ids(record, feature, ids)
        self._check_length(len(ids))
        group = len(ids) if feature == "targets" else None
        return Input([Instance(DEFAULT_SIGNATURE, _string(record), len(ids), group)])

    def _from_ids(self, record: bytes, ids: list[int], codec: ExportCodec) -> Input:
        ids = before_eos(ids)
        if self._decoder and (text := codec.with_markup(ids)):
            [key, *_] = example.parse(record).get("batch_prediction_key") or [0]
            if (parts := self._decoder.parse(text)) and type(key) is int:
                job = Job(text, key=key, parts=parts)
                return self._for_decoder(job, self._decoder, DEFAULT_SIGNATURE)
        paragraph = codec.paragraph(ids)
        if not paragraph:
            return Input([self._instance(record, ids, codec)])
        self._check_sentences(len(paragraph.sentences))
        # Other features are dropped, since each sentence would carry a copy of them.
        key = example.parse(record).get("batch_prediction_key")
        record = example.serialize({"batch_prediction_key": key[:1]} if key else {})
        pieces = map(codec.encode, paragraph.sentences)
        return Input([self._instance(record, one, codec) for one in pieces], paragraph)

    def _from_text(self, string: bytes, job: Job | None = None) -> Input:
        if not self._decoder or len(string) > _MAX_BYTES_TO_SPLIT:
            return self._from_bare_text(string)
        try:
            text = string.decode()
        except UnicodeDecodeError as error:
            raise UserError(f"it cannot be encoded: {error}") from error
        parts = self._decoder.parse(text)
        if not (parts or job or self._decoder.parses):
            return self._from_bare_text(string)
        job = dataclasses.replace(job or Job(), text=text, parts=parts)
        return self._for_decoder(job, self._decoder, TEXT_SIGNATURE)

    def _for_decoder(self, job: Job, decoder: TextDecoder, signature: str) -> Input:
        """The decoder takes a text whole. Its bare parts must keep to the usual limits."""
        lengths, paragraphs = [], {}
        for text in decoder.bare_texts(job):
            checked = self._from_bare_text(text.encode())
            lengths += [one.length for one in checked.instances]
            if checked.paragraph:
                paragraphs[text] = checked.paragraph
            if len(lengths) > _MAX_SENTENCES_AT_ONCE:
                raise UserError(
                    f"a text with markup or parameters may have {_MAX_SENTENCES_AT_ONCE} "
                    "sentences. Send it in parts."
                )
        job = dataclasses.replace(job, paragraphs=paragraphs)
        return Input([Instance(signature, {}, max(sum(lengths), 1), job.beam, job)])

    def _from_bare_text(self, string: bytes) -> Input:
        if not self._codec:
            self._check_bytes(string)
            length = len(string) // _TYPICAL_BYTES_PER_TOKEN
            return Input([Instance(TEXT_SIGNATURE, _string(string), length)])
        if self._codec.splits and len(string) > _MAX_BYTES_TO_SPLIT:
            raise UserError(
                f"it has {len(string):,} bytes, and a text may have {_MAX_BYTES_TO_SPLIT:,}. "
                "Send it in parts."
            )
        if not self._codec.splits:
            self._check_bytes(string)
        try:
            paragraph = self._codec.split(string.decode())
        except UnicodeDecodeError as error:
            raise UserError(f"it cannot be encoded: {error}") from error
        self._check_sentences(len(paragraph.sentences))
        instances = []
        for sentence in paragraph.sentences:
            self._check_bytes(sentence.encode())
            sentence = self._codec.normalized(sentence)
            ids = self._codec.encode(sentence)
            if TEXT_SIGNATURE in self.backend.signatures and not self._cuts_before_graph:
                length = max(len(self._fitted(ids, self._codec)), 1)
                instances.append(Instance(TEXT_SIGNATURE, _string(sentence.encode()), length))
            else:
                instances.append(self._instance(b"", ids, self._codec))
        return Input(instances, paragraph)

    def _instance(self, record: bytes, ids: list[int], codec: ExportCodec) -> Instance:
        ids = self._fitted(ids, codec)
        record = _with_ids(record, codec.feature, ids)
        return Instance(DEFAULT_SIGNATURE, _string(record), max(len(ids), 1))

    def _fitted(self, ids: list[int], codec: ExportCodec) -> list[int]:
        """Takes an input or a prompt without an EOS."""
        ending = [EOS_ID] * (codec.feature == "inputs")
        if self._limits.max_input_length:
            self._check_length(len(ids) + len(ending))
        return codec.fit(ids) + ending

    def _check_sentences(self, count: int) -> None:
        if count > (limit := SENTENCES_PER_INPUT * self._limits.max_instances):
            raise RequestError(
                f"The request has more than {limit:,} sentences, which is {SENTENCES_PER_INPUT} "
                "times --max_instances. Send fewer texts at once, or shorter ones."
            )

    def _check_bytes(self, string: bytes) -> None:
        if len(string) > self._max_tokens * _MAX_BYTES_PER_TOKEN:
            raise UserError(
                f"{len(string)} bytes are too many for the limit of {self._max_tokens} tokens."
            )

    def _check_length(self, tokens: int) -> None:
        if tokens > self._max_tokens:
            raise UserError(f"it has {tokens} tokens, above --max_input_length={self._max_tokens}.")

    def _gives_sequences(self, instance: Instance) -> bool:
        spec = self.signatures[instance.signature].outputs.get("outputs")
        if not (instance.length and spec and spec.shape and spec.numpy_dtype.kind == "i"):
            return False
        is_text = not self._task or self._task.modalities["targets"] == ModalityType.SYMBOL
        return is_text and len(spec.shape) > 1 and spec.shape[-1] == -1

    def _without_padding(self, ids: np.ndarray) -> np.ndarray:
        """Removes the padding, which depends on the other requests in the batch."""
        if not self._task:  # Tensor2Tensor's greedy search continues until all rows end.
            ends = ids == EOS_ID
            ids = np.where(ends.cumsum(-1) > ends, PAD_ID, ids)
        used = np.flatnonzero(ids.any(axis=tuple(range(ids.ndim - 1))))
        return ids[..., : used.max(initial=0) + 1]


def check_count(instances: int, limits: Limits) -> None:
    if not 0 < instances <= limits.max_instances:
        raise RequestError(
            f"The request has {instances} instances. It may have from 1 to "
            f"--max_instances={limits.max_instances}."
        )


def _columns(rows: Sequence[Tensors]) -> Tensors:
    return {key: pad_and_stack([row[key] for row in rows]) for key in rows[0]}


def _rows(tensors: Tensors, count: int) -> list[Tensors]:
    for key, values in tensors.items():
        if values.shape[:1] != (count,):
            raise RequestError(f"The model's {key!r} does not have a row for each instance.")
    return [{key: values[row, ...] for key, values in tensors.items()} for row in range(count)]


def _string(value: bytes) -> Tensors:
    return {"input": np.array(value, object)}


def _with_ids(record: bytes, feature: str, ids: list[Any]) -> bytes:
    message = example.Example.FromString(record)
    values = message.features.feature[feature].int64_list
    values.Clear()
    values.value.extend(ids)
    return message.SerializeToString()
