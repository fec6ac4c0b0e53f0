import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from t2t import settings
from t2t.data_generators import text_problems
from t2t.data_generators.datasets.wikisum import problems as wikisum
from t2t.data_generators.own_files.answer_spans import AnswerSpans
from t2t.data_generators.own_files.plain_text import PlainText
from t2t.data_generators.task import Task
from t2t.data_generators.translate import TranslateDistillProblem
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.io import example, tfrecord
from t2t.pipeline.examples import Split
from t2t.pipeline.numpy_source import NumpySource
from t2t.pipeline.tensorflow_source import TensorFlowSource
from t2t.text.wordpiece_encoder import SEPARATOR_ID, WordPieceEncoder

PAIRS = {"inputs": "symbol", "targets": "symbol"}
TEXT = {"targets": "symbol"}
LABELS = {"inputs": "symbol", "targets": "class_label"}
CUT = {"max_input_seq_length": 7, "max_target_seq_length": 9}
PREPEND = {"prepend_mode": "prepend_inputs_masked_attention"}
WINDOWS = {"max_length": 14, "max_question_length": 3, "doc_stride": 4, "max_answer_length": 2}
Text2Text, Text2Class = text_problems.Text2TextProblem, text_problems.Text2ClassProblem


def packed():
    problem = Text2Text(was_reversed=True)
    problem.packed_length = 64
    return problem


def word_pieces():
    problem = Text2Class()
    problem._hparams = HParams(vocabulary={"inputs": object.__new__(WordPieceEncoder)})
    return problem


def labels(**direction):
    problem = Text2Class(**direction)
    problem._hparams = HParams(vocabulary={})
    return problem


