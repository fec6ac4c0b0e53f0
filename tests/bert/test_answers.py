"""SQuAD's format, its windows, the choice of a span, and its scores."""

import json
import unicodedata

import numpy as np
import pytest
import tensorflow as tf
from keras import ops

from t2t.bin import datagen
from t2t.data_generators.own_files.answer_spans import AnswerSpans
from t2t.errors import UserError
from t2t.io.squad import Answer, Question, read_questions
from t2t.metrics.answers import answer_scores
from t2t.tasks.spans.answer_finder import AnswerFinder, best_answer
from t2t.text.wordpiece_encoder import CLASS_ID, SEPARATOR_ID
from tests.bert.cases import experiment, write_json

CONTEXT = "😀😀😀 Rex and Rex ran."
FLAT = {"id": "a", "question": " Who\tran? ", "context": CONTEXT}
WANTED = Question("a", "Who ran?", CONTEXT, [Answer("Rex", 12)])
WINDOWS = {"max_length": 10, "doc_stride": 4, "max_question_length": 2, "max_answer_length": 3}
QUESTION, PASSAGE = [10, 11, 12], list(range(20, 35))
IDS = np.int32([*QUESTION, SEPARATOR_ID, *PASSAGE, 1])


def nested(**entry):
    qas = [{"id": "a", "question": FLAT["question"], **entry}]
    return {"data": [{"paragraphs": [{"context": CONTEXT, "qas": qas}]}]}


@pytest.mark.parametrize(
    "document",
    [
        nested(answers=[{"text": "Rex", "answer_start": 12}]),
        nested(answers=[{"text": "Rex ", "answer_start": "15"}]),  # As JavaScript counts.
        FLAT | {"answers": {"text": ["Rex"], "answer_start": [12]}},
        [FLAT | {"answers": [{"text": "Rex", "answer_start": 12.0}]}],
    ],
)
def test_each_layout_gives_the_same_question(tmp_path, document):
    (tmp_path / "x").write_bytes(json.dumps(document, indent=1).encode("utf-16"))
    assert list(read_questions(str(tmp_path / "x"))) == [WANTED]


def test_any_space_in_an_answer_matches_any_in_the_passage(tmp_path):
    path = write_json(tmp_path / "x", nested(answers=[{"text": "Rex\xa0ran"}]))
    assert [one.answers[0].start for one in read_questions(path)] == [12]


def test_decomposed_accents_give_the_same_data(tmp_path):
    def shards(form):
        answers = [{"text": unicodedata.normalize(form, "Zoë")}]
        contexts = [unicodedata.normalize(form, f"Où? Là, à {n}, Zoë ran.") for n in range(40)]
        entries = [FLAT | {"context": one, "answers": answers} for one in contexts]
        source, folder = write_json(tmp_path / f"{form}.json", entries), tmp_path / form
        flags = ["--problem=answer_spans", f"--source={source}", f"--data_dir={folder}"]
        assert datagen.COMMAND.main(flags) == 0
        return [path.read_bytes() for path in sorted(folder.glob("*-of-*"))]

    composed = shards("NFC")
    assert len(composed) == 2 and shards("NFD") == composed


def test_no_answer_differs_from_an_unknown_and_from_a_misplaced_one(tmp_path):
    entries = [{"is_impossible": True}, {"answers": []}, {}, {"answers": [{"text": "Tom"}]}]
    (tmp_path / "x").write_text("\n".join(json.dumps(FLAT | entry) for entry in entries))
    found = [one.answers for one in read_questions(str(tmp_path / "x"))]
    assert found == [[], [], None, [Answer("Tom", None)]]


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"rows": []}, "not in SQuAD's format"),
        (nested(answers=[{"answer_start": 1}]), 'question 1 has an answer without "text"'),
        (FLAT | {"context": None}, 'no text under "context"'),
    ],
)
def test_a_fault_is_named(tmp_path, document, message):
    with pytest.raises(UserError, match=message):
        list(read_questions(write_json(tmp_path / "x", document)))


@pytest.mark.parametrize(
    ("found", "wanted", "exact", "f1"),
    [
        ("The  Big, dog!", ["cat", "a big dog"], 100, 100),
        ("big big dog", ["big dog ran far", "cat"], 0, 100 * 4 / 7),
        ("", [], 100, 100),
        ("dog", [], 0, 0),
        ("", ["the", "dog"], 0, 0),
    ],
)
def test_scores_follow_the_official_definition(found, wanted, exact, f1):
    assert answer_scores([found], [wanted]) == pytest.approx({"exact_match": exact, "f1": f1})


def test_windows_cover_the_passage_and_point_at_a_whole_answer():
    hparams = experiment("span", **WINDOWS).hparams
    example = {"inputs": tf.constant(IDS), "span": tf.constant([12, 14])}  # The ids 28 to 30.
    found = list(AnswerSpans().preprocess_example(example, "train", hparams).as_numpy_iterator())
    assert [one["inputs"].tolist() for one in found] == [
        [10, 11, SEPARATOR_ID, *range(start, start + 6), 1] for start in (20, 24, 28, 29)
    ]
    assert [one["targets"].tolist() for one in found] == [[0, 0], [0, 0], [4, 6], [0, 0]]


@pytest.mark.jax
@pytest.mark.parametrize(
    ("kind", "starts", "ends", "wanted"),
    [
        ("span", {32: 5}, {34: 5}, [32, 33, 34]),
        ("span", {21: 5, 10: 9}, {20: 9, 22: 1, 25: 9, 11: 9}, [20]),  # Not backwards or too long.
        ("span", {21: 5, CLASS_ID: 9}, {22: 5, CLASS_ID: 9}, [21, 22]),
        ("span_or_none", {21: 5, CLASS_ID: 9}, {22: 5, CLASS_ID: 9}, []),
        ("span_or_none", {21: 5, CLASS_ID: 4}, {22: 5, CLASS_ID: 4}, [21, 22]),
    ],
)
def test_the_best_allowed_span_of_all_windows_wins(kind, starts, ends, wanted):
    run, table = experiment(kind, **WINDOWS), np.zeros((40, 2), "float32")
    for side, logits in enumerate([starts, ends]):
        table[list(logits), side] = list(logits.values())
    model = run.build_model()
    model.span_logits = lambda ids: ops.swapaxes(ops.take(table, ids, axis=0), 1, 2)
    (start, end), _ = best_answer(model, IDS, AnswerFinder(run, [model], 0)._in_windows)
    assert IDS[start:end].tolist() == wanted
