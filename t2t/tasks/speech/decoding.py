"""Transcribes files, or the stored recordings of a split, for t2t-decoder."""

from collections.abc import Iterable

import numpy as np

from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.inference import records
from t2t.inference.hypotheses import Hypothesis
from t2t.inference.output_format import OutputOptions, format_record
from t2t.io import audio, files
from t2t.io.progress import track
from t2t.tasks.speech.transcriber import Transcriber
from t2t.tasks.text import decoding as text_decoding


def decode_file(
    model: Transcriber, options: HParams, output: OutputOptions, prefix_file: None = None
) -> None:
    """Reads a recording, a folder of them, or a list of their paths."""
    source, target = options.decode_from_file, records.output_path(options)
    if audio.is_named_as_audio(target):
        raise UserError(f"Transcripts are text, and --decode_to_file names a recording, {target}.")
    if not (files.is_dir(source) or audio.is_named_as_audio(source)):
        text_decoding.decode_file(model, options, output)
    elif options.decode_reference:
        raise UserError("--decode_reference goes with a list of recordings, one path per line.")
    else:
        paths = audio.recordings_at(source)[options.shard_id :: max(options.shards, 1)]
        lines = [
            f"{records.flat(path)}\t{format_record(model, found, options, output)}"
            for path, found in zip(paths, model.decode_texts(paths, None, options), strict=True)
        ]
        records.write_records(target, lines, options.delimiter)
    records.refuse_skipped(model.skipped)


def decode_split(
    model: Transcriber, split: str | None, options: HParams, output: OutputOptions
) -> None:
    """Without `decode_to_file`, prints each output beside the true transcript."""
    records.check_outputs(options)
    split = split or "eval"
    examples = track(text_decoding.stored_examples(model, split, options), "Decoding")
    results, targets = transcribe_examples(model, examples, options)
    columns = {
        "decodes": [format_record(model, found, options, output) for found in results],
        "targets": [records.flat(text, options.delimiter) for text in targets],
    }
    text_decoding.write_split(model, split, columns, results, options, output)


def transcribe_examples(
    model: Transcriber, examples: Iterable[dict[str, np.ndarray]], options: HParams
) -> tuple[list[list[Hypothesis]], list[str]]:
    """Returns the hypotheses and the true transcripts."""
    targets = []

    def inputs() -> Iterable[np.ndarray]:
        for example in examples:
            targets.append(model.text(example["targets"], options))
            yield example["inputs"]

    return model.transcribe(inputs(), options), targets