def records(is_labeled):
    rng = np.random.default_rng(0)
    for number in range(30):
        first, second, target = (rng.integers(5, 40_000, rng.integers(1, 20)) for _ in range(3))
        record = {
            "inputs": [*first, SEPARATOR_ID, *second, 1],
            "targets": [number % 3] if is_labeled else [*target, 1],
            "dist_targets": [*target[::-1], 1],
            "section_boundaries": [len(target) // 2, len(target)],
            "span": [len(first) + 1, len(first) + 1 + number % 2] if number % 5 else [-1, -1],
            "text": ["Not read."],
        }
        for side in ("inputs", "targets"):
            record[f"{side}_segmentation"] = [1] * len(record[side])
            record[f"{side}_position"] = list(range(len(record[side])))
        yield example.serialize(record)


def arguments(problem, modalities, changes, tmp_path, mode="train"):
    path = str(tmp_path / "shard")
    tfrecord.write_records(records(isinstance(problem, Text2Class)), path)
    hparams = HParams(**(settings.build_hparams("transformer_base", "").values() | changes))
    return problem, Task(modalities, {}), hparams, [path], mode


@pytest.mark.parametrize("mode", ["train", "infer"])
@pytest.mark.parametrize(
    ("problem", "modalities", "changes"),
    [
        (Text2Text(), PAIRS, {}),
        (Text2Text(was_reversed=True), PAIRS, CUT),
        (Text2Text(was_copy=True), PAIRS, {}),
        (Text2Text(was_reversed=True), PAIRS, PREPEND | CUT),
        (Text2Text(), PAIRS, {"split_to_length": 64}),
        (packed(), PAIRS, {}),
        (text_problems.Text2SelfProblem(), TEXT, {"split_to_length": 4}),
        (PlainText(), TEXT, {"max_length": 6}),
        (PlainText(), TEXT, {"split_to_length": 5}),
        (labels(), LABELS, CUT),
        (labels(was_reversed=True), {"inputs": "class_label", "targets": "symbol"}, {}),
        (labels(was_copy=True), PAIRS, {}),
        (word_pieces(), LABELS, {"max_positions": 16, "max_length": 12}),
        (TranslateDistillProblem(), PAIRS, {}),
        (wikisum.WikisumCommoncrawl(), PAIRS, PREPEND),
        (wikisum.WikisumCommoncrawlLeadSection(), PAIRS, {}),
        (AnswerSpans(), {"inputs": "symbol", "targets": "span"}, WINDOWS),
    ],
)
def test_numpy_reads_what_tensorflow_reads(problem, modalities, changes, mode, tmp_path):
    assert not problem.has_tensorflow_hooks
    given = arguments(problem, modalities, changes, tmp_path, mode)
    found, wanted = NumpySource(*given), TensorFlowSource(*given)
    assert repr(sorted(found.spec.items())) == repr(sorted(wanted.spec.items()))
    assert len(list(found)) >= 30
    np.testing.assert_equal(list(found), list(wanted))
    assert all(one.dtype == found.spec[name].dtype for name, one in next(iter(found)).items())


def test_a_users_hook_gets_tensors_and_may_leave_several_sizes_open(tmp_path):
    class Squares(Text2Text):
        def preprocess_example(self, example, mode, hparams):
            example = super().preprocess_example(example, mode, hparams)
            ids = example["targets"]
            assert not isinstance(ids, np.ndarray)
            if ids[0] % 2 == 0:  # Which tf.data turns into a condition in its graph.
                ids = -ids
            return example | {"square": ids[:, None] + ids}

    problem, task, hparams, paths, _ = arguments(Squares(), PAIRS, CUT, tmp_path)
    problem.data_files = lambda *_: paths
    source = Split(problem, task, hparams, str(tmp_path), "train").examples("train")
    batch = next(source.batches(30))
    assert source.spec["square"].shape == (None, None) and batch["square"].shape == (30, 9, 9)
    assert np.array_equal(abs(batch["square"].diagonal(axis1=1, axis2=2)), 2 * batch["targets"])


@pytest.mark.parametrize("source", [NumpySource, TensorFlowSource])
@pytest.mark.parametrize(
    "record",
    [
        b"\xff\xff",
        example.serialize({"inputs": [0.5], "targets": [1]}),
        example.serialize({"inputs": [5], "targets": [1, 2]}),
        example.serialize({"inputs": [5]}),
    ],
)
def test_records_that_do_not_fit_the_problem_are_refused(source, record, tmp_path):
    given = arguments(labels(), LABELS, {}, tmp_path)
    tfrecord.write_records([record], tmp_path / "shard")
    with pytest.raises(UserError, match="Cannot read the data"):
        list(source(*given))


@given(st.lists(st.lists(st.integers(-(2**31), 2**31 - 1), max_size=40), min_size=1, max_size=5))
def test_id_lists_are_parsed_as_they_were_stored(lists):
    stored = [example.serialize({"ids": ids} if ids else {}) for ids in lists]
    values, counts = example.parse_id_lists(stored, {"ids": None})["ids"]
    assert [ids.tolist() for ids in np.split(values, np.cumsum(counts)[:-1])] == lists


def test_a_text_problem_is_read_without_tensorflow(tmp_path):
    script = """
import sys
sys.modules["tensorflow"] = None
from t2t import settings
from t2t.data_generators import generation, text_problems
from t2t.data_generators.task import Task
from t2t.pipeline.batches import Shapes, TrainingBatches
from t2t.pipeline.evaluation import EvaluationBatches
from t2t.pipeline.examples import Split

class Own(text_problems.Text2TextProblem):
    name, vocab_type, is_generate_per_split = "own", "character", True
    dataset_splits = [{"split": "train", "shards": 1}, {"split": "eval", "shards": 1}]

    def generate_samples(self, data_dir, tmp_dir, dataset_split):
        return ({"inputs": "a" * n, "targets": "b" * n} for n in range(1, 20))

problem, folder = Own(), sys.argv[1]
generation.generate(problem, folder, folder)
hparams = settings.build_hparams("transformer_base", "max_input_seq_length=8")
split = Split(problem, Task.of(problem, hparams), hparams, folder, "train")
stream = TrainingBatches(split, 1, may_pack=True, shapes=Shapes.FEW).stream()
print(len(stream.take(2)), sum(len(batch["inputs"]) for batch in EvaluationBatches(split)))
"""
    command = [sys.executable, "-c", script, str(tmp_path)]
    assert subprocess.check_output(command, text=True).split()[-2:] == ["2", "19"]
