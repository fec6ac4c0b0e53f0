"""Measures the text that a model decodes."""

import functools
import itertools

from t2t import settings
from t2t.inference.decode_hparams import decode_hparams
from t2t.inference.task_kind import Evaluation, OutputEvaluator
from t2t.metrics.corpus import TEXT_METRICS
from t2t.metrics.tokenizers import Scripts

_REFERENCES_FOR_TOKENIZER = 10_000


def evaluator(evaluation: Evaluation) -> OutputEvaluator:
    decodes = any(name in TEXT_METRICS for name in evaluation.metrics)
    return TextEvaluator(evaluation) if decodes else OutputEvaluator(evaluation)


class TextEvaluator(OutputEvaluator):
    """Decodes greedily, unless the decode hparams or gin say otherwise."""

    def __init__(self, evaluation: Evaluation) -> None:
        super().__init__(evaluation)
        self._decoder, self._split = evaluation.make_decoder(), evaluation.split
        self._sets = self._split.problem.set_numbers(self._split.data_dir, self._split.name)
        # The metric and the set of each score. Set 0 is the whole split.
        self._scores = {
            f"{metric}_set{number}" if number else metric: (metric, number)
            for number in sorted({0, *self._sets})
            for metric in evaluation.metrics
            if metric in TEXT_METRICS
        }
        self.names = list(self._scores)
        self.headline = self.names[0]
        defaults = evaluation.run.task.decode_hparams
        self._options = decode_hparams(evaluation.decode_overrides, defaults, return_beams=False)
        given = evaluation.decode_overrides + str(list(settings.gin_decode_hparams()))
        if "beam_size" not in given:
            self._options.beam_size = 1

    @functools.cached_property
    def tokenizers(self) -> dict[str, str]:
        """They do not depend on how many examples an evaluation decodes."""
        examples = itertools.islice(self._split.unpacked_examples(), _REFERENCES_FOR_TOKENIZER)
        texts = [self._decoder.text(one["targets"], self._options) for one in examples]
        scripts = {n: Scripts.of(self._of_set(n, texts)) for n in {0, *self._sets}}
        chosen = {
            name: TEXT_METRICS[metric].choose_tokenizer(scripts[number])
            for name, (metric, number) in self._scores.items()
        }
        return {name: tokenizer for name, tokenizer in chosen.items() if tokenizer}

    def measure(self, max_examples: int | None) -> dict[str, float]:
        if max_examples and self._sets:  # Each set needs an example.
            max_examples = max(max_examples, 1 + max(map(self._sets.index, set(self._sets))))
        examples = list(itertools.islice(self._split.unpacked_examples(), max_examples))
        sources = [example["inputs"].tolist() for example in examples]
        found = self._decoder.decode_ids(sources, self._options, quiet=True)
        outputs = [hypotheses[0].text for hypotheses in found]
        references = [self._decoder.text(example["targets"], self._options) for example in examples]
        return {
            name: TEXT_METRICS[metric](
                self._of_set(n, outputs), self._of_set(n, references), self.tokenizers.get(name)
            )
            for name, (metric, n) in self._scores.items()
        }

    def _of_set(self, number: int, texts: list[str]) -> list[str]:
        numbered = zip(texts, self._sets, strict=False)
        return [text for text, own in numbered if own == number] if number else texts
