"""Questions about passages: SQuAD's JSON, or flat records as the `datasets` library writes them."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from t2t.errors import UserError
from t2t.io.json_records import read_documents, valid_text

_ODD_SPACE = re.compile(r"[^\S ]")
_SHAPE = '{"data": [{"paragraphs": [{"context": ..., "qas": [...]}]}]}'


class Answer(NamedTuple):
    text: str
    start: int | None  # Among the context's characters. None if the text is not there.


class Question(NamedTuple):
    id: str
    text: str
    context: str
    answers: list[Answer] | None  # Empty if there are none, and None if the file does not say.


def read_questions(path: str, encoding: str | None = None) -> Iterator[Question]:
    number = 0
    for document in read_documents(path, encoding):
        for context, entry in _entries(path, document):
            number += 1
            try:
                yield _question(entry, context, number)
            except _Malformed as error:
                raise UserError(f"{path}: question {number:,} {error}: {entry!r:.200}") from None


class _Malformed(Exception):
    """Says what is wrong with a question."""


def _entries(path: str, document: Any) -> Iterator[tuple[Any, Any]]:
    """Yields each question's context and its object, from any level of SQuAD's nesting down."""
    pending = [document]
    while pending:
        match pending.pop():
            case list(parts) | {"data": list(parts)} | {"paragraphs": list(parts)}:
                pending += reversed(parts)
            case {"context": context, "qas": list(entries)}:
                yield from ((context, entry) for entry in entries)
            case {"context": context, "question": _} as entry:
                yield context, entry
            case other:
                raise UserError(f"{path} is not in SQuAD's format, {_SHAPE}. It has {other!r:.80}")


def _question(entry: Any, context: Any, number: int) -> Question:
    if not isinstance(entry, dict) or not isinstance(entry.get("question"), str):
        raise _Malformed('has no text under "question"')
    if not isinstance(context, str):
        raise _Malformed('has no text under "context"')
    context, text = valid_text(context), " ".join(valid_text(entry["question"]).split())
    answers: list[Answer] | None = None
    if str(entry.get("is_impossible")).lower() in ("true", "1"):
        answers = []
    elif entry.get("answers") is not None:
        answers = [_located(context, *one) for one in _answers(entry["answers"]) if one[0].strip()]
    return Question(valid_text(str(entry.get("id", number))), text, context, answers)


def _answers(given: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(given, dict) and isinstance(texts := given.get("text"), list):
        starts = given["answer_start"] if isinstance(given.get("answer_start"), list) else []
        starts = starts + [None] * len(texts)
        given = [{"text": text, "answer_start": starts[n]} for n, text in enumerate(texts)]
    for answer in given if isinstance(given, list) else [given]:
        text = answer.get("text") if isinstance(answer, dict) else None
        if not isinstance(text, str):
            raise _Malformed('has an answer without "text"')
        yield valid_text(text), answer.get("answer_start")


def _located(context: str, text: str, stated_start: Any) -> Answer:
    """Takes the nearest occurrence, since tools count line ends and emoji in different ways."""
    text = text.strip()
    number = re.fullmatch(r"\s*(\d{1,12})(\.0*)?\s*", str(stated_start))
    near = int(number[1]) if number else 0
    wanted, plain = _ODD_SPACE.sub(" ", text), _ODD_SPACE.sub(" ", context)
    around = plain.rfind(wanted, 0, near + len(wanted)), plain.find(wanted, near)
    starts = [start for start in around if start >= 0]
    return Answer(text, min(starts, key=lambda start: abs(start - near), default=None))
