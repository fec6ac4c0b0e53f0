"""Sums and products of two numbers, written with the least significant digit first."""

import numpy as np

from t2t import registry
from t2t.data_generators.datasets.algorithmic import AlgorithmicProblem, Cases, random_length
from t2t.errors import UserError
from t2t.hparams import HParams


class _ArithmeticProblem(AlgorithmicProblem):
    """`num_symbols` is the base. The symbol after the last digit parts the two operands."""

    num_symbols = 2

    def _calculate(self, left: int, right: int) -> int:
        raise NotImplementedError

    def generator(self, base: int, max_length: int, nbr_cases: int) -> Cases:
        if max_length < 3:
            raise UserError(f"Two numbers and a separator do not fit in {max_length} symbols.")
        for _ in range(nbr_cases):
            left_length = random_length(max_length // 2)
            right_length = random_length(max_length - 1 - left_length)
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
