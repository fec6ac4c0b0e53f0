import collections

import numpy as np
import pytest
import tensorflow as tf

from t2t import settings
from t2t.data_generators.generator_utils import generate_files
from t2t.data_generators.problem import Problem
from t2t.data_generators.task import Task
from t2t.pipeline import chunks
from t2t.pipeline.batches import Shapes, TrainingBatches, evaluation_batches
from t2t.pipeline.examples import Split, iterate

COUNT = 200
EXAMPLES = [{"inputs": [n + 2] * (3 + n % 17), "targets": [1] * (2 + n % 5)} for n in range(COUNT)]


class Noisy(Problem):
    name = "noisy"

    def preprocess_example(self, example, mode, hparams):
        noise = tf.random.uniform(tf.shape(example["targets"]), 1, 100, tf.int64)
        return example | {"targets": noise}


@pytest.fixture(scope="module")
def split(tmp_path_factory):
    folder = str(tmp_path_factory.mktemp("data"))
    generate_files(iter(EXAMPLES), Noisy().training_filepaths(folder, 20, shuffled=True))
    hparams = settings.build_hparams("transformer_base", "batch_size=128,max_length=32")
    sides = ["inputs", "targets"]
    task = Task(dict.fromkeys(sides, "symbol"), dict.fromkeys(sides, 1000))
    return Split(Noisy(), task, hparams, folder, "train")


@pytest.fixture(autouse=True)
def short_chunks(monkeypatch):
    monkeypatch.setattr(chunks, "_CHUNK_BYTES", 2000)


def stream(split, position=None, may_pack=False, shapes=Shapes.FEW, **options):
    return TrainingBatches(split, 3, may_pack=may_pack, shapes=shapes, **options).stream(position)


def numbers(batches):
    return [row[0] - 2 for batch in batches for row in batch["inputs"] if row[0]]


def of_chunks(source, count):
    batches = []
    while (batch := source.take(1)[0]) and source.position.chunk < count:
        batches.append(batch)
    return batches


@pytest.mark.parametrize("may_pack", [False, True])
def test_a_position_gives_the_same_batches_with_the_same_random_preprocessing(split, may_pack):
    first = stream(split, may_pack=may_pack)
    first.take(11)
    second = stream(split, first.position, may_pack)
    position, batches = first.position, first.take(12)
    assert first.position.chunk > position.chunk > 0
    np.testing.assert_equal(second.take(12), batches)


def test_the_chunks_of_an_epoch_hold_each_example_once_in_few_shapes(split):
    batches = of_chunks(stream(split), 6)
    assert collections.Counter(numbers(batches)) == dict.fromkeys(range(COUNT), 2)
    assert numbers(batches)[:COUNT] != numbers(batches)[COUNT:]
    assert len({batch["inputs"].shape for batch in batches}) <= 4
    assert all(np.array_equal(one["is_example"], one["inputs"][:, 0] > 0) for one in batches)


@pytest.mark.parametrize(("chunk_bytes", "per_epoch"), [(2000, 2), (9000, 1)])
def test_workers_share_an_epoch_by_files_or_by_records(split, monkeypatch, chunk_bytes, per_epoch):
    monkeypatch.setattr(chunks, "_CHUNK_BYTES", chunk_bytes)
    first, second = (
        collections.Counter(numbers(of_chunks(stream(split, shard=(n, 2)), per_epoch)))
        for n in range(2)
    )
    passes = chunks.Chunks(split.paths, 3, (0, 2))[0].passes
    assert first.total() == second.total()
    assert first + second == dict.fromkeys(range(COUNT), passes)


@pytest.mark.parametrize("may_pack", [False, True])
def test_batches_for_a_tpu_have_one_shape_known_beforehand(split, may_pack):
    batches = TrainingBatches(split, 3, may_pack=may_pack, shapes=Shapes.ONE)
    assert all(spec.shape.is_fully_defined() for spec in batches.spec.values())
    found = of_chunks(batches.stream(), 3)
    assert {batch["inputs"].shape for batch in found} == {(4, 32)}
    assert sum((batch["inputs"] > 0).sum() for batch in found) == sum(
        len(example["inputs"]) for example in EXAMPLES
    )


def test_evaluation_in_one_shape_counts_each_example_once(split):
    dataset = evaluation_batches(split, fixed_shapes=True)
    assert all(spec.shape.is_fully_defined() for spec in dataset.element_spec.values())
    batches = list(iterate(dataset))
    assert sorted(numbers(batches)) == list(range(COUNT))
    assert sum(batch["is_example"].sum() for batch in batches) == COUNT
