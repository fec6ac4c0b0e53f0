import collections
import dataclasses
import itertools
import threading

import numpy as np
import pytest
import tensorflow as tf

from t2t import settings
from t2t.data_generators.generator_utils import generate_files
from t2t.data_generators.problem import Problem
from t2t.data_generators.task import Task
from t2t.errors import UserError
from t2t.pipeline import chunks
from t2t.pipeline.batches import BatchStream, DataPosition, Shapes, TrainingBatches
from t2t.pipeline.evaluation import EvaluationBatches
from t2t.pipeline.examples import Split

COUNT = 200
EXAMPLES = [{"inputs": [n + 2] * (3 + n % 17), "targets": [1] * (2 + n % 5)} for n in range(COUNT)]


class Plain(Problem):
    name = "stored"


class Noisy(Plain):
    def preprocess_example(self, example, mode, hparams):
        noise = tf.random.uniform(tf.shape(example["targets"]), 1, 100, tf.int64)
        return super().preprocess_example(example | {"targets": noise}, mode, hparams)


@pytest.fixture(scope="module", params=[Plain, Noisy])
def split(request, tmp_path_factory):
    folder = str(tmp_path_factory.mktemp("data"))
    generate_files(iter(EXAMPLES), Noisy().training_filepaths(folder, 20, shuffled=True))
    hparams = settings.build_hparams("transformer_base", "batch_size=128,max_length=32")
    sides = ["inputs", "targets"]
    task = Task(dict.fromkeys(sides, "symbol"), dict.fromkeys(sides, 1000))
    return Split(request.param(), task, hparams, folder, "train")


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
    assert all(None not in spec.shape for spec in batches.spec.values())
    found = of_chunks(batches.stream(), 3)
    assert {batch["inputs"].shape for batch in found} == {(4, 32)}
    assert sum((batch["inputs"] > 0).sum() for batch in found) == sum(
        len(example["inputs"]) for example in EXAMPLES
    )


def test_evaluation_in_one_shape_counts_each_example_once(split):
    dataset = EvaluationBatches(split, fixed_shapes=True)
    assert all(None not in spec.shape for spec in dataset.spec.values())
    batches = list(dataset)
    assert sorted(numbers(batches)) == list(range(COUNT))
    assert sum(batch["is_example"].sum() for batch in batches) == COUNT


@pytest.mark.parametrize("shapes", Shapes)
@pytest.mark.parametrize("may_pack", [False, True])
def test_batches_match_their_spec(split, may_pack, shapes):
    batches = TrainingBatches(split, 3, may_pack=may_pack, shapes=shapes)
    for batch in of_chunks(batches.stream(), 1):
        assert batch.keys() == batches.spec.keys()
        for name, spec in batches.spec.items():
            assert batch[name].dtype == spec.dtype
            assert all(a in (None, b) for a, b in zip(spec.shape, batch[name].shape, strict=True))


@pytest.mark.parametrize("chunk_bytes", [2000, 12_000])
@pytest.mark.parametrize("may_pack", [False, True])
def test_groups_share_a_shape_and_resume_at_any_position(split, monkeypatch, may_pack, chunk_bytes):
    monkeypatch.setattr(chunks, "_CHUNK_BYTES", chunk_bytes)
    batches = TrainingBatches(split, 3, may_pack=may_pack, shapes=Shapes.FEW, group=4)
    source, positions, groups = batches.stream(), [], []
    while source.position.chunk < 3:
        groups.append(source.take(4))
        positions.append(source.position)
    assert all(len({(one["inputs"].shape, one["targets"].shape) for one in x}) == 1 for x in groups)
    assert all(position.batches % 4 == 0 for position in positions)
    rows = [[one["is_example"].sum() for one in group] for group in groups[:-1]]
    assert all(max(counts) - min(counts) <= 1 for counts in rows)
    assert sum(not group[-1]["is_example"].all() for group in groups[:-1]) <= 3  # One per chunk.
    passes = 1 if chunk_bytes == 2000 else 3 * chunks.Chunks(split.paths, 3, group=4)[0].passes
    ids = collections.Counter(np.concatenate([b["inputs"].ravel() for x in groups[:-1] for b in x]))
    assert [ids[n + 2] for n in range(COUNT)] == [passes * len(x["inputs"]) for x in EXAMPLES]
    for number in range(0, len(groups) - 1, len(groups) // 12 + 1):
        chunk, used = positions[number]
        resumed = batches.stream(DataPosition(chunk, used - number % 4))
        np.testing.assert_equal(resumed.take(4), groups[number + 1])


@pytest.mark.parametrize("rows", [8, 50])
def test_chunks_of_fixed_shapes_hold_whole_groups(split, rows):
    changes = {"max_input_seq_length": 3, "split_to_length": 6, "batch_size": rows}
    fixed = dataclasses.replace(split, hparams=split.hparams.replace(**changes))
    source = stream(fixed, group=3)
    for _ in range(5):
        assert [one["inputs"].shape for one in source.take(3)] == [(rows, 6)] * 3
        assert source.position.batches % 3 == 0
    assert source.position.chunk > 0


def test_the_order_does_not_depend_on_tensorflows_seed(split):
    found = []
    for seed in (1, 2):
        tf.random.set_seed(seed)
        found.append(stream(split).take(3))
    np.testing.assert_equal(*found)


def test_a_worker_without_examples_is_told():
    with pytest.raises(UserError, match="does not fill one batch"):
        BatchStream(lambda _: iter([]), DataPosition(), 2).take(1)


@pytest.mark.parametrize("is_closed", [False, True])
@pytest.mark.parametrize("used", [0, 10**12])
def test_the_thread_ends_with_its_stream(is_closed, used):
    before = set(threading.enumerate())
    source = BatchStream(lambda _: itertools.repeat({}), DataPosition(0, used), 2)
    (thread,) = set(threading.enumerate()) - before
    assert source.position == (0, used)
    if is_closed:
        source.close()
    else:
        del source
    assert not thread.is_alive()
