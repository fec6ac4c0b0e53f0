"""Loads a model of images, and chooses what t2t-decoder does with it."""

import dataclasses
import itertools
from collections.abc import Sequence

from t2t.checkpoints.experiment import Experiment
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.inference import records
from t2t.inference.output_format import OutputOptions, format_record
from t2t.io import images
from t2t.models.model import Model
from t2t.tasks.images import properties, sample_files
from t2t.tasks.images.classifier import ImageClassifier
from t2t.tasks.images.generator import ImageGenerator, ImageTranslator
from t2t.tasks.text import decoding as text_decoding

_EXAMPLES_PER_BATCH = 64

Loaded = ImageClassifier | ImageGenerator


def load(run: Experiment, models: Sequence[Model], step: int, use_xla: bool = False) -> Loaded:
    properties.check(run)
    if properties.translates_images(run):
        return ImageTranslator(run, models, step)
    cls = ImageGenerator if properties.generates_images(run) else ImageClassifier
    return cls(run, models, step)


def decode_file(
    model: Loaded, options: HParams, output: OutputOptions, prefix_file: None = None
) -> None:
    """Reads an image, a folder of them, or a list."""
    _refuse_reference(options)
    if isinstance(model, ImageGenerator):
        sample_files.sample_from_file(model, options)
        return
    if sample_files.holds_images(options.decode_from_file):
        _label_images(model, options.decode_from_file, options)
    else:
        text_decoding.decode_file(model, options, _with_probabilities(output))
    records.refuse_skipped(model.skipped)


def decode_split(model: Loaded, split: str | None, options: HParams, output: OutputOptions) -> None:
    """A generator needs no data, so it completes stored images only if a flag asks for them."""
    _refuse_reference(options)
    if isinstance(model, ImageClassifier):
        _label_split(model, split or "eval", options, _with_probabilities(output))
    elif isinstance(model, ImageTranslator):
        sample_files.translate_split(model, split or "eval", options)
    elif split and not properties.is_flow(model.experiment.hparams):
        sample_files.complete_split(model, split, options)
    else:
        sample_files.sample_freely(model, options)


def _label_images(model: ImageClassifier, source: str, options: HParams) -> None:
    """Labels an image, or those in and below a folder. Each line starts with the path."""
    paths, target = images.images_at(source), records.output_path(options)
    if target:
        records.refuse_overwriting([target], paths)
    paths = paths[options.shard_id :: max(options.shards, 1)]
    results = model.decode_texts(paths, None, options)
    lines = [
        f"{records.flat(path)}\t{format_record(model, found, options, OutputOptions())}"
        for path, found in zip(paths, results, strict=True)
    ]
    records.write_records(target, lines, options.delimiter)


def _label_split(
    model: ImageClassifier, split: str, options: HParams, output: OutputOptions
) -> None:
    """Prints the label, its probability and the true label of each stored example."""
    examples, results, targets = text_decoding.stored_examples(model, split, options), [], []
    while batch := list(itertools.islice(examples, options.batch_size or _EXAMPLES_PER_BATCH)):
        results += model.decode_preprocessed([one["inputs"] for one in batch], options)
        targets += [model.text(one["targets"], options) for one in batch]
    decodes = [format_record(model, found, options, output) for found in results]
    columns = {"decodes": decodes, "targets": targets}
    text_decoding.write_split(model, split, columns, results, options, output)


def _with_probabilities(output: OutputOptions) -> OutputOptions:
    return dataclasses.replace(output, bare_labels=False)


def _refuse_reference(options: HParams) -> None:
    if options.decode_reference:
        raise UserError("--decode_reference scores text. t2t-eval measures a model of images.")
