"""Decodes a file, as t2t-decoder does."""

import json
from collections.abc import Sequence

from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.inference import limits
from t2t.inference.loaded_model import Hypothesis, LoadedModel
from t2t.inference.output_format import OutputOptions, format_records, log_results, original_name
from t2t.inference.records import (
    check_outputs,
    is_stream,
    read_records,
    shard_of,
    without_blank_end,
    write_records,
)
from t2t.io import compression, sgm, squad
from t2t.tasks.text.decode_hooks import run_decode_hooks


def decode_file(
    model: LoadedModel, options: HParams, habits: OutputOptions, prefix_file: str | None = None
) -> str | None:
    """Decodes `decode_from_file`, a line for a line. Returns the file written, if any."""
    if options.decode_reference and not (options.decode_to_file or habits.named_files):
        raise UserError("--decode_reference is compared with --decode_to_file. Give that too.")
    source = shard_of(options.decode_from_file, options)
    target = shard_of(options.decode_to_file, options) if options.decode_to_file else None
    named = not target and habits.named_files and not is_stream(source)
    named_file = original_name(source, model, options) + ".decodes" if named else None
    check_outputs(options, prefix_file, path=named_file)
    is_json = compression.plain_extension(source) in (".json", ".jsonl")
    if is_json and model.experiment.task.finds_spans and not prefix_file:
        return _answer_questions(model, source, options)
    texts = read_records(source, options.delimiter)
    texts = sgm.source_texts(source, texts) if options.delimiter == "\n" else texts
    columns = [texts, _read_prefixes(prefix_file, texts, options)] if prefix_file else [texts]
    if not model.experiment.task.has_inputs:
        columns = [column * options.num_decodes for column in columns]

    def decode(texts: list[str], prefixes: list[str] | None = None) -> list[list[Hypothesis]]:
        return model.decode_texts(texts, prefixes, options)

    found, refusal = limits.without_refused(decode, *columns)
    results = [one or [Hypothesis("", 0.0)] for one in found]
    texts = [text if one else "" for text, one in zip(columns[0], found, strict=True)]
    records = format_records(model, texts, results, options, habits)
    log_results(options, INPUT=texts, OUTPUT=records)

    write_records(target, records, options.delimiter)
    if named_file:
        write_records(target := named_file, records, options.delimiter)
    if refusal:
        raise UserError(f"{refusal}\nSuch a line has an empty output. The others are written.")
    run_decode_hooks(
        model, options.replace(decode_to_file=target or ""), results, options.summaries_log_dir
    )
    return target


def _answer_questions(model: LoadedModel, source: str, options: HParams) -> str | None:
    """Writes each question's answer under its id, which SQuAD's official script takes."""
    questions = list(squad.read_questions(source))
    if len({one.id for one in questions}) < len(questions):
        raise UserError(f"{source} has questions with the same id, so their answers would clash.")
    results = model.decode_texts([f"{q.text}\t{q.context}" for q in questions], None, options)
    answers = {one.id: found[0].text for one, found in zip(questions, results, strict=True)}
    target = shard_of(options.decode_to_file, options) if options.decode_to_file else None
    write_records(target, [json.dumps(answers, ensure_ascii=False, indent=1)])
    return target


def _read_prefixes(path: str, texts: Sequence[str], options: HParams) -> list[str]:
    """Returns one for each text. Blank lines at the end of either file need no partner."""
    records = read_records(shard_of(path, options), options.delimiter)
    # A space at the end says that the last word is whole.
    given = [one.strip() + " " * one.rstrip("\n").endswith(" ") for one in records]
    if len(given) < len(without_blank_end(texts)) or len(without_blank_end(given)) > len(texts):
        raise UserError(f"There are {len(texts)} inputs, and {path} has {len(given)} prefixes.")
    return (given + [""] * len(texts))[: len(texts)]
