"""A trie of subwords in arrays, which matches thousands of tokens side by side."""

from collections.abc import Sequence

import numpy as np

# Each character of the longest token costs a round of array operations.
MAX_LENGTH = 1000

_BITS = 21
_NO_CHARACTER = (1 << _BITS) - 1


class ArrayTrie:
    """Edge n, whose key joins a node and a character, leads to node n + 1. The root is node 0."""

    def __init__(self, subwords: Sequence[str]) -> None:
        codes, starts, lengths = _lay_out(subwords)
        nodes = np.zeros(len(subwords), np.int64)
        edges, size = [], 1
        for depth in range(min(lengths.max(initial=0), MAX_LENGTH)):
            longer = np.flatnonzero(lengths > depth)
            keys = nodes[longer] << _BITS | codes[starts[longer] + depth]
            keys, inverse = np.unique(keys, return_inverse=True)
            nodes[longer] = size + inverse
            edges.append(keys)
            size += len(keys)
        self._edges = np.concatenate([*edges, [np.iinfo(np.int64).max]])
        self._ids = np.full(size, -1)
        usable = np.flatnonzero(lengths <= MAX_LENGTH)
        np.maximum.at(self._ids, nodes[usable], usable)  # Of two equal entries the later is used.

    def match(self, escaped_tokens: Sequence[str]) -> tuple[np.ndarray, np.ndarray] | None:
        """Returns all tokens' ids in a row and how many each has, or None if one has no match."""
        codes, starts, lengths = _lay_out(escaped_tokens)
        if lengths.max() > MAX_LENGTH:
            return None
        id_at = np.full(len(codes), -1)
        positions = starts
        while len(positions):
            ids, ends = self._longest_matches(codes, positions)
            if ids.min() < 0:
                return None
            id_at[positions] = ids
            positions = ends[codes[ends] != _NO_CHARACTER]
        cuts = np.flatnonzero(id_at >= 0)
        return id_at[cuts], np.diff(np.searchsorted(cuts, starts), append=len(cuts))

    def _longest_matches(
        self, codes: np.ndarray, positions: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        ids, ends = np.full(len(positions), -1), positions.copy()
        active, nodes = np.arange(len(positions)), np.zeros(len(positions), np.int64)
        while len(active):
            keys = nodes << _BITS | codes[positions]
            edges = np.searchsorted(self._edges, keys)
            matched = np.flatnonzero(self._edges[edges] == keys)
            active, nodes, positions = active[matched], edges[matched] + 1, positions[matched] + 1
            whole = np.flatnonzero(self._ids[nodes] >= 0)
            ids[active[whole]], ends[active[whole]] = self._ids[nodes[whole]], positions[whole]
        return ids, ends


def _lay_out(strings: Sequence[str]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the code points of all strings with a stop after each, their starts and lengths."""
    joined = " ".join([*strings, ""]).encode("utf-32-le", "surrogatepass")
    codes = np.frombuffer(bytearray(joined), np.int32)
    lengths = np.fromiter(map(len, strings), np.int64)
    stops = np.cumsum(lengths + 1) - 1
    codes[stops] = _NO_CHARACTER
    return codes, stops - lengths, lengths
