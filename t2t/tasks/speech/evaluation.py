"""Measures the word error rate of the transcripts that a model decodes."""

import itertools

from t2t.inference.task_kind import Evaluation, OutputEvaluator
from t2t.metrics.corpus import TEXT_METRICS
from t2t.tasks.speech.decoding import transcribe_examples
from t2t.tasks.speech.transcriber import Transcriber
from t2t.tasks.text.evaluation import TextEvaluator


def evaluator(evaluation: Evaluation) -> OutputEvaluator:
    decodes = not TEXT_METRICS.keys().isdisjoint(evaluation.metrics)
    return TranscriptEvaluator(evaluation) if decodes else OutputEvaluator(evaluation)


class TranscriptEvaluator(TextEvaluator):
    _decoder: Transcriber

    def measure(self, max_examples: int | None) -> dict[str, float]:
        examples = itertools.islice(self._split.unpacked_examples(), max_examples)
        found, references = transcribe_examples(self._decoder, examples, self._options)
        outputs = [hypotheses[0].text for hypotheses in found]
        return {
            name: TEXT_METRICS[name](outputs, references, self.tokenizers.get(name))
            for name in self.names
        }
