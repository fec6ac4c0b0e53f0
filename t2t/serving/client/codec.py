"""Encodes texts and images as a signature's inputs, and decodes its outputs."""

import dataclasses
import functools
import math
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from t2t import settings
from t2t.checkpoints import run_folder
from t2t.checkpoints.experiment import Experiment, open_run
from t2t.data_generators.engine.manifest import Manifest
from t2t.data_generators.image_utils import image_record
from t2t.data_generators.modality_type import ModalityType
from t2t.data_generators.task import Task
from t2t.errors import UserError
from t2t.exporting import exports
from t2t.hparams import HParams
from t2t.inference import source_prefix
from t2t.inference.decode_hparams import decode_hparams
from t2t.inference.paragraphs import Paragraph, splits_sentences
from t2t.io import files, images
from t2t.io.example import to_example
from t2t.serving.client.transport import ImageFile
from t2t.serving.protocol import before_eos
from t2t.text.image_encoder import ImageEncoder
from t2t.text.text_encoder import EOS_ID, normalize_for

Output = str | list[str]  # A list holds the beams of an export with `return_beams`.

_PNG_AND_JPEG_MAGIC = (b"\x89PNG", b"\xff\xd8\xff")


@dataclasses.dataclass(frozen=True)
class ExampleCodec:
    """For the default signature, which takes Examples and gives ids."""

    encoders: Mapping[str, Any]
    has_inputs: bool
    is_classification: bool
    dummies: Mapping[str, list[Any]]  # Features that the parser demands and the model never reads.
    # The settings that decide on sentences and prefixes.
    settings: tuple[HParams, Experiment] | None
    export: exports.Export | None = None

    def split(self, text: str, may_split: bool = True) -> Paragraph:
        """TF Serving neither splits sentences nor, for ids, adds a source prefix."""
        if not self.settings:
            return Paragraph.of(text, splits=False)
        options, run = self.settings
        tag, rest = source_prefix.separate(text, options, run)
        paragraph = Paragraph.of(rest, may_split)
        # Asking what the model was trained on may read its data, so one sentence does without.
        if paragraph.sentences != [rest] and not splits_sentences(options, run, tag):
            paragraph = Paragraph.of(rest, splits=False)
        return paragraph.tagged(tag)

    def encode(self, text: str) -> Any:
        if isinstance(self.encoders["targets"], ImageEncoder):
            raise UserError("This model generates images. See docs/images.md for requests.")
        if isinstance(encoder := self.encoders.get("inputs"), ImageEncoder):
            # Tensor2Tensor's signature demands an image of the stored size, and a label.
            return to_example(image_record(encoder.encode(files.user_path(text)), 0))
        side = "inputs" if self.has_inputs else "targets"
        text = text.strip() if self.has_inputs else text  # As the decoder does.
        ids = list(map(int, self.encoders[side].encode(normalize_for(text, self.encoders[side]))))
        if self.export and self.export.cuts_silently:
            try:
                ids = self.export.fit(ids)
            except UserError as error:
                raise UserError(f"An input is too long: {error}") from None
        ids += [EOS_ID] * self.has_inputs
        example = to_example({name: one for name, one in self.dummies.items() if name != side})
        example.features.feature[side].int64_list.SetInParent()  # A prompt may be empty.
        example.features.feature[side].int64_list.value.extend(ids)
        return example

    def decode(self, outputs: Any) -> Output:
        encoder, ids = self.encoders["targets"], np.asarray(outputs)
        if ids.dtype.kind == "f":  # A regressor's numbers.
            return encoder.decode(ids.ravel().tolist())
        if self.is_classification:
            labels = [str(encoder.decode([label])) for label in ids.ravel().tolist()]
            return labels[0] if len(labels) == 1 else labels
        if ids.ndim == 2:
            return [str(self.decode(beam)) for beam in ids]
        # Tensor2Tensor's greedy search continues past EOS until the whole batch has ended.
        return encoder.decode(before_eos(ids.ravel().tolist()))


