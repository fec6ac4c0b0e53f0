"""Superseded by `Problem.read_windows`."""

from typing import Any

from t2t.data_generators.tensors import Shuffle

__all__ = ["Shuffle", "read_windows"]


def read_windows(problem: Any, paths: Any, mode: str, hparams: Any, shuffle: Any) -> Any:
    return problem._read_windows(paths, mode, hparams, shuffle)
