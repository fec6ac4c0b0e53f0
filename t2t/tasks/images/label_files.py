"""What t2t-decoder does with a classifier of images, where that differs from text."""

import itertools

from t2t.hparams import HParams
from t2t.inference import output_format
from t2t.inference.output_format import OutputOptions
from t2t.inference.records import flat, shard_of, write_records
from t2t.tasks.images import finding
from t2t.tasks.images.classifier import ImageClassifier
from t2t.tasks.text import decode_splits

_EXAMPLES_PER_BATCH = 64


def label_images(model: ImageClassifier, source: str, options: HParams) -> None:
    """Labels an image, or those in and below a folder. Each line starts with the path."""
    paths = finding.images_at(source)[options.shard_id :: max(options.shards, 1)]
    results = model.decode_texts(paths, None, options)
    records = [
        f"{flat(path)}\t{output_format.format_record(model, found, options, OutputOptions())}"
        for path, found in zip(paths, results, strict=True)
    ]
    target = options.decode_to_file and shard_of(options.decode_to_file, options)
    write_records(target, records, options.delimiter)


def label_split(
    model: ImageClassifier, split: str, options: HParams, habits: OutputOptions
) -> None:
    """Prints the label, its probability and the true label of each stored example."""
    examples, results, targets = decode_splits.stored_examples(model, split, options), [], []
    while batch := list(itertools.islice(examples, options.batch_size or _EXAMPLES_PER_BATCH)):
        results += model.decode_preprocessed([one["inputs"] for one in batch], options)
        targets += [model.text(one["targets"], options) for one in batch]
    decodes = [output_format.format_record(model, found, options, habits) for found in results]
    columns = {"decodes": decodes, "targets": targets}
    decode_splits.write_split(model, split, columns, results, options, habits)
