"""How t2t-decoder formats its outputs, and names their files."""

import dataclasses
import logging
import re
from collections.abc import Sequence

from t2t.hparams import HParams
from t2t.inference.alignments import pharaoh
from t2t.inference.hypotheses import NO_OUTPUT, Hypothesis
from t2t.inference.loaded_model import LoadedModel
from t2t.inference.records import flat

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class OutputOptions:
    """Conventions of Tensor2Tensor's decoder, which old scripts rely on."""

    named_files: bool = False  # Also write `<name>.<model>.<set>.<problem>.beam4.alpha0.6.decodes`.
    bare_labels: bool = False  # Print a class without its probability.


def format_records(
    model: LoadedModel,
    texts: Sequence[str],
    results: Sequence[Sequence[Hypothesis]],
    options: HParams,
    output: OutputOptions,
) -> list[str]:
    if not options.return_alignments:
        return [format_record(model, found, options, output) for found in results]
    lines = [line for line, found in enumerate(results) for _ in found]
    outputs = [flat(text, options.delimiter) for found in results for text, _ in found]
    links = iter(model.aligner().align([texts[line] for line in lines], outputs, options, lines))
    return [
        format_record(model, found, options, output, [pharaoh(next(links)) for _ in found])
        for found in results
    ]


def format_record(
    model: LoadedModel,
    hypotheses: Sequence[Hypothesis],
    options: HParams,
    output: OutputOptions,
    alignments: Sequence[str] = (),
) -> str:
    if hypotheses == [NO_OUTPUT]:
        return ""
    is_class = model.experiment.task.is_classification
    has_scores = options.write_beam_scores and options.return_beams
    has_scores |= is_class and (options.write_beam_scores or not output.bare_labels)
    if not (has_scores or alignments or options.return_token_scores) and len(hypotheses) == 1:
        return flat(hypotheses[0].text, options.delimiter)
    fields = []
    for rank, (text, score) in enumerate(hypotheses):
        fields.append(flat(text, options.delimiter).replace("\t", " "))
        if has_scores:
            fields.append(f"{score:.4f}" if is_class else f"{score:.2f}")
        if alignments:
            fields.append(alignments[rank])
        if options.return_token_scores:
            tokens = hypotheses[rank].tokens
            fields.append(" ".join(re.sub(r"\s", "\u2581", token) for token, _ in tokens))
            fields.append(" ".join(f"{log_prob:.4f}" for _, log_prob in tokens))
    return "\t".join(fields)


def original_name(base: str, model: LoadedModel, options: HParams) -> str:
    """The name that Tensor2Tensor gave to an output file."""
    run = model.experiment
    search = f"beam{options.beam_size}.alpha{options.alpha}"
    return f"{base}.{run.model_name}.{run.hparams_set}.{run.problem_name}.{search}"


def log_results(options: HParams, **columns: Sequence[str]) -> None:
    for row in zip(*columns.values(), strict=True) if options.log_results else []:
        for label, text in zip(columns, row, strict=True):
            logger.info("Inference results %s: %s", label, text)
