"""Tasks with a known rule over random symbols: copying, sorting, ciphers and arithmetic."""

import tempfile
from collections.abc import Iterator, Sequence

import numpy as np

from t2t import registry
from t2t.data_generators import generator_utils
from t2t.data_generators.modality_type import ModalityType
from t2t.data_generators.problem import Problem, SpaceID
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.metrics.names import Metrics
from t2t.text.text_encoder import EOS_ID, NUM_RESERVED_TOKENS

Cases = Iterator[dict[str, list[int]]]


class AlgorithmicProblem(Problem):
    """Override `num_symbols` and `generator`. Datagen seeds NumPy's global generator.

    Dev sequences are by default ten times as long as those for training, to test whether a model
    has learned the rule.
    """

    train_length = 40
    dev_length = 400
    train_size = 100_000
    dev_size = 10_000
    num_shards = 10

    @property
    def num_symbols(self) -> int:
        raise self._missing_hook("num_symbols")

    def generator(self, nbr_symbols: int, max_length: int, nbr_cases: int) -> Cases:
        """Yields inputs and targets as symbols that count from 0, without an EOS."""
        raise self._missing_hook("generator")

    def generate_data(self, data_dir: str, tmp_dir: str | None, task_id: int | None = -1) -> None:
        train_paths = self.training_filepaths(data_dir, self.num_shards, shuffled=True)
        dev_paths = self.dev_filepaths(data_dir, 1, shuffled=True)
        train = self._examples(self.train_length, self.train_size)
        generator_utils.generate_files(train, train_paths)
        generator_utils.generate_files(self._examples(self.dev_length, self.dev_size), dev_paths)

    def hparams(self, defaults: HParams, model_hparams: HParams) -> None:
        sides = ("inputs", "targets")
        defaults.modality = dict.fromkeys(sides, ModalityType.SYMBOL)
        defaults.vocab_size = dict.fromkeys(sides, NUM_RESERVED_TOKENS + self.num_symbols)
        defaults.input_space_id, defaults.target_space_id = SpaceID.DIGIT_0, SpaceID.DIGIT_1

    def _examples(self, max_length: int, count: int) -> Cases:
        for case in self.generator(self.num_symbols, max_length, count):
            yield {
                feature: [*(NUM_RESERVED_TOKENS + int(symbol) for symbol in symbols), EOS_ID]
                for feature, symbols in case.items()
            }


def _random_length(max_length: int) -> int:
    return 1 + np.random.randint(max_length)


def _uniform_sequences(num_symbols: int, max_length: int, count: int) -> Iterator[list[int]]:
    for _ in range(count):
        yield np.random.randint(num_symbols, size=_random_length(max_length)).tolist()


@registry.register_problem
class AlgorithmicIdentityBinary40(AlgorithmicProblem):
    """Copies bits."""

    num_symbols = 2

    def generator(self, nbr_symbols: int, max_length: int, nbr_cases: int) -> Cases:
        for symbols in _uniform_sequences(nbr_symbols, max_length, nbr_cases):
            yield {"inputs": symbols, "targets": symbols.copy()}


@registry.register_problem
class AlgorithmicIdentityDecimal40(AlgorithmicIdentityBinary40):
    """Copies digits."""

    num_symbols = 10


@registry.register_problem
class AlgorithmicIdentityVocab95Train20Eval30(AlgorithmicIdentityBinary40):
    """Copies sequences of 95 different symbols."""

    num_symbols = 95
    train_length, dev_length = 20, 30
    train_size = 1_000_000


@registry.register_problem
class TinyAlgo(AlgorithmicIdentityBinary40):
    """Copies bits, with 100 examples in each split: for trying a set-up."""

    train_size = dev_size = 100
    num_shards = 1
    data_dir: str

    @classmethod
    def setup_for_test(cls) -> None:
        """Generates the data in a new temporary folder, which becomes `data_dir`."""
        cls.data_dir = tempfile.mkdtemp(prefix="tiny_algo")
        cls().generate_data(cls.data_dir, None)


