"""`WordPieceEncoder` in a graph."""

import functools
import re

import numpy as np
import tensorflow as tf

from t2t.exporting.graph_text import rows
from t2t.exporting.graph_text.rows import Rows, after
from t2t.exporting.graph_text.trie import Trie, follow
from t2t.tensors import Tensor
from t2t.text import wordpiece_encoder as pieces
from t2t.text.wordpiece_encoder import MASK, Spelling, WordPieceEncoder

_SPACE = ord(" ")
# BERT drops control characters, so two of them can stand for [MASK] and a pair's tab.
_DROPPED, _MASK, _TAB = "\x01", "\x02", "\x03"
# Unicode has assigned nothing between these, and after them only what is for private use.
_ASKED = (range(0xD800), range(0xE000, 0x34000), range(0xE0000, 0xE0200))
_PRIVATE_PLANES = 0xF0000


class WordPieces:
    """A piece that starts a word is looked for together with the one space before that word."""

    def __init__(self, encoder: WordPieceEncoder) -> None:
        self._takes_pairs = encoder.takes_pairs
        self._written = tf.constant([encoder.as_written(id_) for id_ in range(encoder.vocab_size)])
        ids = {f" {_MASK}": pieces.MASK_ID, f" {_TAB}": pieces.SEPARATOR_ID}
        for id_, piece in enumerate(encoder.pieces, pieces.FIRST_PIECE_ID):
            if piece and " " not in piece:
                ids[encoder.as_written(id_)] = id_
        self._trie = Trie(ids)
        self._codes, self._spellings = map(tf.constant, _spellings(encoder.spelling))

    def encode(self, texts: Tensor) -> Rows:
        return self.encode_with_offsets(texts)[0]

    def encode_with_offsets(self, texts: Tensor) -> tuple[Rows, Tensor, Tensor]:
        """Also returns the start and the end of each piece among its text's characters."""
        text, origins = self._words(self._marked(texts))
        positions, is_start = tf.range(tf.size(origins)), text.values == _SPACE
        ids, lengths = self._trie.longest(text.values)
        words = tf.cumsum(tf.cast(is_start, tf.int32)) - 1

        def max_in_word(values: Tensor) -> Tensor:
            return tf.gather(tf.math.unsorted_segment_max(values, words, tf.size(words)), words)

        lasts, word_lasts = positions + lengths - 1, max_in_word(positions)
        is_taken = follow(is_start, tf.where(lasts < word_lasts, lasts + 1, positions))
        is_unknown = max_in_word(tf.cast(is_taken & (ids < 0), tf.int32)) > 0
        is_unknown |= max_in_word(word_lasts - positions) > pieces.MAX_WORD_LENGTH
        kept = tf.where(is_unknown, is_start, is_taken)
        firsts = positions + tf.cast(is_start, tf.int32)
        lasts = tf.where(is_unknown, word_lasts, lasts)
        found = text.with_values(tf.where(is_unknown, pieces.UNKNOWN_ID, ids)).select(kept)
        ends = tf.gather(origins, lasts[kept]) + tf.where(
            found.values == pieces.MASK_ID, len(MASK), 1
        )
        return found, tf.gather(origins, firsts[kept]), ends

    def decode(self, ids: Rows) -> Tensor:
        text = ids.with_values(self.as_written(ids.values)).joined()
        return tf.strings.regex_replace(text, "(^|\t) ", r"\1")

    def as_written(self, ids: Tensor) -> Tensor:
        return rows.look_up(self._written, ids, "")

    def _marked(self, texts: Tensor) -> Tensor:
        """Replaces [MASK] and the tab with their placeholders. Each character keeps its offset."""
        marked = tf.strings.regex_replace(texts, f"[{_MASK}{_TAB}]", _DROPPED)
        marked = tf.strings.regex_replace(marked, re.escape(MASK), _MASK.ljust(len(MASK), _DROPPED))
        if not self._takes_pairs:
            return marked
        is_blank = rows.strip(texts) == ""
        paired = tf.strings.regex_replace(marked, "\t", _TAB, replace_global=False)
        rows.refuse(texts, (paired == marked) & ~is_blank, f"{pieces.NO_TAB}, not")
        return tf.where(is_blank, "", paired)

    def _words(self, texts: Tensor) -> tuple[Rows, Tensor]:
        """Returns the normalised characters, with one space before each word, and their origins."""
        text = rows.code_points(" " + texts)
        # The last two code points of a plane are not for private use, and BERT keeps them.
        is_private = (text.values >= _PRIVATE_PLANES) & (text.values % 0x10000 < 0xFFFE)
        codes = tf.where(is_private, ord(_DROPPED), text.values)
        entries, is_changed = rows.find(self._codes, codes)
        same = tf.pad(codes[:, None], [[0, 0], [0, self._spellings.shape[1] - 1]])
        table = tf.where(is_changed[:, None], tf.gather(self._spellings, entries), same)
        parts = Rows.where(table, table > 0)
        kept = (parts.values != _SPACE) | (after(parts.values, _SPACE) != _SPACE)
        parts = parts.select(kept)
        return text.flatten(parts), tf.gather(text.columns(), parts.row_ids) - 1


@functools.cache
def _spellings(spelling: Spelling) -> tuple[np.ndarray, np.ndarray]:
    """Asks the library what becomes of each character, since a graph cannot normalise Unicode."""
    letters = [chr(code) for codes in _ASKED for code in codes if chr(code) != "0"]
    words = WordPieceEncoder([], spelling).words("0".join(["", *letters, ""]))
    spelled = dict(zip(letters, " ".join(words).split("0")[1:-1], strict=True))
    spelled |= {mark: f" {mark} " for mark in (_MASK, _TAB)}
    changed = {ord(letter): new for letter, new in spelled.items() if new != letter}
    table = np.array(list(changed.values()))  # NumPy pads its strings with zeros.
    return np.array(list(changed), "int32"), table.view("int32").reshape(len(changed), -1)
