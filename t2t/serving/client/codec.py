"""Texts to what a signature takes, and its outputs to texts."""

import dataclasses
import functools
import math
import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from t2t import settings
from t2t.checkpoints import run_folder
from t2t.checkpoints.experiment import Experiment, open_run
from t2t.data_generators.modality_type import ModalityType
from t2t.data_generators.task import Task
from t2t.errors import UserError
from t2t.inference import exports
from t2t.inference.decode_hparams import decode_hparams
from t2t.inference.paragraphs import Paragraph, splits_sentences
from t2t.io import files
from t2t.io.example import to_example
from t2t.serving.client import images as pictures
from t2t.text.image_encoder import ImageEncoder
from t2t.text.normal_form import as_learned
from t2t.text.text_encoder import EOS_ID, PAD_ID, strip_ids

Output = str | list[str]  # A list holds the beams of an export with `return_beams`.


class TextCodec:
    """For the signature `text`, which has the vocabulary inside it. The server splits."""

    def split(self, text: str) -> Paragraph:
        return Paragraph.of(text, splits=False)

    def encode(self, text: str) -> Any:
        return text

    def decode(self, outputs: Any) -> Output:
        return outputs


@dataclasses.dataclass(frozen=True)
class ExampleCodec:
    """For the default signature, which takes Examples and gives ids."""

    encoders: Mapping[str, Any]
    has_inputs: bool
    is_classification: bool
    fillers: Mapping[str, list[Any]]  # Features that the parser demands and the model never reads.
    # TF Serving and exports of Tensor2Tensor would not split. It is asked only when it matters.
    splits: Callable[[], bool]
    export: exports.Export | None = None

    def split(self, text: str) -> Paragraph:
        paragraph = Paragraph.of(text)
        is_split = len(paragraph.sentences) > 1 and self.splits()
        return paragraph if is_split else Paragraph.of(text, splits=False)

    def encode(self, text: str) -> Any:
        if isinstance(self.encoders["targets"], ImageEncoder):
            raise UserError("This model draws images. See docs/images.md for requests.")
        if isinstance(encoder := self.encoders.get("inputs"), ImageEncoder):
            return pictures.as_example(text, encoder)
        side = "inputs" if self.has_inputs else "targets"
        ids = list(map(int, self.encoders[side].encode(as_learned(text, self.encoders[side]))))
        if self.export and self.export.cuts_silently:
            try:
                ids = self.export.fit(ids)
            except UserError as error:
                raise UserError(f"An input is too long: {error}") from None
        ids += [EOS_ID] * self.has_inputs
        example = to_example({name: one for name, one in self.fillers.items() if name != side})
        example.features.feature[side].int64_list.SetInParent()  # A prompt may be empty.
        example.features.feature[side].int64_list.value.extend(ids)
        return example

    def decode(self, outputs: Any) -> Output:
        encoder, ids = self.encoders["targets"], np.asarray(outputs)
        if self.is_classification:
            labels = [str(encoder.decode([label])) for label in ids.ravel().tolist()]
            return labels[0] if len(labels) == 1 else labels
        if ids.ndim == 2:
            return [str(self.decode(beam)) for beam in ids]
        kept = ids.ravel().tolist()
        if EOS_ID in kept:  # Tensor2Tensor's greedy search goes on until the whole batch has ended.
            kept = kept[: kept.index(EOS_ID)]
        return encoder.decode(strip_ids(kept, [PAD_ID]))


Codec = TextCodec | ExampleCodec


def codec_for(source: Any) -> Codec:
    """`source` is a problem, the path of an export or of a run, or None for `text`."""
    if source is None:
        return TextCodec()
    if isinstance(source, str | os.PathLike):
        path = files.user_path(source)
        return _of_folder(exports.find(path) or path)
    features = source.feature_info
    is_classification = features["targets"].modality == ModalityType.CLASS_LABEL
    encoders = {name: feature.encoder for name, feature in features.items()}
    fillers = _fillers(source, is_classification)
    splits = functools.partial(_splits_for_problem, source)
    return ExampleCodec(encoders, source.has_inputs, is_classification, fillers, splits)


@functools.lru_cache(maxsize=8)
def _splits_for_problem(problem: Any) -> bool:
    """Decides as the decoder does for a run that stored no lengths."""
    if any(isinstance(one.encoder, ImageEncoder) for one in problem.feature_info.values()):
        return False
    task = Task.from_problem_hparams(problem.get_hparams())
    hparams = settings.build_hparams("transformer_base", "")
    encoders, data_dir = problem.get_hparams().vocabulary, problem.vocabulary_dir
    run = Experiment("", problem.name, "", None, hparams, data_dir, task, encoders)
    run.problem = problem
    # Without the data, t2t's own export knows better what its user's files were like.
    if not run.lengths and problem.name.startswith("parallel_text"):
        return False
    return splits_sentences(decode_hparams(), run)


@functools.lru_cache(maxsize=8)
def _of_folder(folder: str) -> ExampleCodec:
    if not run_folder.is_native(folder):
        raise UserError(
            f"{folder} is neither an export nor a run folder of t2t. Those of Tensor2Tensor hold "
            "no vocabulary: give the problem and its data_dir instead."
        )
    export = exports.read(folder, run_folder.Names()) if exports.find(folder) == folder else None
    run = export.experiment if export else open_run(folder, run_folder.Names())
    splits = functools.partial(
        splits_sentences, export.options if export else decode_hparams(), run
    )
    fillers = {"targets": [0]} if run.task.is_classification else {}
    return ExampleCodec(
        run.encoders, run.task.has_inputs, run.task.is_classification, fillers, splits, export
    )


def _fillers(problem: Any, is_classification: bool) -> dict[str, list[Any]]:
    # Asking for the spec imports TensorFlow, and of t2t's own only a label is required.
    if type(problem).example_reading_spec.__module__.startswith("t2t."):
        return {"targets": [0]} if is_classification else {}
    import tensorflow as tf

    fillers = {}
    for name, spec in problem.example_reading_spec()[0].items():
        if isinstance(spec, tf.io.FixedLenFeature) and spec.default_value is None:
            dtype = tf.as_dtype(spec.dtype)
            zero = 0 if dtype.is_integer else 0.0 if dtype.is_floating else b""
            fillers[name] = [zero] * math.prod(spec.shape)
    return fillers