@registry.register_problem
class AlgorithmicShiftDecimal40(AlgorithmicProblem):
    """Adds 10 to each digit."""

    num_symbols = 20
    dev_length = 80

    def generator(self, nbr_symbols: int, max_length: int, nbr_cases: int) -> Cases:
        for digits in _uniform_sequences(nbr_symbols - 10, max_length, nbr_cases):
            yield {"inputs": digits, "targets": [digit + 10 for digit in digits]}


@registry.register_problem
class AlgorithmicReverseBinary40(AlgorithmicProblem):
    """Reverses bits."""

    num_symbols = 2

    def generator(self, nbr_symbols: int, max_length: int, nbr_cases: int) -> Cases:
        for symbols in _uniform_sequences(nbr_symbols, max_length, nbr_cases):
            yield {"inputs": symbols, "targets": symbols[::-1]}


@registry.register_problem
class AlgorithmicReverseBinary40Test(AlgorithmicReverseBinary40):
    """Reverses up to ten bits, with little data."""

    train_length = dev_length = 10
    train_size, dev_size = 1000, 100
    num_shards = 1


@registry.register_problem
class AlgorithmicReverseDecimal40(AlgorithmicReverseBinary40):
    """Reverses digits."""

    num_symbols = 10


@registry.register_problem
class AlgorithmicReverseNlplike8k(AlgorithmicProblem):
    """Reverses sequences with the lengths of sentences, whose symbols follow Zipf's law."""

    num_symbols = 8000
    train_length = dev_length = 70
    zipf_exponent = 1.3

    def generator(self, nbr_symbols: int, max_length: int, nbr_cases: int) -> Cases:
        # Symbol r has rank r. The last rank is left out, as its id would exceed the vocabulary.
        cumulative = np.cumsum(np.arange(1, nbr_symbols) ** -self.zipf_exponent)
        cumulative /= cumulative[-1]
        for _ in range(nbr_cases):
            length = 1 + int(abs(np.random.normal(max_length / 2, max_length / 10)))
            symbols = (1 + np.searchsorted(cumulative, np.random.random(length))).tolist()
            yield {"inputs": symbols, "targets": symbols[::-1]}


@registry.register_problem
class AlgorithmicReverseNlplike32k(AlgorithmicReverseNlplike8k):
    """The same with 32,000 symbols and a longer tail."""

    num_symbols = 32000
    zipf_exponent = 1.05


@registry.register_problem
class AlgorithmicSortProblem(AlgorithmicProblem):
    """Sorts numbers, which with `unique` all differ."""

    train_length = 10
    unique = False

    @property
    def dev_length(self) -> int:  # type: ignore[override]
        return 2 * self.train_length

    @property
    def num_symbols(self) -> int:
        return max(self.dev_length, self.train_length)

    def generator(self, nbr_symbols: int, max_length: int, nbr_cases: int) -> Cases:
        for _ in range(nbr_cases):
            length = _random_length(max_length)
            if self.unique:
                numbers = np.random.permutation(nbr_symbols)[:length].tolist()
            else:
                numbers = np.random.randint(nbr_symbols, size=length).tolist()
            yield {"inputs": numbers, "targets": sorted(numbers)}

    def eval_metrics(self) -> list[str]:
        return [*super().eval_metrics(), Metrics.EDIT_DISTANCE]


class _CipherProblem(AlgorithmicProblem):
    """Subtracts the repeated `key` from symbols that are drawn from `distribution`.

    All texts have the full length.
    """

    num_symbols = 5

    @property
    def key(self) -> Sequence[int]:
        raise self._missing_hook("key")

    @property
    def distribution(self) -> Sequence[float]:
        return [0.4, 0.3, 0.2, 0.08, 0.02]

    @property
    def dev_length(self) -> int:  # type: ignore[override]
        return self.train_length

    def generator(self, nbr_symbols: int, max_length: int, nbr_cases: int) -> Cases:
        shifts, chances = np.resize(self.key, max_length), self.distribution
        for done in range(0, nbr_cases, 1000):
            shape = (min(1000, nbr_cases - done), max_length)
            for plain in np.random.choice(nbr_symbols, shape, p=chances):
                secret = (plain - shifts) % nbr_symbols
                yield {"inputs": plain.tolist(), "targets": secret.tolist()}


