"""Turns the text of samples into ids."""

import dataclasses
import inspect
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from t2t.data_generators.engine import encoding_workers
from t2t.data_generators.text_files import Sample
from t2t.errors import UserError
from t2t.text.subword_encoder import SubwordTextEncoder
from t2t.text.text_encoder import EOS_ID, as_text

Sides = Mapping[str, tuple[Any, str]]

BATCH_SAMPLES = 2**14
_BATCH_CHARACTERS = 2**21


def text2text_generate_encoded(
    sample_generator: Iterable[dict[str, Any]],
    vocab: Any,
    targets_vocab: Any = None,
    has_inputs: bool = True,
    inputs_prefix: str = "",
    targets_prefix: str = "",
) -> Iterator[dict[str, Any]]:
    """Yields each sample with ids, and an EOS after them, in place of its inputs and targets."""
    sides = {"inputs": (vocab, inputs_prefix)} if has_inputs else {}
    sides["targets"] = (vocab if targets_vocab is None else targets_vocab, targets_prefix)
    return encode_samples(sample_generator, sides)


def encode_samples(samples: Iterable[dict[str, Any]], sides: Sides) -> Iterator[dict[str, Any]]:
    """Encodes each feature that `sides` has an encoder and a prefix for, and keeps the others."""
    if all(type(encoder) is SubwordTextEncoder for encoder, _ in sides.values()):
        return Encoding(samples, sides, _encode_in_batches(samples, sides))
    return Encoding(samples, sides, _encode_one_by_one(samples, sides))


@dataclasses.dataclass(frozen=True)
class Encoding:
    """Encoded samples together with their source, so that other machines can do the encoding."""

    samples: Iterable[dict[str, Any]]
    sides: Sides
    encoded: Any  # A generator.

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return self.encoded

    def __next__(self) -> dict[str, Any]:
        return next(self.encoded)

    def can_be_moved(self) -> bool:
        """Only built-in encoders qualify, since a user's may keep state or draw random numbers."""
        is_unread = inspect.getgeneratorstate(self.encoded) == inspect.GEN_CREATED
        modules = (type(encoder).__module__ for encoder, _ in self.sides.values())
        return is_unread and all(module.startswith("t2t.text.") for module in modules)


def _encode_one_by_one(samples: Iterable[dict[str, Any]], sides: Sides) -> Iterator[dict[str, Any]]:
    for number, sample in enumerate(samples, start=1):
        encoded = dict(sample)
        for side, (encoder, prefix) in sides.items():
            text = sample.get(side)
            if text is None:
                raise _no_text(sample, side, number)
            try:
                encoded[side] = [*encoder.encode(prefix + text if prefix else text), EOS_ID]
            except UserError as error:
                error.args = (f"{_origin(sample, side, number)}: {error}",)
                raise
        yield encoded


def _encode_in_batches(samples: Iterable[dict[str, Any]], sides: Sides) -> Iterator[dict[str, Any]]:
    encoders = [encoder for encoder, _ in sides.values()]
    for batch, ids_by_side in encoding_workers.encode_in_order(encoders, _batches(samples, sides)):
        batch.reverse()
        for id_lists in zip(*ids_by_side, strict=True):
            sample = batch.pop()  # Freed once written, which spares the garbage collector.
            for side, ids in zip(sides, id_lists, strict=True):
                ids.append(EOS_ID)
                sample[side] = ids
            yield sample


def _batches(
    samples: Iterable[dict[str, Any]], sides: Sides
) -> Iterator[tuple[list[dict[str, Any]], encoding_workers.Job]]:
    batch: list[dict[str, Any]] = []
    texts: dict[str, list[Any]] = {side: [] for side in sides}
    size = 0
    for number, sample in enumerate(samples, start=1):
        batch.append(dict(sample))  # A generator may yield one dict again and again.
        for side, (_, prefix) in sides.items():
            text = sample.get(side)
            if not isinstance(text, (str, bytes)):
                raise _no_text(sample, side, number)
            texts[side].append(prefix + as_text(text) if prefix else text)
            size += len(text)
        if size >= _BATCH_CHARACTERS or len(batch) >= BATCH_SAMPLES:
            yield batch, list(texts.values())
            batch, texts, size = [], {side: [] for side in sides}, 0
    if batch:
        yield batch, list(texts.values())


def _no_text(sample: dict[str, Any], side: str, number: int) -> UserError:
    return UserError(f"Sample {number:,} has no text under {side!r}: {sample!r:.200}")


def _origin(sample: dict[str, Any], side: str, number: int) -> str:
    if isinstance(sample, Sample) and side in sample.paths:
        return f"{sample.paths[side]}, line {sample.line}"
    return f"In the {side} of sample {number}, the line {sample[side]!r:.200}"
