"""Finds the tokens of one vocabulary in another: each token itself, or else its pieces."""

import functools
import re
from collections.abc import Hashable
from typing import Any, NamedTuple

from t2t.errors import UserError
from t2t.text.byte_encoder import ByteTextEncoder
from t2t.text.character_encoder import CharacterEncoder
from t2t.text.class_label_encoder import ClassLabelEncoder
from t2t.text.escaping import ESCAPE_CHARACTERS, escape_token, unescape_token
from t2t.text.sentencepiece_encoder import SentencePieceEncoder
from t2t.text.subword_encoder import SubwordTextEncoder
from t2t.text.text_encoder import NUM_RESERVED_TOKENS, TextEncoder, as_text, reserved_name
from t2t.text.wordpiece_encoder import CONTINUATION, WordPieceEncoder

_SPACE_MARK = "\u2581"
_BYTE_PIECE = re.compile("<0x([0-9A-F]{2})>")
# In each of these, an entry's spelling has a meaning of its own.
_KINDS = (SubwordTextEncoder, SentencePieceEncoder, WordPieceEncoder, ByteTextEncoder)


class _Text(NamedTuple):
    text: str
    is_word: bool  # False for what is known to be only a part of one.


class Tokens:
    """The first `size` ids of an encoder. A user's own encoder needs `decode` and `encode`."""

    def __init__(self, encoder: Any, size: int) -> None:
        self.encoder, self.size = encoder, size
        self.are_labels = isinstance(encoder, ClassLabelEncoder)
        self._kind = next((kind for kind in _KINDS if isinstance(encoder, kind)), None)
        reserved = getattr(encoder, "num_reserved_ids", NUM_RESERVED_TOKENS) or 0
        self._reserved = min(reserved, NUM_RESERVED_TOKENS)

    @functools.cached_property
    def entries(self) -> list[Hashable]:
        """What each id stands for."""
        if self._kind or self.are_labels:
            found = self.encoder.decode_list(range(self._reserved, self.size))
        else:
            found = [self._decoded(id_) for id_ in range(self._reserved, self.size)]
        return [*((reserved_name(id_),) for id_ in range(self._reserved)), *found]

    def same_as(self, other: "Tokens") -> bool:
        return self._kind == other._kind and self.entries == other.entries

    def find(self, new: "Tokens") -> list[int | None]:
        """Returns, for each id of `new`, the id of the same token here."""
        if self.same_as(new):
            return list(range(self.size))
        comparable = new.size if self._kind == new._kind else new._reserved
        return [
            self._ids.get(entry) if id_ < comparable else None
            for id_, entry in enumerate(new.entries)
        ]

    def pieces(self, new: "Tokens", id_: int) -> list[int]:
        """Returns the ids that spell a token of `new` here. A label has no pieces."""
        entry = new.entries[id_]
        if self.are_labels or isinstance(entry, tuple):
            return []
        if self._kind is new._kind is SubwordTextEncoder:
            return self._longest_matches(str(entry))
        text, is_word = new._text(id_)
        if not is_word and (found := self._inside_word(text)):
            return found
        try:
            ids = [int(one) for one in self.encoder.encode(text)]
        except (UserError, KeyError, ValueError):  # A list of words may lack it.
            return []
        return [one for one in ids if self._reserved <= one < self.size]

    @functools.cached_property
    def _ids(self) -> dict[Hashable, int]:
        return {entry: id_ for id_, entry in enumerate(self.entries)}

    def _decoded(self, id_: int) -> Hashable:
        """`decode` may drop the mark that tells a word's start from its inside."""
        own = getattr(type(self.encoder), "decode_list", TextEncoder.decode_list)
        try:
            if own is TextEncoder.decode_list:
                return str(self.encoder.decode([id_]))
            return str(self.encoder.decode_list([id_])[0])
        except (KeyError, IndexError, ValueError):
            return (id_,)

    def _text(self, id_: int) -> _Text:
        entry: Any = self.entries[id_]
        if self._kind is SubwordTextEncoder:
            return _Text(unescape_token(entry.removeprefix("_")), entry.endswith("_"))
        if self._kind is SentencePieceEncoder:
            if byte := _BYTE_PIECE.fullmatch(entry):
                return _Text(as_text(bytes.fromhex(byte[1])), False)
            text = entry.removeprefix(_SPACE_MARK).replace(_SPACE_MARK, " ") or " "
            return _Text(text, entry.startswith(_SPACE_MARK))
        if self._kind is WordPieceEncoder:
            return _Text(entry.removeprefix(CONTINUATION), not entry.startswith(CONTINUATION))
        is_letter = isinstance(self.encoder, ByteTextEncoder | CharacterEncoder)
        text = as_text(entry) if is_letter else str(self.encoder.decode([id_]))
        return _Text(text, not is_letter)

    def _inside_word(self, text: str) -> list[int]:
        """`encode` would add the mark of a word's start or end."""
        if self._kind is SubwordTextEncoder:
            return self._longest_matches(escape_token(text, frozenset(text))[:-1])
        if self._kind is WordPieceEncoder:
            return self._longest_matches(text, CONTINUATION)
        return self._longest_matches(text) if self._kind is SentencePieceEncoder else []

    def _longest_matches(self, text: str, mark: str = "") -> list[int]:
        """Covers a text from the left. An unknown character is escaped, or spelled in bytes."""
        ids = []
        while text:
            ends = (end for end in range(len(text), 0, -1) if mark + text[:end] in self._ids)
            if end := next(ends, 0):
                ids.append(self._ids[mark + text[:end]])
                text = text[end:]
            elif self._kind is SubwordTextEncoder and text[0] not in ESCAPE_CHARACTERS:
                text = f"\\{ord(text[0])};{text[1:]}"
            else:
                spelled = (f"<0x{byte:02X}>" for byte in text[0].encode(errors="ignore"))
                ids += [self._ids[piece] for piece in spelled if piece in self._ids]
                text = text[1:]
        return ids
