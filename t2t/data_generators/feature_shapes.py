"""Finds the shapes that a problem's `preprocess_example` gives to pictures."""

import itertools
from collections.abc import Sequence
from typing import Any

from t2t.data_generators import manifest, tensors
from t2t.errors import UserError
from t2t.hparams import HParams


def measure(problem: Any, hparams: HParams, names: Sequence[str]) -> dict[str, tuple[int, ...]]:
    """Traces the problem's hooks. Where they leave a size open, the first stored example tells."""
    import tensorflow as tf

    def read(record: Any) -> Any:
        example = problem.preprocess_example(problem.decode_example(record), "eval", hparams)
        return tensors.as_dataset(example).map(problem.maybe_reverse_and_copy)

    specs = tf.data.Dataset.from_tensors("").flat_map(read).element_spec
    if missing := [name for name in names if name not in specs]:
        raise UserError(f"The examples of {problem.name} lack the feature {missing[0]!r}.")
    if all(specs[name].shape.is_fully_defined() for name in names):
        return {name: tuple(specs[name].shape) for name in names}

    patterns = (problem.filepattern(hparams.data_dir, mode) for mode in ("eval", "train", "test"))
    paths = list(itertools.chain.from_iterable(map(manifest.find_shards, patterns)))
    for example in tensors.records(paths).flat_map(read).take(1) if paths else []:
        return {name: tuple(example[name].shape) for name in names}
    raise UserError(f"{hparams.data_dir} holds no example of {problem.name} to tell its size.")
