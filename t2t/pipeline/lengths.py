"""Measures the lengths of examples, and leaves out those that are too long or too short."""

import logging

import numpy as np
import tensorflow as tf

from t2t.errors import UserError
from t2t.pipeline.examples import Split, iterate
from t2t.tensors import Features, Tensor

logger = logging.getLogger(__name__)

_SAMPLE_SIZE = 50_000
_ARRAY_SAMPLE_SIZE = 100  # Arrays are slow to decode, and all have one shape.


def sequence_names(dataset: tf.data.Dataset) -> list[str]:
    """Returns the features whose length varies."""
    specs = dataset.element_spec.items()
    return sorted(name for name, spec in specs if spec.shape.rank and spec.shape[0] is None)


def filter_by_length(
    dataset: tf.data.Dataset, min_length: int, max_length: int | None
) -> tf.data.Dataset:
    """Keeps the examples whose longest sequence is within the bounds."""
    names = sequence_names(dataset)
    if not names or not (min_length or max_length):
        return dataset

    def fits(example: Features) -> Tensor:
        length = tf.reduce_max([tf.shape(example[name])[0] for name in names])
        return (length >= min_length) & (length <= (max_length or length))

    return dataset.filter(fits)


def sample_lengths(split: Split, examples: tf.data.Dataset) -> dict[str, np.ndarray]:
    """Returns the lengths of a sample of the usable examples, and reports the unusable ones."""
    names = sequence_names(examples)
    task = split.task
    arrays = {name for name, shape in task.shapes.items() if len(shape) > 1}
    vocabularies = {name: n for name, n in task.vocab_sizes.items() if name not in arrays}
    size = _ARRAY_SAMPLE_SIZE if task.shapes and not names else _SAMPLE_SIZE

    def measure(example: Features) -> Features:
        lengths = [tf.shape(example[name])[0] for name in names]
        highest = [tf.reduce_max(example[name]) for name in vocabularies]
        return {"lengths": tf.stack([0, *lengths]), "highest": tf.stack([0, *highest])}

    seen = too_long = 0
    for sample in iterate(examples.map(measure).batch(size)):
        # XLA does not check look-ups, so a wrong vocabulary would otherwise go unnoticed.
        for name, highest in zip(vocabularies, sample["highest"].T[1:], strict=True):
            if highest.max() >= vocabularies[name]:
                raise UserError(
                    f"The {name} in {split.data_dir} hold the id {highest.max()}, but the "
                    f"vocabulary has {vocabularies[name]} ids. The data was made with another "
                    "vocabulary."
                )
        longest = sample["lengths"].max(axis=1)
        fits = longest <= split.max_length
        usable = fits & (longest >= split.hparams.min_length) if names else fits
        seen, too_long = seen + len(longest), too_long + int((~fits).sum())
        if usable.any():
            _warn_of_skipped(split, seen, too_long, seen - too_long - int(usable.sum()))
            return dict(zip(names, sample["lengths"][usable, 1:].T, strict=True))
    if not seen:
        raise UserError(f"The training data in {split.data_dir} is empty.")
    raise UserError(
        f"None of the {seen:,} training examples has a length from min_length="
        f"{split.hparams.min_length} to max_length={split.max_length}. Change those with "
        "--hparams, or cut examples with max_input_seq_length and max_target_seq_length."
    )


def max_sequence_length(examples: tf.data.Dataset) -> int:
    """Reads all the examples."""
    names = sequence_names(examples)
    lengths = examples.map(lambda one: {name: tf.shape(one[name])[0] for name in names})
    batches = iterate(lengths.batch(_SAMPLE_SIZE))
    return max((int(some.max()) for batch in batches for some in batch.values()), default=1)


def _warn_of_skipped(split: Split, seen: int, too_long: int, too_short: int) -> None:
    among = f"the first {seen:,}" if seen % _SAMPLE_SIZE == 0 else f"{seen:,}"
    reasons = {
        f"longer than max_length={split.max_length}": too_long,
        f"shorter than min_length={split.hparams.min_length}": too_short,
    }
    for reason, count in reasons.items():
        if count:
            logger.warning("Skipping %s of %s training examples: %s.", f"{count:,}", among, reason)
