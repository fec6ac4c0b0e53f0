"""A scorer as `t2t.load` returns it. Its output is a log-probability, written as text."""

from collections.abc import Sequence

from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.inference import batching, records
from t2t.inference.engine import asks_to_sample
from t2t.inference.hypotheses import NO_OUTPUT, Hypothesis
from t2t.inference.loaded_model import LoadedModel
from t2t.inference.output_format import OutputOptions
from t2t.tasks.text import decoding

DECIMALS = 4


class Scorer(LoadedModel):
    searches = False

    def decode_texts(
        self, texts: Sequence[str], prefixes: Sequence[str] | None, options: HParams
    ) -> list[list[Hypothesis]]:
        """Each text is an input, a tab and a target. A language model's is the target alone."""
        if prefixes is not None or asks_to_sample(options):
            raise UserError("This model scores given texts. It neither samples nor takes prefixes.")
        pairs = [self._pair(text, line) for line, text in enumerate(texts)]
        scores = self.score_texts([one[0] for one in pairs], [one[1] for one in pairs], options)
        return [
            _result(total) if text.strip() else [NO_OUTPUT]
            for text, (total, _) in zip(texts, scores, strict=True)
        ]

    def _pair(self, text: str, line: int) -> list[str]:
        if not (self.experiment.task.has_inputs and text.strip()):
            return ["", text.strip()]
        source, *rest = map(str.strip, text.split("\t"))
        if not rest or any(rest[1:]):  # A spreadsheet may add empty columns.
            raise UserError(f"Line {line + 1} must be an input, one tab and the target to score.")
        return [source, rest[0]]


def score_ids(
    model: LoadedModel, sources: Sequence[list[int]], targets: Sequence[list[int]], options: HParams
) -> list[float]:
    """Returns each target's log-probability. `sources` are inputs with their EOS, or prompts."""
    requests = list(map(model.encoding.request, sources))
    return batching.run_with_targets(model.engine.score, requests, targets, options)


def score_split(
    model: LoadedModel, split_name: str | None, options: HParams, output: OutputOptions
) -> None:
    """Scores the stored targets, and writes the columns that decoding a split does."""
    split_name = split_name or "eval"
    examples = list(decoding.stored_examples(model, split_name, options))
    ids = {
        side: [list(map(int, one.get(side, ()))) for one in examples]
        for side in ("inputs", "targets")
    }
    results = list(map(_result, score_ids(model, ids["inputs"], ids["targets"], options)))

    def texts(side: str) -> list[str]:
        found = (model.text(one, options, side) if one else "" for one in ids[side])
        return [records.flat(text, options.delimiter) for text in found]

    scores = [best.text for [best] in results]
    columns = {"inputs": texts("inputs"), "decodes": scores, "targets": texts("targets")}
    decoding.write_split(model, split_name, columns, results, options, output)


def _result(log_probability: float) -> list[Hypothesis]:
    return [Hypothesis(f"{log_probability:.{DECIMALS}f}", log_probability)]
