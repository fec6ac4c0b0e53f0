"""Text as the tokens of a pretrained model, by the library that its tokenizer was made with."""

import base64
import dataclasses
import functools
import re
from collections.abc import Iterable, Sequence
from typing import Any, Self

from t2t.errors import UserError, import_extra
from t2t.io import files
from t2t.text.text_encoder import EOS_ID, PAD_ID, TextEncoder, as_text

EXTENSION = "pretrained"
_FORMAT_VERSION = 1
_SPACE_MARK = "\u2581"
_UNKNOWN = "<unk>"
_FIRST_BYTE = 3  # In ByT5, after padding, EOS and <unk>.
_ENGLISH_SPACES = re.compile(r" ([.?!,]|n't|'m|'s|'ve|'re)| (') ")


@dataclasses.dataclass(frozen=True)
class Tokenizer:
    """A model's tokenizer, with the model's own ids. Without either library's part, it is bytes."""

    size: int  # The rows of the model's table, which may be more than there are tokens.
    eos_id: int
    pad_id: int | None = None
    tokenizers: str = ""  # The text of tokenizer.json.
    # SentencePiece models, in base 64: one for both sides, or the source's and the target's.
    sentencepiece: Sequence[str] = ()
    pieces: Sequence[str] = ()  # Those of the SentencePiece models, by id.
    special_pieces: Sequence[str] = ()
    tidies_spaces: bool = False  # What `transformers` calls clean_up_tokenization_spaces.
    side: str = "inputs"


class PretrainedEncoder(TextEncoder):
    """Moves the model's padding and EOS to the ids 0 and 1, and keeps the others in order.

    A model without padding gets one more id for it. A text never encodes as padding or an EOS,
    even if it spells their names.
    """

    def __init__(self, tokenizer: Tokenizer) -> None:
        super().__init__()
        self.tokenizer = tokenizer
        first = [tokenizer.eos_id if tokenizer.pad_id is None else tokenizer.pad_id]
        first.append(tokenizer.eos_id)
        # For each of t2t's ids, the model's.
        self.rows = [*first, *(row for row in range(tokenizer.size) if row not in first)]
        self._ids = {row: id_ for id_, row in enumerate(self.rows)}

    @classmethod
    def from_file(cls, path: files.PathLike) -> Self:
        match files.read_json(path):
            case {"format_version": int(version)} if version > _FORMAT_VERSION:
                raise UserError(f"{path} needs a newer t2t.")
            case {"format_version": int(), "size": int(), "eos_id": int()} as stored:
                names = {field.name for field in dataclasses.fields(Tokenizer)}
                return cls(Tokenizer(**{name: stored[name] for name in names & stored.keys()}))
        raise UserError(f"{path} is not a pretrained model's vocabulary that t2t stored.")

    def store_to_file(self, filename: files.PathLike) -> None:
        files.write_json(filename, {"format_version": _FORMAT_VERSION, **vars(self.tokenizer)})

    def untidied(self) -> Self:
        """A model that learns from the user's text writes spaces as that text has them."""
        return type(self)(dataclasses.replace(self.tokenizer, tidies_spaces=False))

    def has_ids_of(self, other: Any) -> bool:
        return isinstance(other, PretrainedEncoder) and self._tokens == other._tokens

    @property
    def vocab_size(self) -> int:
        return len(self.rows)

    @functools.cached_property
    def unknown_id(self) -> int | None:
        return self.find(_UNKNOWN)

    def find(self, token: str) -> int | None:
        return self._token_ids.get(token)

    def id_of_row(self, row: int) -> int:
        if row not in self._ids:
            raise UserError(f"The model names the token {row!r}, which its vocabulary lacks.")
        return self._ids[row]

    def encode(self, s: str | bytes) -> list[int]:
        ids = []
        for row in self._library.encode(as_text(s)):
            id_ = self.id_of_row(row)
            ids += [id_] if id_ not in self._framing_ids else self._spelled(self._tokens[id_])
        return ids

    def decode(self, ids: Iterable[int], strip_extraneous: bool = False) -> str:
        """Special tokens give no text, wherever they stand."""
        rows = [self.rows[id_] for id_ in map(int, ids) if EOS_ID < id_ < len(self.rows)]
        text = self._library.decode(rows)
        return _ENGLISH_SPACES.sub(r"\1\2", text) if self.tokenizer.tidies_spaces else text

    def decode_list(self, ids: Iterable[int]) -> list[str]:
        return [self._tokens[id_] if 0 <= id_ < len(self.rows) else "" for id_ in map(int, ids)]

    def as_written(self) -> list[str]:
        """Returns what each id adds to a text, or "" if that is nothing fixed."""
        [before, *_] = [row for row in self._library.encode("a") if self._library.decode([row])]
        texts = (self._library.decode([before, row])[1:] for row in self.rows)
        return ["" if "\ufffd" in text else text for text in texts]

    def _spelled(self, token: str) -> list[int]:
        found = (self._token_ids.get(letter, self.unknown_id) for letter in token)
        return [id_ for id_ in found if id_ is not None]

    @functools.cached_property
    def _framing_ids(self) -> set[int | None]:
        return {PAD_ID, EOS_ID, self.find("<s>")}

    @functools.cached_property
    def _tokens(self) -> list[str]:
        return [self._library.token(row) for row in self.rows]

    @functools.cached_property
    def _token_ids(self) -> dict[str, int]:
        return {token: id_ for id_, token in enumerate(self._tokens) if token}

    @functools.cached_property
    def _library(self) -> "_Tokenizers | _SentencePiece | _Bytes":
        if self.tokenizer.tokenizers:
            return _Tokenizers(self.tokenizer.tokenizers)
        return _SentencePiece(self.tokenizer) if self.tokenizer.sentencepiece else _Bytes()

    def __reduce__(self) -> tuple[type, tuple[Tokenizer]]:
        return type(self), (self.tokenizer,)


