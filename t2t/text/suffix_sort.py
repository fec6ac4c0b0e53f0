"""Sorts the suffixes of many tokens at once, by prefix doubling.

The tokens lie end to end in `codes`, one positive integer per character. `remaining[p]` counts the
characters from position p to the end of its token. A token's last character occurs nowhere else in
it, so no suffix is the beginning of another.
"""

from typing import NamedTuple

import numpy as np


class SortedSuffixes(NamedTuple):
    """The distinct suffixes, in order."""

    position: np.ndarray  # [suffixes], one position where each begins
    shared: np.ndarray  # [suffixes - 1], the length of the prefix that each shares with the next
    at: np.ndarray  # [positions], which suffix begins there


def sort_suffixes(codes: np.ndarray, remaining: np.ndarray, max_length: int) -> SortedSuffixes:
    """Suffixes that agree in their first `max_length` characters count as the same."""
    order, is_first, width = _sort_by_first_characters(codes, remaining)
    slots = np.arange(len(codes), dtype=np.int32)
    # Positions have the same rank, their group's first slot, while `width` characters agree.
    rank = np.empty_like(slots)
    rank[order] = _group_starts(slots, is_first)
    earlier_ranks = []
    while width < max_length:
        is_alone = is_first[slots] & is_first[slots + 1]
        slots = slots[~is_alone & (remaining[order[slots]] > width)]
        if not len(slots):
            break
        earlier_ranks.append((width, rank.copy()))
        tied = order[slots]
        keys = rank[tied].astype(np.int64) << 32 | rank[tied + width]
        by_key = np.argsort(keys)
        order[slots] = tied = tied[by_key]
        is_first[slots] = _differs_from_previous(keys[by_key])[:-1]
        rank[tied] = _group_starts(slots, is_first)
        width *= 2

    is_first = is_first[:-1]
    firsts = np.flatnonzero(is_first)
    position = order[firsts]
    shared = _shared_lengths(codes, position[:-1], position[1:], earlier_ranks)
    is_distinct = shared < max_length
    is_first[firsts[1:]] = is_distinct
    rank[order] = np.cumsum(is_first, dtype=np.int32) - 1
    return SortedSuffixes(order[is_first], shared[is_distinct], rank)


def _sort_by_first_characters(
    codes: np.ndarray, remaining: np.ndarray
) -> tuple[np.ndarray, np.ndarray, int]:
    """Returns the order, the groups' starts, and the number of characters that fit one key."""
    bits = int(codes.max()).bit_length()
    width = 63 // bits
    keys = np.zeros(len(codes), np.int64)
    for offset in range(width):
        keys <<= bits
        keys[: max(len(codes) - offset, 0)] |= codes[offset:]
    past_the_end = (np.maximum(width - remaining, 0) * bits).astype(np.uint8)
    keys >>= past_the_end
    keys <<= past_the_end
    order = np.argsort(keys).astype(np.int32)
    return order, _differs_from_previous(keys[order]), width


def _differs_from_previous(keys: np.ndarray) -> np.ndarray:
    """Has one more element than `keys`, which closes the last group."""
    return np.concatenate([[True], keys[1:] != keys[:-1], [True]])


def _group_starts(slots: np.ndarray, is_first: np.ndarray) -> np.ndarray:
    return np.maximum.accumulate(slots * is_first[slots])


def _shared_lengths(
    codes: np.ndarray, left: np.ndarray, right: np.ndarray, ranks: list[tuple[int, np.ndarray]]
) -> np.ndarray:
    """Measures the common prefixes of unequal suffixes: in halving strides, then one by one."""
    shared = np.zeros(len(left), np.int32)
    if ranks:
        shortest = ranks[0][1]
        long = np.flatnonzero(shortest[left] == shortest[right])
        for width, rank in reversed(ranks):
            agrees = rank[left[long] + shared[long]] == rank[right[long] + shared[long]]
            shared[long[agrees]] += width
    pairs, left, right = np.arange(len(left)), left + shared, right + shared
    while len(pairs):
        agreeing = np.flatnonzero(codes[left] == codes[right])
        pairs, left, right = pairs[agreeing], left[agreeing] + 1, right[agreeing] + 1
        shared[pairs] += 1
    return shared
