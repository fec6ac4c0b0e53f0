"""Every substring of many tokens as a compact tree in arrays, with a node where strings fork.

A substring that always continues in the same way has no node. The longer one fits wherever it
does, so it is never chosen as a subword. That leaves under two nodes per character.
"""

import dataclasses
import itertools

import numpy as np

from t2t.text.suffix_sort import sort_suffixes


@dataclasses.dataclass(frozen=True)
class SuffixTree:
    """Nodes come in levels, each of which has its parents in later ones. The root is last.

    Methods that take an array with a value for each node may overwrite it.
    """

    parent: np.ndarray  # [nodes]
    length: np.ndarray  # [nodes], of the node's string
    position: np.ndarray  # [nodes], one position where that string begins
    level_bounds: np.ndarray  # the first node of each level, and then the root
    node_at: np.ndarray  # [positions], the longest node that begins there

    def levels(self) -> list[slice]:
        """Returns all nodes but the root, children before parents."""
        return list(itertools.starmap(slice, itertools.pairwise(self.level_bounds.tolist())))

    def _is_deep(self) -> bool:
        """A long repetition makes so many levels that going through them would be slow."""
        return len(self.level_bounds) > 64 + len(self.parent) // 32

    def sum_upward(self, counts: np.ndarray, keep_from: float = np.inf) -> np.ndarray:
        """Adds each count to the parent's, unless it has reached `keep_from`."""
        if self._is_deep():
            sums = counts.tolist()
            for node, parent in enumerate(self.parent[:-1].tolist()):
                if sums[node] < keep_from:
                    sums[parent] += sums[node]
            return np.array(sums)
        for level in self.levels():
            passed = counts[level]
            np.add.at(counts, self.parent[level], passed * (passed < keep_from))
        return counts

    def inherit(self, values: np.ndarray, has_own: np.ndarray) -> np.ndarray:
        """Gives each node the value of the nearest node at or above it that has one."""
        if self._is_deep():  # Point ever further up, doubling the distance each time.
            source = np.where(has_own, np.arange(len(values)), self.parent)
            for _ in range(len(self.level_bounds).bit_length()):
                source = source[source]
            return values[source]
        for level in reversed(self.levels()):
            np.copyto(values[level], values.take(self.parent[level]), where=~has_own[level])
        return values

    def pruned(self, keep: np.ndarray) -> "SuffixTree":
        """Returns the tree of some nodes, among which must be the root and each one's parent."""
        kept = np.flatnonzero(keep)
        new_index = np.empty(len(keep), np.int32)
        new_index[kept] = np.arange(len(kept))
        return SuffixTree(
            parent=new_index[self.parent[kept]].astype(np.intp),
            length=self.length[kept],
            position=self.position[kept],
            level_bounds=np.unique(np.searchsorted(kept, self.level_bounds)),
            node_at=self.inherit(new_index, keep).take(self.node_at),
        )


def build_suffix_tree(codes: np.ndarray, remaining: np.ndarray, max_length: int) -> SuffixTree:
    """Indexes substrings of up to `max_length` characters. `suffix_sort` explains the arrays."""
    suffixes = sort_suffixes(codes, remaining, max_length)
    leaves = len(suffixes.position)
    parent, length, position = np.zeros((3, 2 * leaves), np.int32)
    length[:leaves] = np.minimum(remaining[suffixes.position], max_length)
    position[:leaves] = suffixes.position
    level_bounds = [0, leaves]

    # Sorted suffixes merge into ever longer runs, across the seams with the longest shared prefix
    # first. Both ends of a run know its other end and the node that spans it.
    other_end = np.arange(leaves, dtype=np.int32)
    top = np.arange(leaves, dtype=np.int32)
    for shared, seams in _seams_by_shared_length(suffixes.shared):
        first_leaves, last_leaves = other_end[seams], other_end[seams + 1]
        opens = np.concatenate([[True], last_leaves[:-1] != seams[1:]])
        closes = np.roll(opens, -1)
        nodes = level_bounds[-1] + np.cumsum(opens) - 1
        parent[top[seams]] = parent[top[seams + 1]] = nodes
        first_leaves, last_leaves, nodes = first_leaves[opens], last_leaves[closes], nodes[opens]
        other_end[first_leaves], other_end[last_leaves] = last_leaves, first_leaves
        top[first_leaves] = top[last_leaves] = nodes
        length[nodes], position[nodes] = shared, position[first_leaves]
        level_bounds.append(int(nodes[-1]) + 1)

    root = level_bounds[-1]
    parent[root] = root
    parent[top[np.concatenate([[0], np.flatnonzero(suffixes.shared == 0) + 1])]] = root
    size = root + 1
    return SuffixTree(
        parent[:size], length[:size], position[:size], np.array(level_bounds), suffixes.at
    )


def _seams_by_shared_length(shared: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """Groups the indices of `shared` by value, from the largest down to 1."""
    small = shared.astype(np.min_scalar_type(shared.max(initial=0)))  # NumPy radix-sorts these.
    groups = np.split(np.argsort(small, kind="stable"), np.cumsum(np.bincount(small)))
    return [(value, seams) for value, seams in enumerate(groups) if value and len(seams)][::-1]
