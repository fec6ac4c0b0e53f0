"""`SubwordTextEncoder` in a graph: the tokenizer, the escapes and the longest match."""

from collections.abc import Iterable

import tensorflow as tf

from t2t.exporting.graph_text import rows
from t2t.exporting.graph_text.rows import Rows, after, before
from t2t.exporting.graph_text.trie import Trie, follow
from t2t.tensors import Tensor
from t2t.text import tags
from t2t.text.escaping import ESCAPE_CHARACTERS, unescape_token
from t2t.text.subword_encoder import SubwordTextEncoder

_BACKSLASH, _END, _LINE_FEED = map(ord, "\\_\n")
_POWERS_OF_TEN = [10**power for power in reversed(range(7))]  # Of the highest code point.
_NO_CHARACTER = ord(unescape_token("\\9999999;"))
_FENCE = b"\xff"  # No valid UTF-8 holds it.


class Subwords:
    def __init__(self, encoder: SubwordTextEncoder) -> None:
        subwords = encoder.all_subtoken_strings
        self._subwords = tf.constant(subwords)
        # An underscore ends a token, so a match that went on past one would run into the next.
        self._trie = Trie({one: id_ for id_, one in enumerate(subwords) if "_" not in one[:-1]})
        self._alphabet = ESCAPE_CHARACTERS.union("".join(subwords))
        self._single = ESCAPE_CHARACTERS.union(one for one in subwords if len(one) == 1)
        self._tag_ids = encoder.tag_ids

    def encode(self, texts: Tensor) -> Rows:
        if not self._tag_ids:
            return self._encode_untagged(texts)
        pattern = tags.pattern(self._tag_ids).pattern
        parts = rows.split(
            tf.strings.regex_replace(texts, pattern, _FENCE + rb"\1" + _FENCE), _FENCE
        )
        matches = tf.cast(parts.values[:, None] == list(self._tag_ids), tf.int32)
        tag_ids = tf.reduce_sum(matches * list(self._tag_ids.values()), axis=1)
        # In place of a tag stands an empty text, and the tag's id is then sorted in.
        ids = self._encode_untagged(tf.where(tag_ids > 0, "", parts.values))
        found = Rows.where(tag_ids[:, None], tag_ids[:, None] > 0)
        part_ids = tf.concat([ids.row_ids, found.row_ids], 0)
        order = tf.argsort(part_ids, stable=True)
        values = tf.gather(tf.concat([ids.values, found.values], 0), order)
        return parts.flatten(Rows(values, tf.gather(part_ids, order), ids.size))

    def _encode_untagged(self, texts: Tensor) -> Rows:
        tokens, letters = _tokenize(rows.code_points(texts))
        ids = self._match(_escape(letters, _is_among(letters.values, self._alphabet)))
        if self._single != self._alphabet:  # See `SubwordMatcher._match_escaping_more`.
            is_stuck = tf.math.unsorted_segment_min(ids.values, ids.row_ids, ids.size) < 0
            is_plain = tf.where(
                tf.gather(is_stuck, letters.row_ids),
                _is_among(letters.values, self._single),
                _is_among(letters.values, self._alphabet),
            )
            ids = tf.cond(
                tf.reduce_any(is_stuck),
                lambda: self._match(_escape(letters, is_plain)),
                lambda: ids,
            )
        ids = tokens.flatten(ids)
        rows.refuse(ids.row_ids, ids.values < 0, "The vocabulary cannot spell the text at index")
        return ids

    def decode(self, ids: Rows) -> Tensor:
        escaped = rows.split(
            ids.with_values(rows.look_up(self._subwords, ids.values, "")).joined(), "_"
        )
        escaped = escaped.select(escaped.values != "")
        tokens = _unescape(escaped.values)
        initials = rows.code_points(tf.strings.substr(tokens, 0, 1, unit="UTF8_CHAR"))
        is_word = rows.is_alphanumeric(initials.values)
        needs_space = is_word & before(is_word, False) & (escaped.columns() > 0)
        return escaped.with_values(tf.where(needs_space, " ", "") + tokens).joined()

    def _match(self, escaped: Rows) -> Rows:
        """Covers each token from the left. Where no subword fits, the id is -1."""
        codes = escaped.values
        ids, lengths = self._trie.longest(codes)
        positions = tf.range(tf.size(codes))
        ends = positions + lengths
        jumps = tf.where(tf.gather(codes, ends - 1) == _END, positions, ends)
        return escaped.with_values(ids).select(follow(before(codes, _END) == _END, jumps))


def _tokenize(text: Rows) -> tuple[Rows, Rows]:
    """Returns each text's tokens, as their first characters, and each token's characters."""
    is_word = rows.is_alphanumeric(text.values)
    is_first = text.row_ids != before(text.row_ids, -1)
    is_last = after(is_first, True)
    starts = is_first | (is_word != before(is_word, False))
    kept = ~((text.values == ord(" ")) & starts & after(starts, True) & ~is_first & ~is_last)
    tokens = text.select(starts & kept)
    numbers = tf.cumsum(tf.cast(starts & kept, tf.int32)) - 1
    return tokens, Rows(text.values, numbers, tf.size(tokens.row_ids)).select(kept)


def _is_among(codes: Tensor, alphabet: Iterable[str]) -> Tensor:
    return rows.find(tf.constant(sorted(map(ord, alphabet))), codes)[1]


def _escape(letters: Rows, is_plain: Tensor) -> Rows:
    """Writes all that each character may become in a row of a table, and takes what applies."""
    codes = letters.values[:, None]
    is_pair = (codes == _BACKSLASH) | (codes == _END)
    is_number = ~is_plain[:, None] | (codes == _LINE_FEED)
    leading = codes // _POWERS_OF_TEN
    is_digit = (leading > 0) | tf.equal(_POWERS_OF_TEN, 1)  # No zeros in front.
    ones = tf.ones_like(codes)
    columns = [
        (ones * _BACKSLASH, is_pair | is_number),
        (tf.where(codes == _END, ord("u"), codes), ~is_number),
        (leading % 10 + ord("0"), is_number & is_digit),
        (ones * ord(";"), is_number),
        (ones * _END, (letters.row_ids != after(letters.row_ids, -1))[:, None]),
    ]
    table, present = (tf.concat(part, axis=1) for part in zip(*columns, strict=True))
    return letters.flatten(Rows.where(table, present))


def _unescape(tokens: Tensor) -> Tensor:
    # Tokens hold no underscore, so it can fence the escapes off: every second piece is one.
    pieces = rows.split(tf.strings.regex_replace(tokens, r"\\(u|\\|[0-9]+;)", r"_\1_"), "_")
    positions = tf.where(pieces.columns() % 2 == 1)
    escapes = tf.gather_nd(pieces.values, positions)
    digits = tf.strings.substr(tf.strings.regex_replace(escapes, "^0+|[^0-9]", ""), 0, 8)
    codes = tf.strings.to_number("0" + digits, tf.int32)
    is_void = (codes > 0x10FFFF) | ((codes >= 0xD800) & (codes <= 0xDFFF))
    codes = tf.where(is_void, _NO_CHARACTER, codes)
    codes = tf.where(escapes == "u", _END, tf.where(escapes == "\\", _BACKSLASH, codes))
    spelled = tf.tensor_scatter_nd_update(pieces.values, positions, rows.characters(codes))
    return pieces.with_values(spelled).joined()
