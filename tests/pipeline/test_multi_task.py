"""How the tasks of a MultiProblem are generated, checked and mixed."""

import itertools

import numpy as np
import pytest

from t2t import registry, settings
from t2t.data_generators import generation, text_problems
from t2t.data_generators.lengths import Sample
from t2t.data_generators.multi_problem import MultiProblem
from t2t.data_generators.task import Task
from t2t.errors import UserError
from t2t.pipeline import mixture, multi_task
from t2t.pipeline.batches import Shapes, TrainingBatches
from t2t.pipeline.examples import Split

FIRST_ID = 258  # After the bytes.


class Letters(text_problems.Text2SelfProblem):
    name = "letters"
    vocab_type = text_problems.VocabType.CHARACTER
    is_generate_per_split = True
    dataset_splits = ({"split": "train", "shards": 2}, {"split": "eval", "shards": 1})

    def generate_samples(self, data_dir, tmp_dir, dataset_split):
        return ({"targets": "c" * size} for size in range(1, 7))


class Pairs(Letters):
    name = "pairs"
    has_inputs = True

    def generate_samples(self, *arguments):
        return ({"inputs": "ab", **one} for one in super().generate_samples(*arguments))


class Labels(Pairs, text_problems.Text2ClassProblem):
    name = "labels"
    num_classes = 2

    def generate_samples(self, *arguments):
        return ({"inputs": "ab", "label": label} for label in (0, 1))


class Tasks(MultiProblem):
    name = "tasks"

    def __init__(self, *tasks):
        super().__init__()
        self.task_list += tasks or [Letters(), Pairs(), Pairs(was_reversed=True), Labels()]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = str(tmp_path_factory.mktemp("data"))
    generation.generate(Tasks(), folder, folder, processes=1)
    return folder


def split_of(data, changes="", name="train", problem=None):
    hparams = settings.build_hparams("transformer_tiny", changes).replace(data_dir=data)
    problem = problem or Tasks()
    return Split(problem, Task.of(problem, hparams), hparams, data, name)


def drawn_tasks(data, changes, count, shard=(0, 1)):
    split = split_of(data, changes)
    mixed = mixture.of(split, split.examples("train"), 1, shard)
    rows = (
        row for chunk in itertools.count() for one in mixed.read(chunk) for row in one["targets"]
    )
    return np.array([row.max() - FIRST_ID for row in itertools.islice(rows, count)])


@pytest.fixture(autouse=True)
def small_windows(monkeypatch):
    monkeypatch.setattr(mixture, "_WINDOW_RECORDS", 200)


def test_each_kind_of_task_becomes_one_sequence(data):
    rows = {tuple(one["targets"]) for one in split_of(data, name="eval").examples("eval")}
    a, b, c, zero = (ord(letter) + 2 for letter in "abc0")
    assert len(rows) == 6 * 3 + 2
    assert {(258, c, 1), (a, b, 259, c, 1), (c, 260, a, b, 1), (a, b, 261, zero)} < rows
    split = split_of(data)
    assert Sample.read(split.problem, split.task, data).targets.max() == max(map(len, rows))
    assert [one.name for one in split.task.subtasks] == ["letters", "pairs", "pairs_rev", "labels"]


@pytest.mark.parametrize(
    ("changes", "shares"),
    [
        ("multiproblem_schedule_threshold=0.6", [0.4, 0.2, 0.2, 0.2]),
        ("multiproblem_per_task_threshold=1:0:3:4", [0.125, 0, 0.375, 0.5]),
    ],
)
def test_constant_shares(changes, shares, data):
    assert np.bincount(drawn_tasks(data, changes, 1000)) / 1000 == pytest.approx(shares, abs=0.01)


@pytest.mark.parametrize("workers", [1, 2])
def test_pretraining_turns_to_the_other_tasks_after_the_examples_of_all_workers(workers, data):
    changes = "multiproblem_mixing_schedule=pretrain,multiproblem_schedule_max_examples=3400"
    tasks, turn = drawn_tasks(data, changes, 3700, (0, workers)), 3400 // workers
    assert (tasks[: turn - 3] == 0).all() and set(tasks[turn + 3 :]) == {1, 2, 3}


def test_the_exponential_share_is_the_originals_formula():
    changes = "multiproblem_mixing_schedule=exponential,multiproblem_schedule_max_examples=5000"
    drawn = multi_task.schedule(settings.build_hparams("transformer_tiny", changes), 3)
    for seen in (0, 2500, 4900, 9000):
        share = 0.5 * 1e-4 ** (max(5000 - seen, 0) / 5000)
        found = drawn(seen + 1) - drawn(seen)
        assert found == pytest.approx([1 - share, share / 2, share / 2], rel=0.01)


def test_a_resumed_stream_goes_on_with_the_same_batches(data):
    changes = "multiproblem_mixing_schedule=exponential,multiproblem_schedule_max_examples=3000"

    def stream(position=None):
        split = split_of(data, f"{changes},batch_size=2048")
        return TrainingBatches(split, 1, may_pack=True, shapes=Shapes.FEW).stream(position)

    first = stream()
    while first.position.chunk < 2:
        first.take(1)
    second = stream(first.position)
    np.testing.assert_equal(second.take(3), first.take(3))
    first.close()
    second.close()


def test_a_reweighted_loss_gets_one_example_per_row(data):
    split = split_of(data, "multiproblem_reweight_label_loss=True")
    assert not TrainingBatches(split, 1, may_pack=True, shapes=Shapes.MANY).is_packed


def test_the_hparams_of_the_vocabulary_and_of_evaluation(data):
    split = split_of(data, "multiproblem_vocab_size=300,multiproblem_target_eval_only=True", "eval")
    assert (split.task.vocab_sizes, split_of(data).task.vocab_sizes) == (
        {"targets": 300},
        {"targets": FIRST_ID + 4 + 2},
    )
    assert {one["targets"].max() for one in split.examples("eval")} == {259, 260, 261}


def test_a_users_normalization_gets_tensors_as_dataset_gives_them(data):
    import tensorflow as tf

    class Backwards(Tasks):
        def normalize_example(self, task, example, encoder, hparams, is_infer):
            example = super().normalize_example(task, example, encoder, hparams, is_infer)
            return example | {"targets": tf.reverse(example["targets"], [0])}

    split = split_of(data, name="eval", problem=Backwards())
    rows = sorted(one["targets"].tolist() for one in split.examples("eval"))
    assert [1, ord("c") + 2, FIRST_ID] in rows
    assert rows == sorted(
        one["targets"].numpy().tolist() for one in Backwards().dataset("eval", data)
    )


def test_what_cannot_be_mixed_is_refused(data):
    class Words(Letters):
        def feature_encoders(self, data_dir):
            return {"targets": text_problems.TokenTextEncoder(None, vocab_list=["a"])}

    packed = registry.problem("languagemodel_lm1b_characters_packed")
    for tasks, message in [
        ([Letters()], "two problems or more"),
        ([Letters(), Pairs], "instances of registered problems"),
        ([Letters(), Words()], "need one vocabulary"),
        ([Letters(), packed], "is packed"),
    ]:
        with pytest.raises(UserError, match=message):
            split_of(data, problem=Tasks(*tasks))
    for changes, message in [
        ("split_to_length=4", "neither split_to_length"),
        ("multiproblem_per_task_threshold=1:2", "each of the 4 tasks"),
    ]:
        with pytest.raises(UserError, match=message):
            drawn_tasks(data, changes, 1)
