"""Decodes a file, or the stored examples of a split, for t2t-decoder."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.inference import limits, records
from t2t.inference.hypotheses import NO_OUTPUT, Hypothesis
from t2t.inference.loaded_model import LoadedModel
from t2t.inference.output_format import OutputOptions, format_records, log_results, original_name
from t2t.io import sgm
from t2t.tasks.text.decode_hooks import run_decode_hooks

T = TypeVar("T")


def decode_file(
    model: LoadedModel, options: HParams, output: OutputOptions, prefix_file: str | None = None
) -> str | None:
    """Decodes `decode_from_file`, with one output per line. Returns the file written, if any."""
    if options.decode_reference and not (options.decode_to_file or output.named_files):
        raise UserError("--decode_reference is compared with --decode_to_file. Give that too.")
    source = records.shard_of(options.decode_from_file, options)
    target = records.output_path(options)
    named = not target and output.named_files and not records.is_stream(source)
    named_file = original_name(source, model, options) + ".decodes" if named else None
    records.check_outputs(options, prefix_file, path=named_file)
    texts = records.read_records(source, options.delimiter)
    texts = sgm.source_texts(source, texts) if options.delimiter == "\n" else texts
    columns = [texts, _read_prefixes(prefix_file, texts, options)] if prefix_file else [texts]
    if not model.experiment.task.has_inputs:
        columns = [column * options.num_decodes for column in columns]

    def decode(texts: list[str], prefixes: list[str] | None = None) -> list[list[Hypothesis]]:
        return model.decode_texts(texts, prefixes, options)

    found, refusal = limits.without_refused(decode, *columns)
    results = [one or [NO_OUTPUT] for one in found]
    texts = [text if one else "" for text, one in zip(columns[0], found, strict=True)]
    lines = format_records(model, texts, results, options, output)
    log_results(options, INPUT=texts, OUTPUT=lines)

    records.write_records(target, lines, options.delimiter)
    if named_file:
        records.write_records(target := named_file, lines, options.delimiter)
    if refusal:
        raise UserError(f"{refusal}\nSuch a line has an empty output. The others are written.")
    run_decode_hooks(
        model, options.replace(decode_to_file=target), results, options.summaries_log_dir
    )
    return target


def _read_prefixes(path: str, texts: Sequence[str], options: HParams) -> list[str]:
    """Returns one for each text. Blank lines at the end of either file need no partner."""
    lines = records.read_records(records.shard_of(path, options), options.delimiter)
    # A space at the end says that the last word is whole.
    given = [one.strip() + " " * one.rstrip("\n").endswith(" ") for one in lines]
    needed, filled = (len(records.without_blank_end(side)) for side in (texts, given))
    if len(given) < needed or filled > len(texts):
        raise UserError(f"There are {len(texts)} inputs, and {path} has {len(given)} prefixes.")
    return (given + [""] * len(texts))[: len(texts)]


def decode_split(
    model: LoadedModel, split_name: str | None, options: HParams, output: OutputOptions
) -> None:
    """Decodes stored examples. Without `decode_to_file`, prints input, output and target."""
    split_name = split_name or "eval"
    records.check_outputs(options)
    for path in _further_files(model, ("inputs", "decodes", "targets"), options, output).values():
        records.check_outputs(options, path=path)
    if stored_texts := getattr(model, "stored_texts", None):  # See `UnbatchedModel`.
        cases = list(_share(stored_texts(split_name), options))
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
        if model.prints_words(options):
            targets = list(map(model.with_words, targets, texts))
    texts = [records.flat(text, options.delimiter) for text in texts]
    columns = {
        "inputs": texts,
        "decodes": format_records(model, texts, results, options, output),
        "targets": [records.flat(text, options.delimiter) for text in targets],
    }
    write_split(model, split_name, columns, results, options, output)


def stored_examples(
    model: LoadedModel, split_name: str, options: HParams
) -> Iterator[dict[str, np.ndarray]]:
    """Yields this shard's share of the split, up to `num_samples`."""
    return _share(model.split(split_name).unpacked_examples(), options)


def _share(examples: Iterable[T], options: HParams) -> Iterator[T]:
    share = itertools.islice(examples, options.shard_id, None, options.shards)
    return itertools.islice(share, options.num_samples if options.num_samples >= 0 else None)


def _further_files(
    model: LoadedModel, columns: Iterable[str], options: HParams, output: OutputOptions
) -> dict[str, str]:
    """The files beside `decode_to_file`, by column."""
    target = records.output_path(options)
    if not target or records.is_stream(target):
        return {}
    stem = original_name(target, model, options) if output.named_files else target
    return {name: f"{stem}.{name}" for name in columns if output.named_files or name != "decodes"}


def write_split(
    model: LoadedModel,
    split_name: str,
    columns: dict[str, list[str]],
    results: list[list[Hypothesis]],
    options: HParams,
    output: OutputOptions,
) -> None:
    """`columns` are `decodes`, `targets`, and `inputs` where those are text."""
    labels = {"inputs": "INPUT", "decodes": "OUTPUT", "targets": "TARGET"}
    log_results(options, **{labels[name]: column for name, column in columns.items()})
    target = records.output_path(options)
    if target:
        records.write_records(target, columns["decodes"], options.delimiter)
        for name, path in _further_files(model, columns, options, output).items():
            records.write_records(path, columns[name], options.delimiter)
    elif not options.decode_in_memory:
        rows = ["\t".join(row) for row in zip(*columns.values(), strict=True)]
        records.write_records(None, rows, options.delimiter)
    folder = f"{options.summaries_log_dir}_{split_name}"
    run_decode_hooks(model, options.replace(decode_to_file=target), results, folder)
