"""Training batches from corpora with weights."""

import collections
import itertools
import os

import numpy as np
import pytest
import tensorflow as tf

from t2t import settings
from t2t.data_generators.engine.manifest import WeightedCorpus
from t2t.data_generators.generator_utils import generate_files
from t2t.data_generators.problem import Problem
from t2t.data_generators.task import Task
from t2t.io import tfrecord
from t2t.pipeline import mixture
from t2t.pipeline.batches import Shapes, TrainingBatches
from t2t.pipeline.examples import Split

# The ids, the weight and the number of shards of each corpus.
LARGE, TINY, UNUSED = range(10, 310), range(400, 403), range(500, 520)
CORPORA = [(LARGE, 1, 4), (TINY, 3, 1), (UNUSED, 0, 1)]


class Weighted(Problem):
    name = "stored"

    def weighted_corpora(self, data_dir):
        return [
            WeightedCorpus(weight, {p: tfrecord.count_records(p) for p in paths(data_dir, index)})
            for index, (_, weight, _) in enumerate(CORPORA)
        ]


class Noisy(Weighted):
    def preprocess_example(self, example, mode, hparams):
        noise = tf.random.uniform(tf.shape(example["targets"]), 1, 100, tf.int64)
        return example | {"targets": noise}


def paths(folder, index):
    count = CORPORA[index][2]
    names = (f"stored-train.{index}-{n:05d}-of-{count:05d}" for n in range(count))
    return [os.path.join(folder, name) for name in names]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = str(tmp_path_factory.mktemp("data"))
    for index, (ids, _, _) in enumerate(CORPORA):
        examples = ({"inputs": [n] * (2 + n % 7), "targets": [1, 1]} for n in ids)
        generate_files(examples, paths(folder, index))
    return folder


@pytest.fixture(autouse=True)
def short_windows(monkeypatch):
    monkeypatch.setattr(mixture, "_WINDOW_RECORDS", 50)
    monkeypatch.setattr(mixture, "_WINDOWS_PER_CHUNK", 2)


def split_of(folder, problem=Weighted):
    hparams = settings.build_hparams("transformer_base", "batch_size=128,max_length=32")
    sides = ["inputs", "targets"]
    task = Task(dict.fromkeys(sides, "symbol"), dict.fromkeys(sides, 1000))
    return Split(problem(), task, hparams, folder, "train")


def mixed(folder, shard=(0, 1)):
    split = split_of(folder)
    source = split.examples("train")
    return mixture.Mixture([(source, one) for one in split.weighted_corpora], 3, shard)


def ids(corpora, chunks):
    blocks = itertools.chain.from_iterable(map(corpora.read, chunks))
    return [int(row[0]) for block in blocks for row in block["inputs"]]


def test_each_corpus_has_its_share_and_is_read_in_whole_shuffled_passes(folder):
    drawn = ids(mixed(folder), range(24))
    large = [n for n in drawn if n in LARGE]
    assert len(large) == 600 and sum(n in TINY for n in drawn) == 1800 == len(drawn) - 600
    assert sorted(large[:300]) == sorted(large[300:]) == list(LARGE)
    assert large[:300] != large[300:]
    assert [drawn.count(n) for n in TINY] == [600] * 3
    assert 3 < sum(n in LARGE for n in drawn[:40]) < 20


@pytest.mark.parametrize("shard", [(0, 1), (1, 4)])
def test_a_chunk_is_the_same_whether_it_is_reached_or_sought(folder, shard):
    running = mixed(folder, shard)
    for chunk in range(15):
        assert ids(running, [chunk]) == ids(mixed(folder, shard), [chunk])


def test_workers_share_out_a_pass_even_if_a_corpus_is_smaller_than_they(folder):
    drawn = [ids(mixed(folder, (worker, 4)), range(3)) for worker in range(4)]
    counts = collections.Counter(itertools.chain(*drawn))
    assert [counts[n] for n in LARGE] == [1] * len(LARGE)
    assert [sum(n in TINY for n in own) for own in drawn] == [225] * 4


@pytest.mark.parametrize(("problem", "may_pack"), [(Weighted, True), (Noisy, False)])
def test_training_resumes_exactly(folder, problem, may_pack):
    def stream(position=None):
        split = split_of(folder, problem)
        batches = TrainingBatches(split, 3, may_pack=may_pack, shapes=Shapes.FEW, group=2)
        return batches.stream(position)

    first = stream()
    earlier = np.concatenate([batch["inputs"].ravel() for batch in first.take(20)])
    position, second = first.position, stream(first.position)
    np.testing.assert_equal(second.take(20), first.take(20))
    first.close()
    second.close()
    assert first.position.chunk > position.chunk > 0
    assert np.isin(earlier, TINY).sum() > np.isin(earlier, LARGE).sum() > 0
    assert not np.isin(earlier, UNUSED).any()
