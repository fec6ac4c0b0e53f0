"""Scores the lines of a file."""

import re

from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.inference import limits
from t2t.inference.loaded_model import LoadedModel
from t2t.inference.records import without_blank_end, write_records
from t2t.io.lines import read_lines


def score_file(model: LoadedModel, path: str, options: HParams) -> None:
    """Writes the mean loss a token of each line `input<tab>target`, as Tensor2Tensor does."""
    task = model.experiment.task
    sources, targets = [], []
    lines = list(read_lines(path))
    for number, line in enumerate(without_blank_end(lines) if task.has_inputs else lines, 1):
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

    def score(inputs: list[str], texts: list[str]) -> list[tuple[float, int]]:
        return model.score_texts(inputs, targets if task.is_classification else texts, options)

    scores, refusal = limits.without_refused(score, sources, targets)
    losses = [f"{-one[0] / one[1] * task.loss_multiplier:.6f}" if one else "nan" for one in scores]
    write_records(options.decode_to_file, losses, "\n")
    if refusal:
        raise UserError(f"{refusal}\nSuch a line has the score nan. The others are written.")
