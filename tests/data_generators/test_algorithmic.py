import itertools
import json
import operator
import shutil

import numpy as np
import pytest

from t2t import registry
from t2t.data_generators import generation
from t2t.data_generators.datasets import algorithmic
from t2t.io import example, tfrecord


def arithmetic(operation, base):
    def rule(inputs):
        cut = inputs.index(base)
        operands = ["".join(map(str, reversed(part))) for part in (inputs[:cut], inputs[cut + 1 :])]
        assert all(number == "0" or number[0] != "0" for number in operands)
        result = operation(*(int(number, base) for number in operands))
        return [int(digit) for digit in reversed(format(result, "b" if base == 2 else "d"))]

    return rule


def cipher(size, *key):
    return lambda inputs: [(x - k) % size for x, k in zip(inputs, itertools.cycle(key))]


def reverse(inputs):
    return inputs[::-1]


# The rule, the vocabulary's size, the longest training and dev lengths, and two means measured on
# 3,000 of Tensor2Tensor's training examples: of the inputs' length, and of log(1 + symbol).
PROBLEMS = {
    "algorithmic_addition_binary40": (arithmetic(operator.add, 2), 5, 40, 400, 26.0, 0.40),
    "algorithmic_addition_decimal40": (arithmetic(operator.add, 10), 13, 40, 400, 26.2, 1.56),
    "algorithmic_multiplication_binary40": (arithmetic(operator.mul, 2), 5, 40, 400, 26.0, 0.40),
    "algorithmic_multiplication_decimal40": (arithmetic(operator.mul, 10), 13, 40, 400, 26.3, 1.56),
    "algorithmic_cipher_shift5": (cipher(5, 1), 7, 100, 100, 100, 0.57),
    "algorithmic_cipher_shift200": (cipher(200, 1), 202, 100, 100, 100, 4.81),
    "algorithmic_cipher_vigenere5": (cipher(5, 1, 3), 7, 200, 200, 200, 0.57),
    "algorithmic_cipher_vigenere200": (cipher(200, 1, 3), 202, 200, 200, 200, 4.81),
    "algorithmic_identity_binary40": (list, 4, 40, 400, 20.5, 0.35),
    "algorithmic_identity_decimal40": (list, 12, 40, 400, 20.7, 1.51),
    "algorithmic_identity_vocab95_train20_eval30": (list, 97, 20, 30, 10.4, 3.60),
    "algorithmic_reverse_binary40": (reverse, 4, 40, 400, 21.0, 0.35),
    "algorithmic_reverse_binary40_test": (reverse, 4, 10, 10, 5.5, 0.35),
    "algorithmic_reverse_decimal40": (reverse, 12, 40, 400, 20.2, 1.51),
    "algorithmic_reverse_nlplike8k": (reverse, 8002, 70, 70, 35.4, 2.51),
    "algorithmic_reverse_nlplike32k": (reverse, 32002, 70, 70, 35.5, 4.55),
    "algorithmic_shift_decimal40": (lambda xs: [x + 10 for x in xs], 22, 40, 80, 20.7, 1.50),
    "algorithmic_sort_problem": (sorted, 22, 10, 20, 5.5, 2.12),
    "tiny_algo": (list, 4, 40, 400, 20.0, 0.35),
}


def stored_inputs(problem, folder, split, rule):
    """Checks each stored example against the rule, and returns the inputs as symbols."""
    inputs = []
    for path in problem.data_files(str(folder), split):
        for features in map(example.parse, tfrecord.read_records(path)):
            assert features.keys() == {"inputs", "targets"}
            for side, (*ids, eos) in features.items():
                assert eos == 1
                assert 2 <= min(ids) <= max(ids) < problem.get_hparams().vocab_size[side]
            inputs.append([id_ - 2 for id_ in features["inputs"][:-1]])
            assert [id_ - 2 for id_ in features["targets"][:-1]] == rule(inputs[-1])
    return inputs


@pytest.mark.parametrize("name", PROBLEMS)
def test_examples_are_right_and_distributed_like_the_originals(name, tmp_path):
    rule, vocab_size, train_length, dev_length, mean_length, mean_log = PROBLEMS[name]
    problem = registry.problem(name)
    problem.train_size, problem.dev_size = 1500, 40
    generation.generate(problem, str(tmp_path), str(tmp_path / "tmp"))
    train, dev = (stored_inputs(problem, tmp_path, split, rule) for split in ("train", "eval"))
    assert (len(train), len(dev)) == (1500, 40)
    assert problem.get_hparams().vocab_size == {"inputs": vocab_size, "targets": vocab_size}
    assert max(map(len, train)) <= train_length
    assert dev_length / 2 < max(map(len, dev)) <= dev_length
    assert np.mean([len(x) for x in train]) == pytest.approx(mean_length, rel=0.06)
    assert np.log1p(np.concatenate(train)).mean() == pytest.approx(mean_log, rel=0.04)


def test_no_required_problem_is_left_out(shared):
    required = json.loads((shared / "reference/required.json").read_text())["problems"]["text"]
    assert {name for name in required if "algo" in name} <= PROBLEMS.keys()


def test_the_seed_decides_the_data(tmp_path):
    shards = []
    for run, seed in enumerate([1, 1, 2]):
        folder = tmp_path / str(run)
        generation.generate(registry.problem("tiny_algo"), str(folder), str(tmp_path), seed=seed)
        shards.append((folder / "tiny_algo-train-00000-of-00001").read_bytes())
    assert shards[0] == shards[1] != shards[2]


def test_sorting_can_be_overridden_with_properties():
    class Unique(algorithmic.AlgorithmicSortProblem):
        train_length = property(lambda self: 3)
        unique = property(lambda self: True)

    problem = Unique()
    assert (problem.dev_length, problem.num_symbols) == (6, 6)
    assert all(len(set(c["inputs"])) == len(c["inputs"]) for c in problem.generator(6, 6, 50))
    assert problem.eval_metrics()[-1] == "edit_distance"


def test_tiny_algo_sets_itself_up():
    algorithmic.TinyAlgo.setup_for_test()
    folder = algorithmic.TinyAlgo.data_dir
    assert len(stored_inputs(algorithmic.TinyAlgo(), folder, "eval", list)) == 100
    shutil.rmtree(folder)