def image_file(image: images.Source) -> ImageFile:
    """Returns an input of the signature `image`. Formats other than PNG and JPEG are converted."""
    source = image if isinstance(image, bytes) else files.user_path(image)
    images.shape_of(source)  # Refuses a file that is no image, before it is sent anywhere.
    content = source if isinstance(source, bytes) else files.read_bytes(source)
    if content.startswith(_PNG_AND_JPEG_MAGIC):
        return ImageFile(content)
    # Only the export knows the range of the data, so 16 bits and floats reach it unscaled.
    if (values := images.deep_values(source)) is not None:
        return ImageFile(images.to_deep_png(values))
    return ImageFile(images.to_png(images.read(source)))


def codec_for(source: Any) -> ExampleCodec:
    """`source` is a problem, or the path of an export or of a run."""
    if isinstance(source, str | os.PathLike):
        path = files.user_path(source)
        return _of_folder(exports.find(path) or path)
    features = source.feature_info
    is_classification = features["targets"].modality == ModalityType.CLASS_LABEL
    encoders = {name: feature.encoder for name, feature in features.items()}
    dummies = _dummy_features(source, is_classification)
    return ExampleCodec(
        encoders, source.has_inputs, is_classification, dummies, _settings_of(source)
    )


@functools.lru_cache(maxsize=8)
def _settings_of(problem: Any) -> tuple[HParams, Experiment] | None:
    """Returns those of a run of the problem that stored no lengths."""
    if any(isinstance(one.encoder, ImageEncoder) for one in problem.feature_info.values()):
        return None
    task = Task.from_problem_hparams(problem.get_hparams())
    hparams = settings.build_hparams("basic_1", "")
    encoders, data_dir = problem.get_hparams().vocabulary, problem.vocabulary_dir
    name = getattr(problem, "name", "")  # Only a registered problem has one.
    run = Experiment("", name, "", None, hparams, data_dir, task, encoders)
    run.problem = problem
    # Without the data, only the export knows whether the user's files held paragraphs.
    if name.startswith("parallel_text"):
        manifest = Manifest.read(data_dir or "", problem.dataset_filename())
        run.source_prefixes = tuple(dict.fromkeys(manifest.source_prefixes if manifest else ()))
        if not run.lengths:
            return decode_hparams(split_sentences=False), run
    return decode_hparams(), run


@functools.lru_cache(maxsize=8)
def _of_folder(folder: str) -> ExampleCodec:
    if not run_folder.is_native(folder):
        raise UserError(
            f"{folder} is neither an export nor a run folder of t2t. Those of Tensor2Tensor hold "
            "no vocabulary: give the problem and its data_dir instead."
        )
    export = exports.read(folder, run_folder.Names()) if exports.find(folder) == folder else None
    run = export.experiment if export else open_run(folder, run_folder.Names())
    options = export.options if export else decode_hparams()
    task = run.task
    dummies = {"targets": [0]} if task.is_classification else {}
    return ExampleCodec(
        run.encoders, task.has_inputs, task.is_classification, dummies, (options, run), export
    )


def _dummy_features(problem: Any, is_classification: bool) -> dict[str, list[Any]]:
    # Reading the spec imports TensorFlow. The built-in specs require nothing but a label.
    if type(problem).example_reading_spec.__module__.startswith("t2t."):
        return {"targets": [0]} if is_classification else {}
    import tensorflow as tf

    dummies = {}
    for name, spec in problem.example_reading_spec()[0].items():
        if isinstance(spec, tf.io.FixedLenFeature) and spec.default_value is None:
            dtype = tf.as_dtype(spec.dtype)
            zero = 0 if dtype.is_integer else 0.0 if dtype.is_floating else b""
            dummies[name] = [zero] * math.prod(spec.shape)
    return dummies
