"""Text as the pieces of a SentencePiece model (Kudo and Richardson, 2018)."""

import io
from collections.abc import Iterable, Sequence
from typing import Any, Self

from t2t.errors import UserError
from t2t.io import files
from t2t.text.text_encoder import (
    EOS,
    EOS_ID,
    NUM_RESERVED_TOKENS,
    PAD,
    PAD_ID,
    TextEncoder,
    as_text,
    reserved_name,
    sample_lines,
)

_FIXED_PIECES = NUM_RESERVED_TOKENS + 2 + 256  # With <unk>, the space and the bytes.


class SentencePieceEncoder(TextEncoder):
    """Keeps a model's ids if 0 and 1 are its padding and EOS, and adds 2 to them otherwise."""

    def __init__(self, filename: files.PathLike | None = None, model: bytes = b"") -> None:
        import sentencepiece

        super().__init__()
        self._model = files.read_bytes(filename) if filename else model
        self._processor: Any = sentencepiece.SentencePieceProcessor()
        try:
            self._processor.LoadFromSerializedProto(self._model)
        except (RuntimeError, ValueError) as error:
            raise UserError(f"{filename} is not a SentencePiece model.") from error
        has_our_ids = (self._processor.pad_id(), self._processor.eos_id()) == (PAD_ID, EOS_ID)
        self._offset = 0 if has_our_ids else NUM_RESERVED_TOKENS

    @classmethod
    def build_from_generator(
        cls,
        generator: Iterable[str],
        target_size: int,
        model_type: str = "unigram",
        tags: Sequence[str] = (),
    ) -> Self:
        """Learns up to `target_size` pieces, or one for each character if those are more.

        The model leaves text as it is, and spells unknown characters as bytes. With `model_type`
        "char", a piece is one character. Each of the `tags` is one piece.
        """
        import sentencepiece

        lines = sample_lines(generator)
        if not lines:
            raise UserError("There is no text to learn a vocabulary from.")
        # A unigram model puts a space before the text, which would otherwise be a piece too.
        symbols = [*tags, *(f"\u2581{tag}" for tag in tags if model_type != "char")]
        options: dict[str, Any] = {"user_defined_symbols": symbols} if symbols else {}
        model = io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(lines),
            model_writer=model,
            model_type=model_type,
            vocab_size=max(target_size, _FIXED_PIECES + len(symbols) + len(set().union(*lines))),
            hard_vocab_limit=False,
            character_coverage=1.0,
            byte_fallback=True,
            normalization_rule_name="identity",
            remove_extra_whitespaces=False,
            add_dummy_prefix=model_type != "char",
            pad_id=PAD_ID,
            pad_piece=PAD,
            eos_id=EOS_ID,
            eos_piece=EOS,
            unk_id=NUM_RESERVED_TOKENS,
            bos_id=-1,
            num_threads=4,  # Fixed, since the result depends on it.
            minloglevel=2,
            **options,
        )
        return cls(model=model.getvalue())

    @property
    def vocab_size(self) -> int:
        return self._offset + self._processor.get_piece_size()

    def encode(self, s: str | bytes) -> list[int]:
        ids = self._processor.encode(as_text(s))
        return [id_ + self._offset for id_ in ids] if self._offset else ids

    def decode(self, ids: Iterable[int], strip_extraneous: bool = False) -> str:
        """Reserved ids give no text, wherever they stand."""
        pieces = range(NUM_RESERVED_TOKENS, self.vocab_size)
        return self._processor.decode([i - self._offset for i in map(int, ids) if i in pieces])

    def decode_list(self, ids: Iterable[int]) -> list[str]:
        return [self._piece(id_) if 0 <= id_ < self.vocab_size else "" for id_ in map(int, ids)]

    def store_to_file(self, filename: files.PathLike) -> None:
        with files.atomic_write(filename) as file:
            file.write(self._model)

    def _piece(self, id_: int) -> str:
        if id_ < NUM_RESERVED_TOKENS:
            return reserved_name(id_)
        return self._processor.id_to_piece(id_ - self._offset)
