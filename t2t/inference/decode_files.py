"""Decodes and scores files, the dev set and a prompt, as t2t-decoder does."""

import dataclasses
import itertools
import json
import logging
import re
import sys
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.inference.alignments import pharaoh
from t2t.inference.decode_hooks import run_decode_hooks
from t2t.inference.loaded_model import Hypothesis, LoadedModel
from t2t.inference.records import flat, read_records, write_records
from t2t.io import compression, squad
from t2t.io.lines import read_lines
from t2t.text.subword_encoder import SubwordTextEncoder

logger = logging.getLogger(__name__)

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class Habits:
    """Where Tensor2Tensor's scripts expect what newcomers would not."""

    named_files: bool = False  # Also write `<name>.<model>.<set>.<problem>.beam4.alpha0.6.decodes`.
    bare_labels: bool = False  # Print a class without its probability.


def decode_file(
    model: LoadedModel, options: HParams, habits: Habits, prefix_file: str | None = None
) -> str | None:
    """Decodes `decode_from_file`, a line for a line. Returns the file written, if any."""
    if options.decode_reference and not (options.decode_to_file or habits.named_files):
        raise UserError("--decode_reference is compared with --decode_to_file. Give that too.")
    source = shard_of(options.decode_from_file, options)
    is_json = compression.plain_extension(source) in (".json", ".jsonl")
    if is_json and model.experiment.task.finds_spans and not prefix_file:
        return _answer_questions(model, source, options)
    texts = read_records(source, options.delimiter)
    _warn_of_decomposed_accents(model, texts)
    prefixes = _read_prefixes(prefix_file, texts, options) if prefix_file else None
    if not model.experiment.task.has_inputs:
        texts, prefixes = texts * options.num_decodes, prefixes and prefixes * options.num_decodes
    results = model.decode_texts(texts, prefixes, options)
    records = _records(model, texts, results, options, habits)
    _log_results(options, INPUT=texts, OUTPUT=records)

    target = shard_of(options.decode_to_file, options) if options.decode_to_file else None
    write_records(target, records, options.delimiter)
    if not target and habits.named_files and source != "-":
        target = _original_name(source, model, options) + ".decodes"
        write_records(target, records, options.delimiter)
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


def decode_split(model: LoadedModel, split_name: str, options: HParams, habits: Habits) -> None:
    """Decodes stored examples. Without `decode_to_file`, prints input, output and target."""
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
        "decodes": _records(model, texts, results, options, habits),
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


def write_split(
    model: LoadedModel,
    split_name: str,
    columns: dict[str, list[str]],
    results: list[list[Hypothesis]],
    options: HParams,
    habits: Habits,
) -> None:
    """`columns` are `decodes`, `targets`, and `inputs` where those are text."""
    labels = {"inputs": "INPUT", "decodes": "OUTPUT", "targets": "TARGET"}
    _log_results(options, **{labels[name]: column for name, column in columns.items()})
    target = options.decode_to_file and shard_of(options.decode_to_file, options)
    if target:
        write_records(target, columns["decodes"], options.delimiter)
        stem = _original_name(target, model, options) if habits.named_files else target
        for ending in (name for name in columns if habits.named_files or name != "decodes"):
            write_records(f"{stem}.{ending}", columns[ending], options.delimiter)
    elif not options.decode_in_memory:
        rows = ["\t".join(row) for row in zip(*columns.values(), strict=True)]
        write_records(None, rows, options.delimiter)
    run_decode_hooks(
        model,
        options.replace(decode_to_file=target),
        results,
        f"{options.summaries_log_dir}_{split_name}",
    )


def decode_interactively(model: LoadedModel, options: HParams, habits: Habits) -> None:
    print(
        "Type a line to decode. dl=N sets extra_length, ns=N the number of tries; q quits.",
        file=sys.stderr,
    )
    tries = max(options.num_samples, 1)
    while True:
        print("> ", end="", file=sys.stderr, flush=True)
        line = sys.stdin.readline()
        if not line or line.strip() == "q":
            return
        if setting := re.fullmatch(r"(dl|ns)=(\d{1,4})\s*", line):
            if setting[1] == "dl":
                options = options.replace(extra_length=int(setting[2]))
            else:
                tries = max(int(setting[2]), 1)
            continue
        texts = [line.rstrip("\r\n")] * tries
        try:
            results = model.decode_texts(texts, None, options)
        except UserError as error:
            print(error, file=sys.stderr)
        else:
            write_records(None, _records(model, texts, results, options, habits), "\n")


