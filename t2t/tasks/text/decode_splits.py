"""Decodes the stored examples of a split."""

import itertools
from collections.abc import Iterable, Iterator
from typing import TypeVar

import numpy as np

from t2t.hparams import HParams
from t2t.inference.loaded_model import Hypothesis, LoadedModel
from t2t.inference.output_format import OutputOptions, format_records, log_results, original_name
from t2t.inference.records import check_outputs, flat, is_stream, shard_of, write_records
from t2t.tasks.text.decode_hooks import run_decode_hooks

T = TypeVar("T")


def decode_split(
    model: LoadedModel, split_name: str, options: HParams, habits: OutputOptions
) -> None:
    """Decodes stored examples. Without `decode_to_file`, prints input, output and target."""
    check_outputs(options)
    for path in _further_files(model, ("inputs", "decodes", "targets"), options, habits).values():
        check_outputs(options, path=path)
    if stored_cases := getattr(model, "stored_cases", None):  # It makes its own inputs, as text.
        cases = list(_share(stored_cases(split_name), options))
        texts, targets = [text for text, _ in cases], [wanted[0] for _, wanted in cases]
        results = model.decode_texts(texts, None, options)
    else:
        examples = list(stored_examples(model, split_name, options)) * options.num_decodes
        # A language model has no input, so it is prompted with the first half of each target.
        side = "inputs" if model.experiment.task.has_inputs else "targets"
        sources = [
            one[side][: None if side == "inputs" else len(one[side]) // 2].tolist()
            for one in examples
        ]
        results = model.decode_ids(sources, options)
        texts = [model.text(ids, options, side) for ids in sources]
        targets = [model.text(one["targets"], options) for one in examples]
    texts = [flat(text, options.delimiter) for text in texts]
    columns = {
        "inputs": texts,
        "decodes": format_records(model, texts, results, options, habits),
        "targets": [flat(text, options.delimiter) for text in targets],
    }
    write_split(model, split_name, columns, results, options, habits)


def stored_examples(
    model: LoadedModel, split_name: str, options: HParams
) -> Iterator[dict[str, np.ndarray]]:
    """Yields this shard's share of the split, up to `num_samples`."""
    from t2t.pipeline.examples import Split

    run = model.experiment
    split = Split(run.problem, run.task, run.hparams, run.data_dir or "", split_name)
    return _share(split.unpacked_examples(), options)


def _share(examples: Iterable[T], options: HParams) -> Iterator[T]:
    share = itertools.islice(examples, options.shard_id, None, options.shards)
    return itertools.islice(share, options.num_samples if options.num_samples >= 0 else None)


def _further_files(
    model: LoadedModel, columns: Iterable[str], options: HParams, habits: OutputOptions
) -> dict[str, str]:
    """The files beside `decode_to_file`, by column."""
    target = options.decode_to_file and shard_of(options.decode_to_file, options)
    if not target or is_stream(target):
        return {}
    stem = original_name(target, model, options) if habits.named_files else target
    return {name: f"{stem}.{name}" for name in columns if habits.named_files or name != "decodes"}


def write_split(
    model: LoadedModel,
    split_name: str,
    columns: dict[str, list[str]],
    results: list[list[Hypothesis]],
    options: HParams,
    habits: OutputOptions,
) -> None:
    """`columns` are `decodes`, `targets`, and `inputs` where those are text."""
    labels = {"inputs": "INPUT", "decodes": "OUTPUT", "targets": "TARGET"}
    log_results(options, **{labels[name]: column for name, column in columns.items()})
    target = options.decode_to_file and shard_of(options.decode_to_file, options)
    if target:
        write_records(target, columns["decodes"], options.delimiter)
        for name, path in _further_files(model, columns, options, habits).items():
            write_records(path, columns[name], options.delimiter)
    elif not options.decode_in_memory:
        rows = ["\t".join(row) for row in zip(*columns.values(), strict=True)]
        write_records(None, rows, options.delimiter)
    run_decode_hooks(
        model,
        options.replace(decode_to_file=target),
        results,
        f"{options.summaries_log_dir}_{split_name}",
    )