class _Ramp200(_CipherProblem):
    """200 symbols, each as frequent as its number is high."""

    num_symbols = 200

    @property
    def distribution(self) -> Sequence[float]:
        weights = np.arange(self.num_symbols)
        return (weights / weights.sum()).tolist()


@registry.register_problem
class AlgorithmicCipherShift5(_CipherProblem):
    """Caesar's cipher over 5 symbols."""

    train_length = 100
    shift = 1

    @property
    def key(self) -> Sequence[int]:
        return [self.shift]


@registry.register_problem
class AlgorithmicCipherShift200(_Ramp200, AlgorithmicCipherShift5):
    """Caesar's cipher over 200 symbols."""


@registry.register_problem
class AlgorithmicCipherVigenere5(_CipherProblem):
    """Vigenère's cipher over 5 symbols."""

    train_length = 200
    key: Sequence[int] = (1, 3)


@registry.register_problem
class AlgorithmicCipherVigenere200(_Ramp200, AlgorithmicCipherVigenere5):
    """Vigenère's cipher over 200 symbols."""


class _ArithmeticProblem(AlgorithmicProblem):
    """Numbers have the base `num_symbols`, and their least significant digit comes first.

    The symbol after the highest digit separates the two operands.
    """

    num_symbols = 2

    def _calculate(self, left: int, right: int) -> int:
        raise NotImplementedError

    def generator(self, base: int, max_length: int, nbr_cases: int) -> Cases:
        if max_length < 3:
            raise UserError(f"Two numbers and a separator do not fit in {max_length} symbols.")
        for _ in range(nbr_cases):
            left_length = _random_length(max_length // 2)
            right_length = _random_length(max_length - 1 - left_length)
            left, right = _random_digits(left_length, base), _random_digits(right_length, base)
            result = self._calculate(_value(left, base), _value(right, base))
            yield {"inputs": [*left, base, *right], "targets": _digits(result, base)}

    def hparams(self, defaults: HParams, model_hparams: HParams) -> None:
        super().hparams(defaults, model_hparams)
        # Tensor2Tensor left no room for the separator, whose look-up then failed on a CPU. Both
        # sides grow, so that they can still share one embedding.
        defaults.vocab_size = {side: size + 1 for side, size in defaults.vocab_size.items()}


@registry.register_problem
class AlgorithmicAdditionBinary40(_ArithmeticProblem):
    """Adds in base 2."""

    def _calculate(self, left: int, right: int) -> int:
        return left + right


@registry.register_problem
class AlgorithmicAdditionDecimal40(AlgorithmicAdditionBinary40):
    """Adds in base 10."""

    num_symbols = 10


@registry.register_problem
class AlgorithmicMultiplicationBinary40(_ArithmeticProblem):
    """Multiplies in base 2."""

    def _calculate(self, left: int, right: int) -> int:
        return left * right


@registry.register_problem
class AlgorithmicMultiplicationDecimal40(AlgorithmicMultiplicationBinary40):
    """Multiplies in base 10."""

    num_symbols = 10


def _random_digits(length: int, base: int) -> list[int]:
    """Only the number 0 has 0 for its most significant digit."""
    lower = np.random.randint(base, size=length - 1).tolist()
    return [*lower, np.random.randint(1 if lower else 0, base)]


def _value(digits: list[int], base: int) -> int:
    value = 0
    for digit in reversed(digits):
        value = value * base + digit
    return value


def _digits(value: int, base: int) -> list[int]:
    digits: list[int] = []
    while value or not digits:
        value, digit = divmod(value, base)
        digits.append(digit)
    return digits
