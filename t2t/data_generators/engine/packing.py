"""Joins short examples into long ones, which leaves little padding in a batch."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

Ids = Sequence[int]


def pack_examples(
    examples: Iterable[Mapping[str, Ids]],
    has_inputs: bool,
    packed_length: int = 256,
    spacing: int = 2,
    queue_size: int = 10,
    chop_long_sequences: bool = False,
) -> Iterator[dict[str, list[int]]]:
    """Puts each example into the oldest of `queue_size` open packs that has room for it.

    Each side gets `_segmentation`, which numbers its examples from 1, and `_position`,
    which counts from 0 in each. All three hold `spacing` zeros between examples. An example longer
    than `packed_length` gets a pack of its own or, without inputs, may be chopped into pieces.
    """
    sides = ("inputs", "targets") if has_inputs else ("targets",)
    open_packs: list[_Pack] = []
    for example in examples:
        parts = {side: example[side] for side in sides}
        while chop_long_sequences and not has_inputs and len(parts["targets"]) > packed_length:
            yield _Pack({"targets": parts["targets"][:packed_length]}).features
            parts["targets"] = parts["targets"][packed_length:]
        for pack in open_packs:
            if pack.fits(parts, packed_length - spacing):
                pack.add(parts, spacing)
                break
        else:
            if len(open_packs) == queue_size:
                yield open_packs.pop(0).features
            open_packs.append(_Pack(parts))
    for pack in open_packs:
        yield pack.features


def unpack(features: dict[str, list[Any]]) -> Iterator[dict[str, list[Any]]]:
    """Yields the examples of a pack, or else the one example as it is."""
    segments = {
        side: features[f"{side}_segmentation"]
        for side in ("inputs", "targets")
        if f"{side}_segmentation" in features
    }
    if "targets" not in segments:
        yield features
        return
    for number in range(1, max(segments["targets"], default=0) + 1):
        yield {
            side: list(itertools.compress(features[side], map(number.__eq__, numbers)))
            for side, numbers in segments.items()
        }


class _Pack:
    def __init__(self, parts: Mapping[str, Ids]) -> None:
        # Tensor2Tensor stores this placeholder as the inputs in the packs of a language model.
        self.features: dict[str, list[int]] = {"inputs": [0]}
        for side in parts:
            self.features |= {side: [], f"{side}_segmentation": [], f"{side}_position": []}
        self._count = 0
        self.add(parts, spacing=0)

    def fits(self, parts: Mapping[str, Ids], length: int) -> bool:
        return all(len(self.features[side]) + len(ids) <= length for side, ids in parts.items())

    def add(self, parts: Mapping[str, Ids], spacing: int) -> None:
        self._count += 1
        gap = [0] * spacing
        for side, ids in parts.items():
            self.features[side] += [*gap, *ids]
            self.features[f"{side}_segmentation"] += gap + [self._count] * len(ids)
            self.features[f"{side}_position"] += [*gap, *range(len(ids))]
