"""Looks at the training data before training starts."""

import logging

import numpy as np
import tensorflow as tf

from t2t.errors import UserError
from t2t.pipeline.clips import survey_clips
from t2t.pipeline.examples import Split, iterate, sequence_names
from t2t.tensors import Features

logger = logging.getLogger(__name__)

_SAMPLE = 50_000
_SAMPLE_OF_ARRAYS = 100  # They are slow to decode, and have no lengths to learn of.


def survey_lengths(split: Split, examples: tf.data.Dataset) -> dict[str, np.ndarray]:
    """Returns the lengths of a sample of the usable examples, and reports the unusable ones."""
    survey_clips(split, "train")
    names = sequence_names(examples)
    task = split.task
    pixels = {name for name, shape in task.shapes.items() if len(shape) > 1}
    vocabularies = {name: n for name, n in task.vocab_sizes.items() if name not in pixels}
    size = _SAMPLE_OF_ARRAYS if task.shapes and not names else _SAMPLE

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
            _report(split, seen, too_long, seen - too_long - int(usable.sum()))
            return dict(zip(names, sample["lengths"][usable, 1:].T, strict=True))
    if not seen:
        raise UserError(f"The training data in {split.data_dir} is empty.")
    raise UserError(
        f"None of the {seen:,} training examples has a length from min_length="
        f"{split.hparams.min_length} to max_length={split.max_length}. Change those with "
        "--hparams, or cut examples with max_input_seq_length and max_target_seq_length."
    )


def longest_length(examples: tf.data.Dataset) -> int:
    """Reads them all."""
    names = sequence_names(examples)
    lengths = examples.map(lambda one: {name: tf.shape(one[name])[0] for name in names})
    batches = iterate(lengths.batch(_SAMPLE))
    return max((int(some.max()) for batch in batches for some in batch.values()), default=1)


def _report(split: Split, seen: int, too_long: int, too_short: int) -> None:
    among = f"the first {seen:,}" if seen % _SAMPLE == 0 else f"{seen:,}"
    reasons = {
        f"longer than max_length={split.max_length}": too_long,
        f"shorter than min_length={split.hparams.min_length}": too_short,
    }
    for reason, count in reasons.items():
        if count:
            logger.warning("Skipping %s of %s training examples: %s.", f"{count:,}", among, reason)
