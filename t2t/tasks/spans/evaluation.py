"""Measures the answers that a model finds in whole passages."""

import functools
import itertools
from collections.abc import Sequence

from t2t.checkpoints.experiment import Experiment
from t2t.inference.decode_hparams import decode_hparams
from t2t.metrics import answers
from t2t.models.bert.loaded_model import AnswerFinder
from t2t.models.bert.model import Bert
from t2t.pipeline.examples import Split


class AnswerEvaluator:
    def __init__(self, run: Experiment, model: Bert, split: Split, decode_overrides: str) -> None:
        self.names: Sequence[str] = (answers.EXACT_MATCH, answers.F1)
        self.headline: str | None = answers.F1
        self._finder = AnswerFinder(run, model, step=0)
        self._options = decode_hparams(decode_overrides)
        self._split_name = split.name

    @functools.cached_property
    def tokenizers(self) -> dict[str, str]:
        wanted = (references for _, references in self._finder.stored_cases(self._split_name))
        return dict.fromkeys(self.names, answers.choose_tokenizer(wanted))

    def measure(self, most_examples: int | None) -> dict[str, float]:
        cases = list(itertools.islice(self._finder.stored_cases(self._split_name), most_examples))
        found = self._finder.decode_texts([text for text, _ in cases], None, self._options)
        texts, wanted = [one[0].text for one in found], [one for _, one in cases]
        return answers.answer_scores(texts, wanted, self.tokenizers[answers.F1])

    def record_samples(self, step: int, count: int) -> None:
        """t2t-decoder shows the answers."""
