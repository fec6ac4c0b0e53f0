"""Superseded by `Problem.read_windows`."""

from typing import Any

from t2t.data_generators.windows import Shuffle

__all__ = ["Shuffle", "read_windows"]


def read_windows(problem: Any, *arguments: Any) -> Any:
    return problem.read_windows(*arguments)
