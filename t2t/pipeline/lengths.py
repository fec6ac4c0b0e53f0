"""Measures the lengths of examples, and leaves out those that are too long or too short."""

import logging
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from t2t.errors import UserError
from t2t.pipeline import blocks
from t2t.pipeline.blocks import Block, Ragged
from t2t.pipeline.examples import Split

logger = logging.getLogger(__name__)

_SAMPLE_SIZE = 50_000
_ARRAY_SAMPLE_SIZE = 100  # Arrays are slow to decode, and all have one shape.
_SPEECH_SAMPLE_SIZE = 1000


def filter_by_length(
    examples: Iterable[Block], min_length: int, max_length: int | None
) -> Iterator[Block]:
    """Keeps the examples whose longest sequence is within the bounds."""
    for block in examples:
        lengths = blocks.longest(block)
        fits = (lengths >= min_length) & (lengths <= (max_length or lengths))
        if fits.all() or not any(isinstance(column, Ragged) for column in block.values()):
            yield block
        elif fits.any():
            yield blocks.select(block, fits)


def sample_lengths(
    split: Split, examples: Iterable[Block], names: Sequence[str]
) -> dict[str, np.ndarray]:
    """Returns the lengths of a sample of the usable examples, and reports the unusable ones."""
    task = split.task
    arrays = {name for name, shape in task.shapes.items() if len(shape) > 1}
    vocabularies = {name: n for name, n in task.vocab_sizes.items() if name not in arrays}
    size = _ARRAY_SAMPLE_SIZE if task.shapes and not names else _SAMPLE_SIZE
    size = _SPEECH_SAMPLE_SIZE if task.is_speech else size

    def measure(block: Block) -> Block:
        zeros = np.zeros(blocks.size(block), int)
        columns = [block[name] for name in vocabularies]
        values = [one.values if isinstance(one, Ragged) else one for one in columns]
        return {
            "lengths": np.stack([zeros, *(block[name].lengths for name in names)], axis=1),
            "highest": np.stack([zeros, *(zeros + one.max(initial=0) for one in values)], axis=1),
        }

    seen = too_long = 0
    for sample in blocks.resized(map(measure, examples), size):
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


def _warn_of_skipped(split: Split, seen: int, too_long: int, too_short: int) -> None:
    among = f"the first {seen:,}" if seen % _SAMPLE_SIZE == 0 else f"{seen:,}"
    reasons = {
        f"longer than max_length={split.max_length}": too_long,
        f"shorter than min_length={split.hparams.min_length}": too_short,
    }
    for reason, count in reasons.items():
        if count:
            logger.warning("Skipping %s of %s training examples: %s.", f"{count:,}", among, reason)
