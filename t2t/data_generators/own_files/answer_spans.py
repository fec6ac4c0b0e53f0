"""`answer_spans`: the user's own questions, each answered by a span of a passage, or by none."""

import functools
import os
import unicodedata
from collections.abc import Iterator
from typing import Any

from t2t import registry
from t2t.data_generators import array_ops, tensors
from t2t.data_generators.engine import session
from t2t.data_generators.modality_type import ModalityType
from t2t.data_generators.own_files import passage_windows
from t2t.data_generators.own_files.own_text import OwnTextProblem, Rereadable
from t2t.data_generators.own_files.own_vocabularies import WORDPIECE
from t2t.data_generators.text2text import Samples
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.io import example, files, squad, tfrecord
from t2t.tensors import Features
from t2t.text.text_encoder import EOS_ID
from t2t.text.wordpiece_encoder import WordPieceEncoder

_NO_SPAN = [-1, -1]


@registry.register_problem
class AnswerSpans(OwnTextProblem):
    """A record holds a whole passage, which training and decoding read in windows."""

    default_model = "bert"
    default_hparams_set = "bert_tiny_finetune"

    _usage = "--source=SQUAD_JSON"
    _unit = "passages"
    _default_vocab_type = WORDPIECE
    _has_pairs = True
    _text_sides = ("context", "question")  # The first decides what is held out together.

    def source_files(self, tmp_dir: str) -> list[str]:
        if not self.source:
            raise UserError(f"{self.name} needs --source, a JSON file in SQuAD's format.")
        return self._readable_files([self.source, self.dev_source])

    def generate_data(self, data_dir: str, tmp_dir: str, task_id: int | None = -1) -> None:
        self._unanswerable = self._longest_answer = 0
        super().generate_data(data_dir, tmp_dir, task_id)
        statistics = {
            "has_unanswerable": bool(self._unanswerable),
            "longest_answer": self._longest_answer,
        }
        files.write_json(self._statistics_path(data_dir), statistics)

    def generate_encoded_samples(self, data_dir: str, tmp_dir: str, dataset_split: str) -> Samples:
        encoder = self._side_encoders["context"]
        if not isinstance(encoder, WordPieceEncoder):
            raise UserError(f"{self.name} needs a WordPiece vocabulary. See docs/models/bert.md.")
        for sample in self.generate_samples(data_dir, tmp_dir, dataset_split):
            text = f"{sample['question']}\t{sample['context']}"
            ids, offsets = encoder.encode_with_offsets(text)
            first, last = _span(offsets, sample["answers"], len(sample["question"]) + 1)
            if dataset_split == "train":
                self._unanswerable += not sample["answers"]
                self._longest_answer = max(self._longest_answer, last - first + 1)
            yield {
                "inputs": [*ids, EOS_ID],
                "span": [first, last],
                "text": [text],
                "answers": [answer.text for answer in sample["answers"]] or [""],
            }

    def cases(self, data_dir: str, split: str) -> Iterator[tuple[str, list[str]]]:
        """Yields each question with a tab and its passage, and its answers, as written."""
        for path in self.data_files(data_dir, split):
            for stored in map(example.parse, tfrecord.read_records(path)):
                yield stored["text"][0].decode(), [one.decode() for one in stored["answers"]]

    def feature_encoders(self, data_dir: str) -> dict[str, Any]:
        encoder = self._stored_encoders(data_dir)["context"]
        self._statistics = files.read_json(self._statistics_path(data_dir))
        return {"inputs": encoder, "targets": encoder}

    def hparams(self, defaults: HParams, model_hparams: HParams) -> None:
        statistics = self._statistics
        if model_hparams.get("max_answer_length") == 0:
            longest = statistics.get("longest_answer", 0)
            model_hparams.max_answer_length = max(longest, passage_windows.USUAL_ANSWER_LENGTH)
        kind = (
            ModalityType.SPAN_OR_NONE if statistics.get("has_unanswerable") else ModalityType.SPAN
        )
        defaults.modality = {"inputs": ModalityType.SYMBOL, "targets": kind}
        defaults.vocab_size = {"inputs": self._encoders["inputs"].vocab_size, "targets": None}

    def stored_ids(self) -> dict[str, tensors.StoredIds]:
        return tensors.id_lists("inputs") | {"span": tensors.StoredIds("span", 2)}

    def preprocess_example(self, example: Features, mode: str, hparams: HParams) -> Any:
        """Gives each window the answer's columns, or [CLS]'s if it lacks any of the answer."""
        ops = array_ops.of(example["inputs"])
        windows = passage_windows.windows(example["inputs"], hparams)
        columns = ops.as_int32(example["span"]) - windows.shifts[:, None]
        is_inside = (columns[:, :1] >= windows.first) & (columns[:, 1:] <= windows.last)
        targets = ops.reshape(ops.where(is_inside, columns, 0), [-1, 2])
        return ops.rows({"inputs": windows.ids, "targets": targets})

    def _statistics_path(self, data_dir: str) -> str:
        return os.path.join(data_dir, f"{self.dataset_filename()}.json")

    def _open(self) -> tuple[Samples, Samples | None]:
        assert self.source
        train = self._samples(self.source, needs_start=True)
        return train, self._samples(self.dev_source, needs_start=False) if self.dev_source else None

    def _samples(self, path: str, needs_start: bool) -> Samples:
        """A dev question stays even if its answer cannot be found, as the official score has it."""
        usable, empty, misplaced = [], 0, 0
        for question in squad.read_questions(path, self.encoding):
            if question.answers is None:
                raise UserError(f'{path}: the question {question.id} has no "answers".')
            is_misplaced = {answer.start for answer in question.answers} == {None}
            if not (question.text and question.context.strip()):
                empty += 1
            elif is_misplaced and needs_start:
                misplaced += 1
            else:
                usable.append(_composed(question))
        session.report_skipped(path, "without a question or a passage", empty)
        session.report_skipped(path, "with an answer that is not in the passage", misplaced)
        message = f"{path} holds no question whose answer is in its passage."
        return Rereadable(lambda: usable, message)


def _composed(question: squad.Question) -> dict[str, Any]:
    """Returns the sample in NFC, with each answer's start moved accordingly."""
    nfc, context = functools.partial(unicodedata.normalize, "NFC"), question.context
    answers = [
        squad.Answer(nfc(text), None if start is None else len(nfc(context[:start])))
        for text, start in question.answers or []
    ]
    return {"question": nfc(question.text), "context": nfc(context), "answers": answers}


def _span(offsets: list[tuple[int, int]], answers: list[squad.Answer], shift: int) -> list[int]:
    """Returns the first and the last piece that the first answer touches."""
    for text, start in answers:
        if start is not None:
            first, end = shift + start, shift + start + len(text)
            if touched := [n for n, (a, b) in enumerate(offsets) if b > first and a < end]:
                return [touched[0], touched[-1]]
    return _NO_SPAN
