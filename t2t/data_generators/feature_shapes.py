"""Finds the shapes that a problem's `preprocess_example` gives to images and frames.

Nothing is computed, since TensorFlow could afterwards neither join a cluster nor split its CPU.
"""

import itertools
from collections.abc import Sequence
from typing import Any

from t2t.data_generators.engine import manifest
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.io import example, tfrecord


def measure(problem: Any, hparams: HParams, names: Sequence[str]) -> dict[str, tuple[int, ...]]:
    """Traces the problem's hooks. Where they leave a size open, the first stored image tells."""
    specs = _specs(problem, hparams, names)
    return {name: tuple(specs[name].shape) for name in names}


def measure_frame(problem: Any, hparams: HParams) -> dict[str, Any]:
    """Returns a `tf.TensorSpec` for each feature of a video's record."""
    return _specs(problem, hparams, ["frame"])


def _specs(problem: Any, hparams: HParams, names: Sequence[str]) -> dict[str, Any]:
    specs = _traced(problem, hparams, None)
    if missing := [name for name in names if name not in specs]:
        raise UserError(f"The examples of {problem.name} lack the feature {missing[0]!r}.")
    if not all(specs[name].shape.is_fully_defined() for name in names):
        specs = _traced(problem, hparams, _first_size(problem, hparams.get("data_dir") or ""))
    for name in names:
        if not specs[name].shape.is_fully_defined():
            raise UserError(
                f"The size of {problem.name}'s {name} is not known. Give it in preprocess_example, "
                "with set_shape. Or is --data_dir wrong?"
            )
    return specs


def _traced(problem: Any, hparams: HParams, size: Sequence[int] | None) -> dict[str, Any]:
    import tensorflow as tf

    with tf.Graph().as_default():
        decoded = problem.decode_example(tf.compat.v1.placeholder(tf.string, []))
        for name in decoded.keys() & {"inputs", "frame"} if size else ():
            decoded[name].set_shape([*(size or ()), None])
        try:
            result = problem.preprocess_example(dict(decoded), "eval", hparams)
        except tf.errors.OperatorNotAllowedInGraphError:  # An `if` on a tensor, as tf.data allows.
            result = tf.function(
                lambda one: problem.preprocess_example(dict(one), "eval", hparams)
            )(decoded)
    features = result.element_spec if isinstance(result, tf.data.Dataset) else result
    return problem.maybe_reverse_and_copy(
        {name: tf.TensorSpec(one.shape, one.dtype) for name, one in features.items()}
    )


def _first_size(problem: Any, data_dir: str) -> Sequence[int] | None:
    from t2t.io import images

    patterns = (problem.filepattern(data_dir, mode) for mode in ("eval", "train", "test"))
    paths = itertools.chain.from_iterable(map(manifest.find_shards, patterns))
    record = next(itertools.chain.from_iterable(map(tfrecord.read_records, paths)), b"")
    encoded = example.parse(record).get("image/encoded")
    return images.shape_of(encoded[0])[:2] if encoded else None
