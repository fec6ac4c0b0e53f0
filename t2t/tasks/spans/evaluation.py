"""Scores the answers that a model finds, and writes them for SQuAD's official script."""

import functools
import itertools
import json

from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.inference import records
from t2t.inference.decode_hparams import decode_hparams
from t2t.inference.output_format import OutputOptions
from t2t.inference.task_kind import Evaluation, OutputEvaluator
from t2t.io import compression, squad
from t2t.metrics import answers
from t2t.tasks.spans.answer_finder import AnswerFinder
from t2t.tasks.text import decoding


class AnswerEvaluator(OutputEvaluator):
    names = (answers.EXACT_MATCH, answers.F1)
    headline = answers.F1

    def __init__(self, evaluation: Evaluation) -> None:
        super().__init__(evaluation)
        self._finder = AnswerFinder(evaluation.run, [evaluation.model], step=0)
        self._options = decode_hparams(evaluation.decode_overrides)
        self._cases = functools.partial(self._finder.stored_texts, evaluation.split.name)

    @functools.cached_property
    def tokenizers(self) -> dict[str, str]:
        references = (references for _, references in self._cases())
        return dict.fromkeys(self.names, answers.choose_tokenizer(references))

    def measure(self, max_examples: int | None) -> dict[str, float]:
        cases = list(itertools.islice(self._cases(), max_examples))
        found = self._finder.decode_texts([text for text, _ in cases], None, self._options)
        texts, references = [one[0].text for one in found], [one for _, one in cases]
        return answers.answer_scores(texts, references, self.tokenizers[answers.F1])


def decode_file(
    model: AnswerFinder, options: HParams, output: OutputOptions, prefix_file: str | None = None
) -> str | None:
    """Of a file in SQuAD's format, writes each answer under its question's id. Others are lines."""
    source = records.shard_of(options.decode_from_file, options)
    if prefix_file or compression.plain_extension(source) not in (".json", ".jsonl"):
        return decoding.decode_file(model, options, output, prefix_file)
    records.check_outputs(options)
    questions = list(squad.read_questions(source))
    if len({one.id for one in questions}) < len(questions):
        raise UserError(f"{source} has questions with the same id, so their answers would clash.")
    results = model.decode_texts([f"{q.text}\t{q.context}" for q in questions], None, options)
    by_id = {one.id: found[0].text for one, found in zip(questions, results, strict=True)}
    target = records.output_path(options)
    records.write_records(target, [json.dumps(by_id, ensure_ascii=False, indent=1)])
    return target
