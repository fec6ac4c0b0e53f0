"""Gives each built-in encoder its counterpart in a graph."""

import sys
import unicodedata
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
import tensorflow as tf

from t2t.exporting.graph_text import rows
from t2t.exporting.graph_text.rows import Rows
from t2t.exporting.graph_text.sentence_pieces import SentencePieces
from t2t.exporting.graph_text.subwords import Subwords
from t2t.exporting.graph_text.word_pieces import WordPieces
from t2t.tensors import Tensor
from t2t.text.byte_encoder import ByteTextEncoder
from t2t.text.character_encoder import CharacterEncoder
from t2t.text.sentencepiece_encoder import SentencePieceEncoder
from t2t.text.subword_encoder import SubwordTextEncoder
from t2t.text.text_encoder import TextEncoder
from t2t.text.token_encoder import TokenTextEncoder
from t2t.text.wordpiece_encoder import WordPieceEncoder


class GraphEncoder(Protocol):
    """Holds only constants, so an export needs no assets and no tables to initialise."""

    def encode(self, texts: Tensor) -> Rows:
        """Takes a vector of valid UTF-8."""
        ...

    def decode(self, ids: Rows) -> Tensor: ...


def in_graph(encoder: Any) -> GraphEncoder:
    """Raises NotImplementedError, with the reason, where the ids might not be the same."""
    counterparts: dict[type, Callable[[Any], GraphEncoder]] = {
        SubwordTextEncoder: Subwords,
        SentencePieceEncoder: SentencePieces,
        WordPieceEncoder: WordPieces,
        TokenTextEncoder: _Tokens,
        ByteTextEncoder: _Bytes,
        CharacterEncoder: _Characters,
        TextEncoder: _Integers,
    }
    if type(encoder) not in counterparts:  # A subclass may encode in its own way.
        raise NotImplementedError(f"{type(encoder).__name__} exists only as Python code")
    return counterparts[type(encoder)](encoder)


class _Tokens:
    def __init__(self, encoder: TokenTextEncoder) -> None:
        self._tokens = tf.constant(list(encoder._id_to_token.values()))
        self._is_reversed = encoder._reverse
        self._unknown_id = encoder._token_to_id.get(encoder._replace_oov, -1)  # type: ignore[arg-type]
        hashes = _hash(list(encoder._token_to_id)).numpy()
        if len(set(hashes)) < len(hashes):
            raise NotImplementedError("two tokens of the vocabulary have the same hash")
        self._hashes = tf.constant(np.sort(hashes))
        ids = np.array(list(encoder._token_to_id.values()), "int32")
        self._ids = tf.constant(ids[np.argsort(hashes)])

    def encode(self, texts: Tensor) -> Rows:
        words = rows.split_words(texts)
        ids = tf.gather(self._ids, rows.find(self._hashes, _hash(words.values))[0])
        ids = tf.where(tf.gather(self._tokens, ids) == words.values, ids, self._unknown_id)
        rows.refuse(
            words.values, ids < 0, "The vocabulary has no entry for unknown tokens, and lacks"
        )
        return self._ordered(words.with_values(ids))

    def decode(self, ids: Rows) -> Tensor:
        tokens = rows.look_up(self._tokens, ids.values, _placeholders(ids.values))
        return self._ordered(ids.with_values(tokens)).spaced()

    def _ordered(self, sequences: Rows) -> Rows:
        return sequences.reversed() if self._is_reversed else sequences


class _Bytes:
    def __init__(self, encoder: ByteTextEncoder) -> None:
        self._first = encoder.num_reserved_ids
        self._pieces = tf.constant(encoder.decode_list(range(encoder.vocab_size)))

    def encode(self, texts: Tensor) -> Rows:
        data = rows.utf8_bytes(texts)
        return data.with_values(data.values + self._first)

    def decode(self, ids: Rows) -> Tensor:
        pieces = rows.look_up(self._pieces, ids.values, "\ufffd")
        return rows.valid_utf8(ids.with_values(pieces).joined(), "replace")


class _Characters:
    """Asks the encoder about every character, since a graph cannot normalise Unicode."""

    def __init__(self, encoder: CharacterEncoder) -> None:
        spellings = {
            ord(letter): ids
            for letter in map(chr, range(sys.maxunicode + 1))
            if (
                unicodedata.category(letter) not in ("Cn", "Co", "Cs") or letter in encoder.alphabet
            )
            and (ids := encoder.encode(letter))
        }
        width = max(map(len, spellings.values()))
        self._codes = tf.constant(list(spellings))
        self._ids = tf.constant([ids + [0] * (width - len(ids)) for ids in spellings.values()])
        self._letters = tf.constant(encoder.decode_list(range(encoder.vocab_size)))

    def encode(self, texts: Tensor) -> Rows:
        text = rows.code_points(texts)
        positions, is_known = rows.find(self._codes, text.values)
        ids = tf.gather(self._ids, positions)
        return text.flatten(Rows.where(ids, is_known[:, None] & (ids > 0)))

    def decode(self, ids: Rows) -> Tensor:
        otherwise = tf.where(ids.values < 0, "", _placeholders(ids.values))
        return ids.with_values(rows.look_up(self._letters, ids.values, otherwise)).joined()


class _Integers:
    def __init__(self, encoder: TextEncoder) -> None:
        self._first = encoder.num_reserved_ids
        self._names = tf.constant(encoder.decode_list(range(self._first + 1)))

    def encode(self, texts: Tensor) -> Rows:
        words = rows.split_words(texts)
        is_number = tf.strings.regex_full_match(words.values, "[+-]?[0-9]{1,18}")
        rows.refuse(words.values, ~is_number, "Expected integers with spaces between them, but got")
        digits = tf.strings.regex_replace(tf.where(is_number, words.values, "0"), r"\+", "")
        return words.with_values(tf.strings.to_number(digits, tf.int64) + self._first)

    def decode(self, ids: Rows) -> Tensor:
        numbers = tf.strings.as_string(tf.cast(ids.values, tf.int64) - self._first)
        return ids.with_values(rows.look_up(self._names, ids.values, numbers)).spaced()


def _hash(words: Tensor) -> Tensor:
    """FarmHash's fingerprint, which TensorFlow promises never to change."""
    return tf.strings.to_hash_bucket_fast(words, 2**63 - 1)


def _placeholders(ids: Tensor) -> Tensor:
    return "ID_" + tf.strings.as_string(ids)
