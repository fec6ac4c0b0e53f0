"""Enciphering by rotating the alphabet. All texts have the full length."""

from collections.abc import Sequence

import numpy as np

from t2t import registry
from t2t.data_generators.datasets.algorithmic import AlgorithmicProblem, Cases


class _CipherProblem(AlgorithmicProblem):
    """Subtracts the repeated `key` from symbols that are drawn from `distribution`."""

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
