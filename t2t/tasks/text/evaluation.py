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
        self.names = [name for name in evaluation.metrics if name in TEXT_METRICS]
        self.headline = self.names[0]
        self._decoder, self._split = evaluation.make_decoder(), evaluation.split
        self._options = decode_hparams(evaluation.decode_overrides, return_beams=False)
        given = evaluation.decode_overrides + str(list(settings.gin_decode_hparams()))
        if "beam_size" not in given:
            self._options.beam_size = 1

    @functools.cached_property
    def tokenizers(self) -> dict[str, str]:
        """They do not depend on how many examples an evaluation decodes."""
        examples = itertools.islice(self._split.unpacked_examples(), _REFERENCES_FOR_TOKENIZER)
        scripts = Scripts.of(self._decoder.text(one["targets"], self._options) for one in examples)
        chosen = {name: TEXT_METRICS[name].choose_tokenizer(scripts) for name in self.names}
        return {name: tokenizer for name, tokenizer in chosen.items() if tokenizer}

    def measure(self, max_examples: int | None) -> dict[str, float]:
        examples = list(itertools.islice(self._split.unpacked_examples(), max_examples))
        sources = [example["inputs"].tolist() for example in examples]
        found = self._decoder.decode_ids(sources, self._options, quiet=True)
        outputs = [hypotheses[0].text for hypotheses in found]
        references = [self._decoder.text(example["targets"], self._options) for example in examples]
        return {
            name: TEXT_METRICS[name](outputs, references, self.tokenizers.get(name))
            for name in self.names
        }
