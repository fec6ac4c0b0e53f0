"""Decodes a file, as t2t-decoder does."""

import json
import logging
import unicodedata
from collections.abc import Sequence

from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.inference.decode_hooks import run_decode_hooks
from t2t.inference.loaded_model import LoadedModel
from t2t.inference.output_format import Habits, format_records, log_results, original_name
from t2t.inference.records import read_records, shard_of, without_blank_end, write_records
from t2t.io import compression, squad
from t2t.text.subword_encoder import SubwordTextEncoder

logger = logging.getLogger(__name__)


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
    records = format_records(model, texts, results, options, habits)
    log_results(options, INPUT=texts, OUTPUT=records)

    target = shard_of(options.decode_to_file, options) if options.decode_to_file else None
    write_records(target, records, options.delimiter)
    if not target and habits.named_files and source != "-":
        target = original_name(source, model, options) + ".decodes"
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


def _read_prefixes(path: str, texts: Sequence[str], options: HParams) -> list[str]:
    """Returns one for each text. Blank lines at the end of either file need no partner."""
    given = [one.strip() for one in read_records(shard_of(path, options), options.delimiter)]
    if len(given) < len(without_blank_end(texts)) or len(without_blank_end(given)) > len(texts):
        raise UserError(f"There are {len(texts)} inputs, and {path} has {len(given)} prefixes.")
    return (given + [""] * len(texts))[: len(texts)]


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
