"""Cuts tokens into the subwords of a vocabulary, longest match first."""

import array
import functools
import itertools
import struct
from bisect import bisect_right
from collections.abc import Iterable, Sequence

import numpy as np

from t2t.errors import UserError
from t2t.text.array_trie import ArrayTrie
from t2t.text.escaping import ESCAPE_CHARACTERS, escape_token
from t2t.text.token_table import TokenTable

_MAX_REMEMBERED_TOKENS = 2**19
_MAX_CACHED_LENGTH = 32
_MANY_TOKENS = 5000


class SubwordMatcher(dict[str, bytes]):
    """`matcher[token]` gives a token's ids, packed as C ints, which are quick to join.

    It is a dict so that a token seen before costs one look-up and no call into Python.
    """

    def __init__(self, subwords: Sequence[str]) -> None:
        self._subwords = subwords
        self._alphabet = ESCAPE_CHARACTERS.union("".join(subwords))
        # Of two equal entries the later is used. The empty string sorts first, and fits anywhere.
        ids = {"": 0} | {subword: id_ for id_, subword in enumerate(subwords)}
        self._sorted = sorted(ids)
        self._longest = max(map(len, ids))
        self._packed_ids = list(map(struct.Struct("i").pack, map(ids.get, self._sorted)))
        self._id_objects = np.arange(len(subwords)).astype(object)  # Lists share these ints.
        self._longest_prefix = [0]
        for before, subword in enumerate(self._sorted[1:]):
            while not subword.startswith(self._sorted[before]):
                before = self._longest_prefix[before]
            self._longest_prefix.append(before)

    def ids(self, tokens: Iterable[str]) -> list[int]:
        return array.array("i", b"".join(map(self.__getitem__, tokens))).tolist()

    def ids_by_text(self, table: TokenTable) -> list[list[int]]:
        known, known_counts = self._match_all(table.tokens)
        counts = known_counts[table.indices]
        ends = np.concatenate([[0], np.cumsum(counts)])
        # How far each token's ids lie in `known` from where they go.
        shifts = np.cumsum(known_counts)[table.indices] - ends[1:]
        ids = self._id_objects[known][np.arange(ends[-1]) + np.repeat(shifts, counts)]
        return [ids[a:b].tolist() for a, b in itertools.pairwise(ends[table.bounds].tolist())]

    def __missing__(self, token: str) -> bytes:
        ids = self._match(escape_token(token, self._alphabet)) or self._match_escaping_more(token)
        if len(token) <= _MAX_CACHED_LENGTH:
            if len(self) >= _MAX_REMEMBERED_TOKENS:
                self.clear()
            self[token] = ids
        return ids

    @functools.cached_property
    def _trie(self) -> ArrayTrie:
        return ArrayTrie(self._subwords)

    def _match_all(self, tokens: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """Returns all tokens' ids in a row, and how many each has."""
        if len(tokens) >= _MANY_TOKENS:
            matches = self._trie.match([escape_token(token, self._alphabet) for token in tokens])
            if matches is not None:
                return matches
        packed = list(map(self.__getitem__, tokens))
        ids = np.frombuffer(b"".join(packed), np.intc)
        return ids, np.fromiter(map(len, packed), np.intp) // ids.itemsize

    def _match(self, escaped: str) -> bytes:
        """Returns no ids if it reaches a position where no subword fits."""
        subwords = self._sorted
        ids = []
        start = 0
        while rest := escaped[start : start + self._longest]:
            # Whatever fits is the subword that sorts just before the text, or a prefix of that.
            index = bisect_right(subwords, rest) - 1
            while not rest.startswith(subwords[index]):
                index = self._longest_prefix[index]
            if not index:
                return b""
            ids.append(self._packed_ids[index])
            start += len(subwords[index])
        return b"".join(ids)

    def _match_escaping_more(self, token: str) -> bytes:
        """For edited vocabularies, in which a character may occur only in longer subwords."""
        single = self._alphabet.intersection(self._sorted)
        ids = self._match(escape_token(token, single | ESCAPE_CHARACTERS))
        if not ids:
            missing = " ".join(sorted(ESCAPE_CHARACTERS - single))
            raise UserError(
                f"The vocabulary cannot spell {token[:40]!r}: it lacks entries for {missing}, "
                "which every subword vocabulary has. Is it cut short, or a list of words?"
            )
        return ids