def for_side(encoder: Any, side: str) -> Any:
    """Takes any encoder. Marian's cuts each side into pieces in its own way, with the same ids."""
    if isinstance(encoder, PretrainedEncoder) and len(encoder.tokenizer.sentencepiece) > 1:
        return PretrainedEncoder(dataclasses.replace(encoder.tokenizer, side=side))
    return encoder


class _Tokenizers:
    def __init__(self, description: str) -> None:
        library = import_extra("tokenizers", "pretrained")
        try:
            self._tokenizer = library.Tokenizer.from_str(description)
        except Exception as error:  # The library raises the bare class.
            raise UserError(f"The library tokenizers cannot read this one: {error}") from error
        # A file may keep these from the training that saved it.
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()

    def encode(self, text: str) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=False).ids

    def decode(self, rows: list[int]) -> str:
        return self._tokenizer.decode(rows)

    def token(self, row: int) -> str:
        return self._tokenizer.id_to_token(row) or ""


class _SentencePiece:
    """Special pieces, such as Marian's >>fra<<, are found before the model cuts the rest."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        import sentencepiece

        model = tokenizer.sentencepiece[0 if tokenizer.side == "inputs" else -1]
        self._processor: Any = sentencepiece.SentencePieceProcessor()
        self._processor.LoadFromSerializedProto(base64.b64decode(model))
        self._pieces, self._special = tokenizer.pieces, set(tokenizer.special_pieces)
        self._rows = {piece: row for row, piece in enumerate(tokenizer.pieces)}
        self._finder = re.compile(f"({'|'.join(map(re.escape, sorted(self._special)))})")

    def encode(self, text: str) -> list[int]:
        pieces: list[str] = []
        for part in self._finder.split(text):
            pieces += [part] if part in self._special else self._processor.encode_as_pieces(part)
        return [self._rows.get(piece, self._rows[_UNKNOWN]) for piece in pieces]

    def decode(self, rows: list[int]) -> str:
        pieces = [piece for piece in map(self.token, rows) if piece and piece not in self._special]
        # The model leaves the mark in pieces that only the other side's model has.
        return self._processor.decode_pieces(pieces).replace(_SPACE_MARK, " ").strip()

    def token(self, row: int) -> str:
        return self._pieces[row] if row < len(self._pieces) else ""


class _Bytes:
    def encode(self, text: str) -> list[int]:
        return [byte + _FIRST_BYTE for byte in text.encode()]

    def decode(self, rows: list[int]) -> str:
        return as_text(bytes(row - _FIRST_BYTE for row in rows if 0 <= row - _FIRST_BYTE < 256))

    def token(self, row: int) -> str:
        return f"<0x{row - _FIRST_BYTE:02X}>" if 0 <= row - _FIRST_BYTE < 256 else ""
