import collections

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from t2t import settings
from t2t.data_generators.generator_utils import generate_files
from t2t.data_generators.problem import Problem
from t2t.data_generators.task import Task
from t2t.errors import UserError
from t2t.pipeline import packing
from t2t.pipeline.batches import Shapes, TrainingBatches
from t2t.pipeline.evaluation import EvaluationBatches, FewShapes
from t2t.pipeline.examples import Split

RNG = np.random.default_rng(0)
# Short sentences, a tail of long ones, and targets half as long as their inputs.
LENGTHS = [*RNG.integers(4, 30, 590), *RNG.integers(100, 200, 9), 400]
EXAMPLES = [
    {"inputs": [number + 2] * int(length), "targets": [number + 2] * int(length // 2)}
    for number, length in enumerate(LENGTHS)
]


class Stored(Problem):
    name = "stored"


@pytest.fixture
def split(tmp_path):
    generate_files(iter(EXAMPLES), Stored().training_filepaths(str(tmp_path), 3, shuffled=True))

    def make(overrides="", vocab_size=1000):
        hparams = settings.build_hparams("transformer_base", f"batch_shuffle_size=0{overrides}")
        hparams.batch_size = 4 if hparams.use_fixed_batch_size else 512
        sides = ["inputs", "targets"]
        task = Task(dict.fromkeys(sides, "symbol"), dict.fromkeys(sides, vocab_size))
        return Split(Stored(), task, hparams, str(tmp_path), "train")

    return make


def first(split, count, seed=1, may_pack=False, few_shapes=True):
    wish = Shapes.FEW if few_shapes else Shapes.MANY
    return TrainingBatches(split, seed, may_pack=may_pack, shapes=wish).stream().take(count)


def shapes(batches):
    return {(batch["inputs"].shape, batch["targets"].shape) for batch in batches}


def test_packed_rows_hold_whole_examples_and_little_padding(split):
    batches = first(split(), 200, may_pack=True)
    seen = collections.Counter()
    for batch in batches:
        for row, segments in enumerate(batch["inputs_segmentation"]):
            for segment in range(1, segments.max() + 1):
                number = batch["inputs"][row][segments == segment][0] - 2
                seen[number] += 1
                for side, ids in EXAMPLES[number].items():
                    here = batch[f"{side}_segmentation"][row] == segment
                    assert batch[side][row][here].tolist() == ids
                    assert batch[f"{side}_position"][row][here].tolist() == list(range(len(ids)))
    assert set(seen) == set(range(599))  # All but the one past max_length.
    # A row of a rare width may wait some epochs for a batch to fill.
    assert max(seen.values()) - np.quantile(list(seen.values()), 0.02) <= 2
    assert len(shapes(batches)) <= 3
    assert all(batch["inputs"].size <= 512 for batch in batches)
    assert np.mean([(batch["inputs"] != 0).mean() for batch in batches]) > 0.85


def test_padded_batches_have_few_shapes_that_suit_each_side(split):
    few, many = (first(split(), 150, few_shapes=wish) for wish in (True, False))
    assert len(shapes(few)) <= 7 < len(shapes(many))
    assert all(batch["inputs"].size <= 512 for batch in few + many)
    assert all(batch["targets"].size < 0.6 * batch["inputs"].size for batch in few)


@pytest.mark.parametrize("may_pack", [False, True])
def test_the_seed_decides_the_order(split, may_pack):
    a, b, c = (first(split(), 5, seed, may_pack)[-1]["inputs"] for seed in (1, 1, 2))
    assert np.array_equal(a, b)
    assert not np.array_equal(a, c)


@pytest.mark.parametrize("packs", [False, True])
def test_a_fixed_batch_size_counts_rows(split, packs):
    batches = first(split(f",use_fixed_batch_size=True,pack_dataset={packs}"), 20, may_pack=True)
    assert {len(batch["inputs"]) for batch in batches} == {4}
    assert ("inputs_segmentation" in batches[0]) == packs


@pytest.mark.parametrize(("drops", "count"), [(False, 600), (True, 599)])
def test_evaluation_reads_each_example_once(split, drops, count):
    batches = EvaluationBatches(split(f",eval_drop_long_sequences={drops}"))
    assert sorted(row[0] - 2 for batch in batches for row in batch["inputs"]) == list(range(count))


def test_skipped_examples_are_counted(split, caplog):
    first(split(",max_length=50,min_length=5"), 1)
    assert "Skipping 10 of 600 training examples: longer than max_length=50" in caplog.text
    assert f"Skipping {LENGTHS.count(4)} of 600 training examples: shorter" in caplog.text


def test_ids_beyond_the_vocabulary_and_damaged_shards_are_refused(split, tmp_path):
    with pytest.raises(UserError, match="hold the id 601, but the vocabulary has 500"):
        first(split(vocab_size=500), 1)
    shard = next(tmp_path.glob("stored-train-00001*"))
    shard.write_bytes(shard.read_bytes()[:-7])
    with pytest.raises(UserError, match="Cannot read the data"):
        first(split(), 1)


@given(st.lists(st.tuples(st.integers(0, 20), st.integers(0, 12)), min_size=1, max_size=40))
def test_each_example_goes_into_the_first_row_with_room(pairs):
    lengths, widths = np.array(pairs), np.array([[6, 4], [20, 12]])
    buckets = (lengths > widths[0]).any(axis=1).astype(int)
    rows = []
    for example in np.lexsort(((lengths / widths[0]).sum(axis=1), buckets))[::-1]:
        for row in rows:
            if (lengths[[*row, example]].sum(axis=0) <= widths[buckets[row[0]]]).all():
                row.append(example)
                break
        else:
            rows.append([example])
    order, counts, row_widths = packing.first_fit(lengths, widths)
    assert [row.tolist() for row in np.split(order, np.cumsum(counts)[:-1])] == rows
    assert row_widths.tolist() == [widths[buckets[row[0]]].tolist() for row in rows]


@pytest.mark.parametrize("may_pack", [False, True])
def test_widths_are_even_and_large_batches_hold_a_multiple_of_8_ids(split, may_pack):
    large = split()
    large.hparams.batch_size = 16384
    for both in shapes(first(large, 40, may_pack=may_pack)):
        assert all(width % 2 == 0 and rows * width % 8 == 0 for rows, width in both)
        assert 0.95 * 16384 < np.prod(both[0]) <= 16384


@pytest.mark.parametrize("may_widen", [False, True])
def test_evaluation_batches_are_padded_to_few_shapes(split, may_widen):
    batches = EvaluationBatches(split())
    pairs = list(FewShapes(batches.sequence_names, 256).pad(batches, may_widen=may_widen))
    assert len(shapes(batches)) > 15
    assert len(shapes(padded for _, padded in pairs)) <= 5 or not may_widen
    for batch, padded in pairs:
        assert padded["is_example"].sum() == len(batch["inputs"])
        for name, ids in batch.items():
            assert np.array_equal(padded[name][: len(ids), : ids.shape[1]], ids)
            assert padded[name].sum() == ids.sum()
            assert may_widen or padded[name].shape[1] == ids.shape[1]