def score_file(model: LoadedModel, path: str, options: HParams) -> None:
    """Writes the mean loss a token of each line `input<tab>target`, as Tensor2Tensor does."""
    task = model.experiment.task
    sources, targets = [], []
    lines = list(read_lines(path))
    for number, line in enumerate(_without_blank_end(lines) if task.has_inputs else lines, 1):
        # A spreadsheet may add empty columns.
        *source, target = re.sub(r"^([^\t]*\t[^\t]*)\t\s*$", r"\1", line).split("\t")
        if task.is_classification and len(source) == 2:  # A pair of texts.
            source = ["\t".join(source)]
        if len(source) > 1 or (task.has_inputs and not source):
            raise UserError(
                f"{path}, line {number}: expected an input, one tab and a target, but found "
                f"{len(source) or 'no'} tabs."
            )
        sources.append(source[0] if task.has_inputs else "")
        targets.append(target.strip())
    scores = model.score_texts(sources, targets, options)
    losses = [f"{-total / count * task.loss_multiplier:.6f}" for total, count in scores]
    write_records(options.decode_to_file, losses, "\n")


def check_alignments(model: LoadedModel, options: HParams) -> None:
    """Refuses `return_alignments` where it cannot be honoured."""
    for key in ("decode_reference", "identity_output", "skip_eos_postprocess"):
        if options.get(key):
            raise UserError(f"return_alignments does not go with {key}.")
    model.check_alignments(options)


def _records(
    model: LoadedModel,
    texts: Sequence[str],
    results: Sequence[Sequence[Hypothesis]],
    options: HParams,
    habits: Habits,
) -> list[str]:
    if not options.return_alignments:
        return [format_record(model, hypotheses, options, habits) for hypotheses in results]
    lines = [line for line, hypotheses in enumerate(results) for _ in hypotheses]
    outputs = [flat(text, options.delimiter) for hypotheses in results for text, _ in hypotheses]
    links = iter(model.align_texts([texts[line] for line in lines], outputs, options, lines))
    return [
        format_record(
            model, hypotheses, options, habits, [pharaoh(next(links)) for _ in hypotheses]
        )
        for hypotheses in results
    ]


def format_record(
    model: LoadedModel,
    hypotheses: Sequence[Hypothesis],
    options: HParams,
    habits: Habits,
    alignments: Sequence[str] = (),
) -> str:
    if hypotheses == [Hypothesis("", 0.0)]:
        return ""
    is_class = model.experiment.task.is_classification
    has_scores = options.write_beam_scores if options.return_beams else False
    has_scores |= is_class and (options.write_beam_scores or not habits.bare_labels)
    if not has_scores and not alignments and len(hypotheses) == 1:
        return flat(hypotheses[0].text, options.delimiter)
    fields = []
    for rank, (text, score) in enumerate(hypotheses):
        fields.append(flat(text, options.delimiter).replace("\t", " "))
        if has_scores:
            fields.append(f"{score:.4f}" if is_class else f"{score:.2f}")
        if alignments:
            fields.append(alignments[rank])
    return "\t".join(fields)


def _read_prefixes(path: str, texts: Sequence[str], options: HParams) -> list[str]:
    """Returns one for each text. Blank lines at the end of either file need no partner."""
    given = [one.strip() for one in read_records(shard_of(path, options), options.delimiter)]
    if len(given) < len(_without_blank_end(texts)) or len(_without_blank_end(given)) > len(texts):
        raise UserError(f"There are {len(texts)} inputs, and {path} has {len(given)} prefixes.")
    return (given + [""] * len(texts))[: len(texts)]


def _without_blank_end(lines: Sequence[str]) -> Sequence[str]:
    return lines[: max((n for n, line in enumerate(lines, 1) if line.strip()), default=0)]


def _warn_of_decomposed_accents(model: LoadedModel, texts: Sequence[str]) -> None:
    """Such text looks the same, and a model that never saw it does far worse."""
    run = model.experiment
    encoder = run.encoders.get("inputs" if run.task.has_inputs else "targets")
    line = next((n for n, one in enumerate(texts) if not unicodedata.is_normalized("NFC", one)), -1)
    if line < 0 or not isinstance(encoder, SubwordTextEncoder):
        return
    if len(encoder.encode(unicodedata.normalize("NFC", texts[line]))) < len(
        encoder.encode(texts[line])
    ):
        logger.warning(
            "Line %d is the first with accents apart from their letters, unlike the vocabulary. "
            "Convert the file to Unicode's form NFC (uconv -x nfc).",
            line + 1,
        )


def shard_of(path: str, options: HParams) -> str:
    if options.shards <= 1:
        return path
    shard = options.shard_id + options.shards_start_offset
    return path + (
        f"-{shard:05d}-of-{options.shards:05d}" if options.shard_google_format else f"{shard:03d}"
    )


def _original_name(base: str, model: LoadedModel, options: HParams) -> str:
    run = model.experiment
    search = f"beam{options.beam_size}.alpha{options.alpha}"
    return f"{base}.{run.model_name}.{run.hparams_set}.{run.problem_name}.{search}"


def _log_results(options: HParams, **columns: Sequence[str]) -> None:
    for row in zip(*columns.values(), strict=True) if options.log_results else []:
        for label, text in zip(columns, row, strict=True):
            logger.info("Inference results %s: %s", label, text)
