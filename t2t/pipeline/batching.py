"""Sorts examples into buckets, and cuts them into batches."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from t2t.pipeline import blocks
from t2t.pipeline.blocks import Batch, Block, Ragged
from t2t.pipeline.buckets import Bucket

T = TypeVar("T")


def padded_to_longest(examples: Iterable[Block], plan: Sequence[Bucket]) -> Iterator[Batch]:
    """Yields each batch as its last example arrives, and at the end each bucket's short one."""
    waiting: list[list[Block]] = [[] for _ in plan]
    for _, block in _full_buckets(examples, plan, 1, waiting):
        yield blocks.to_batch(block)
    for parts in filter(None, waiting):
        yield blocks.to_batch(blocks.concatenate(parts))


def padded_to_bucket(
    examples: Iterable[Block], plan: Sequence[Bucket], group: int = 1
) -> Iterator[list[Batch]]:
    """Yields groups of batches with the shape of one bucket. Only the last may have empty rows."""
    waiting: list[list[Block]] = [[] for _ in plan]
    for bucket, block in _full_buckets(examples, plan, group, waiting):
        yield _spread(block, bucket, group)
    if parts := list(itertools.chain.from_iterable(reversed(waiting))):
        # What is left of the narrower buckets fills the free rows of the wider ones.
        rest = blocks.concatenate(parts)
        numbers, start = _bucket_numbers(rest, plan), 0
        while start < len(numbers):
            bucket = plan[numbers[start]]
            end = start + bucket.rows * group
            yield _spread(blocks.select(rest, slice(start, end)), bucket, group)
            start = end


def whole_groups(examples: Iterable[Block], rows: int, group: int) -> Iterator[list[Batch]]:
    """For examples of one shape. It drops the rest, as empty rows would disturb batch norm."""
    full = (block for block in blocks.resized(examples, rows) if blocks.size(block) == rows)
    batches = list(itertools.islice(full, group))
    batches = list(itertools.islice(itertools.cycle(batches), group))  # If there are too few.
    while len(batches) == group:
        yield batches
        batches = list(itertools.islice(full, group))


def shuffled(items: Iterable[T], buffer_size: int, seed: int) -> Iterator[T]:
    rng = np.random.default_rng([seed, 2])
    held: list[T] = []

    def draw() -> T:
        index = rng.integers(len(held))
        held[index], held[-1] = held[-1], held[index]
        return held.pop()

    for item in items:
        held.append(item)
        if len(held) >= buffer_size:
            yield draw()
    while held:
        yield draw()


def _full_buckets(
    examples: Iterable[Block], plan: Sequence[Bucket], group: int, waiting: list[list[Block]]
) -> Iterator[tuple[Bucket, Block]]:
    """Yields a bucket's examples whenever they fill `group` batches. Others stay in `waiting`."""
    counts = [0] * len(plan)
    for block in examples:
        numbers, cuts, rests = _bucket_numbers(block, plan), [], {}
        for number in np.unique(numbers).tolist():
            members, full = np.flatnonzero(numbers == number), plan[number].rows * group
            ends = range(full - counts[number], len(members) + 1, full)
            cuts += [(members[end - 1], number, members[max(end - full, 0) : end]) for end in ends]
            rests[number] = members[ends[-1] :] if ends else members
            counts[number] = (counts[number] + len(members)) % full
        for _, number, members in sorted(cuts, key=lambda cut: cut[0]):
            parts, waiting[number] = [*waiting[number], blocks.select(block, members)], []
            yield plan[number], blocks.concatenate(parts) if len(parts) > 1 else parts[0]
        for number, members in rests.items():
            if len(members):
                waiting[number].append(blocks.concatenate([blocks.select(block, members)]))


def _bucket_numbers(block: Block, plan: Sequence[Bucket]) -> np.ndarray:
    """Returns the first bucket that each example fits. Widths never fall along the plan."""
    numbers = np.zeros(blocks.size(block), int)
    for name in plan[0].widths:
        widths = [bucket.widths[name] for bucket in plan]
        numbers = np.maximum(numbers, np.searchsorted(widths, block[name].lengths))
    return numbers


def _spread(block: Block, bucket: Bucket, group: int) -> list[Batch]:
    widths = {name: bucket.width_of(name) for name in block if isinstance(block[name], Ragged)}
    ends = [-(-blocks.size(block) * number // group) for number in range(group + 1)]
    return [
        blocks.to_batch(blocks.select(block, slice(start, end)), widths, bucket.rows)
        for start, end in itertools.pairwise(ends)
    ]
