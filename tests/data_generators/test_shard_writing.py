import os

import pytest

from t2t.data_generators import generator_utils
from t2t.data_generators.engine import shard_writing
from t2t.io import example


def numbers(path):
    return [example.parse(record)["x"][0] for record in generator_utils.read_records(path)]


def test_examples_are_dealt_out_in_turn(tmp_path):
    paths = generator_utils.train_data_filenames("p", str(tmp_path), 2)
    cases = [None, *({"x": [n]} for n in range(99))]
    generator_utils.generate_files(cases, paths, max_cases=7, cycle_every_n=2)
    assert [numbers(path) for path in paths] == [[0, 1, 4, 5], [2, 3, 6]]
    assert sorted(os.listdir(tmp_path)) == ["p-train-00000-of-00002", "p-train-00001-of-00002"]


def test_a_failing_generator_leaves_no_file(tmp_path):
    with pytest.raises(ZeroDivisionError):
        cases = ({"x": [1 // n]} for n in [2, 1, 0])
        generator_utils.generate_files(cases, [str(tmp_path / "p")])
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize("memory", [2**20, 2**13])
def test_shuffling_mixes_the_whole_shard_within_the_memory_given(tmp_path, monkeypatch, memory):
    monkeypatch.setattr(shard_writing, "MAX_BYTES_SHUFFLED_IN_MEMORY", memory)
    monkeypatch.setattr(shard_writing, "_BUFFER_BYTES", 1000)
    folder = tmp_path / "my-unshuffled-data"
    paths = generator_utils.dev_data_filenames("p-unshuffled", str(folder), 1)
    generator_utils.generate_files(({"x": [n]} for n in range(3000)), paths)
    held = []
    generator_utils.shuffle_dataset(paths, lambda part: held.append(sum(map(len, part))) or part)
    assert os.listdir(folder) == ["p-dev-00000-of-00001"]
    order = numbers(folder / "p-dev-00000-of-00001")
    assert sorted(order) == list(range(3000))
    assert max(held) <= memory
    assert 1300 < sum(order[:300]) / 300 < 1700
    assert 1400 < sum(a < b for a, b in zip(order, order[1:], strict=False)) < 1600  # noqa: RUF007


def test_pairs_go_into_the_first_pack_with_room():
    pairs = [([2, 1], [3, 1]), ([4, 4, 4, 4, 1], [5, 1]), ([6, 1], [7, 7, 1])]
    examples = [{"inputs": inputs, "targets": targets} for inputs, targets in pairs]
    first, second = generator_utils.pack_examples(examples, True, packed_length=6, spacing=1)
    assert first == {
        "inputs": [2, 1, 0, 6, 1],
        "inputs_segmentation": [1, 1, 0, 2, 2],
        "inputs_position": [0, 1, 0, 0, 1],
        "targets": [3, 1, 0, 7, 7, 1],
        "targets_segmentation": [1, 1, 0, 2, 2, 2],
        "targets_position": [0, 1, 0, 0, 1, 2],
    }
    assert second["inputs"] == [4, 4, 4, 4, 1]


def test_chopping_loses_nothing_and_leaves_no_empty_pack():
    examples = [{"targets": list(range(2, 2 + length))} for length in (8, 5)]
    packs = list(generator_utils.pack_examples(examples, False, 4, 0, chop_long_sequences=True))
    assert sorted(pack["targets"] for pack in packs) == [[2, 3, 4, 5]] * 2 + [[6], [6, 7, 8, 9]]
    assert all(pack["inputs"] == [0] for pack in packs)
