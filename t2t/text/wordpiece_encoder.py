"""Text as BERT's word pieces (Devlin et al., 2019), by the `tokenizers` library."""

import dataclasses
import json
from collections.abc import Iterable, Sequence
from typing import Any, Self

from t2t.errors import UserError, import_extra
from t2t.io import files
from t2t.text.text_encoder import EOS, TextEncoder, as_text, sample_lines

UNKNOWN, CLASS, SEPARATOR, MASK = "[UNK]", "[CLS]", "[SEP]", "[MASK]"
SPECIAL_PIECES = ("[PAD]", UNKNOWN, CLASS, SEPARATOR, MASK)
# Every vocabulary has them at these ids, after padding and EOS, so models can rely on them.
UNKNOWN_ID, CLASS_ID, SEPARATOR_ID, MASK_ID, FIRST_PIECE_ID = range(2, 7)
CONTINUATION = "##"
MAX_WORD_LENGTH = 100  # In characters. A longer word is unknown.
NO_TAB = "This model takes two texts with a tab between them"

_FORMAT_VERSION = 1


@dataclasses.dataclass(frozen=True)
class Spelling:
    """How text is changed before it is cut into pieces."""

    lowercase: bool = True
    strip_accents: bool = True
    split_cjk: bool = True


class WordPieceEncoder(TextEncoder):
    """`pieces` are a vocabulary's ordinary entries, which get the ids from `FIRST_PIECE_ID` on.

    A model reads the EOS as the last [SEP], and adds [CLS] itself. With `takes_pairs`, a text's
    first tab is the [SEP] between two. Of the special pieces, only [MASK] can be typed.
    """

    def __init__(
        self, pieces: Iterable[str], spelling: Spelling, takes_pairs: bool = False
    ) -> None:
        super().__init__()
        self.pieces = [piece for piece in pieces if piece not in SPECIAL_PIECES]
        self.spelling = spelling
        self.takes_pairs = takes_pairs
        self._entries = [SPECIAL_PIECES[0], EOS, *SPECIAL_PIECES[1:], *self.pieces]
        self._tokenizer = _tokenizer(spelling, self._entries)
        self._tokenizer.add_special_tokens([MASK])

    @classmethod
    def from_file(cls, path: files.PathLike) -> Self:
        match files.read_json(path):
            case {"format_version": int(version)} if version > _FORMAT_VERSION:
                raise UserError(f"{path} needs a newer t2t.")
            case {
                "lowercase": bool(lowercase),
                "strip_accents": bool(strip_accents),
                "split_cjk": bool(split_cjk),
                "takes_pairs": bool(takes_pairs),
                "pieces": list(pieces),
            } if all(isinstance(piece, str) for piece in pieces):
                return cls(pieces, Spelling(lowercase, strip_accents, split_cjk), takes_pairs)
        raise UserError(f"{path} is not a WordPiece vocabulary of t2t.")

    @classmethod
    def build_from_generator(
        cls, generator: Iterable[str], target_size: int, takes_pairs: bool = False
    ) -> Self:
        """Learns up to `target_size` uncased pieces, or as many as the characters need."""
        texts = sample_lines(generator)
        tokenizer = _tokenizer(Spelling(), [UNKNOWN])
        letters = tokenizer.normalizer.normalize_str("".join(set().union(*texts)))
        alphabet = sorted(set("".join(letters.split())))
        if not alphabet:
            raise UserError("There is no text to learn a vocabulary from.")
        inner = [one for one in alphabet if len(_words(tokenizer, f"a{one}")) == 1]
        trainer = import_extra("tokenizers.trainers", "pretrained").WordPieceTrainer(
            vocab_size=max(target_size - FIRST_PIECE_ID, 1),
            # Otherwise it numbers these at random, and the numbers break ties between merges.
            special_tokens=[*alphabet, *(CONTINUATION + one for one in inner)],
            show_progress=False,
        )
        tokenizer.train_from_iterator(texts, trainer)
        ids = tokenizer.get_vocab()
        return cls(sorted(ids, key=ids.__getitem__), Spelling(), takes_pairs)

    @property
    def vocab_size(self) -> int:
        return len(self._entries)

    def encode(self, s: str | bytes) -> list[int]:
        return self.encode_with_offsets(as_text(s))[0]

    def encode_with_offsets(self, text: str) -> tuple[list[int], list[tuple[int, int]]]:
        """Also returns the start and the end of each piece among the characters of `text`."""
        if not (self.takes_pairs and text.strip()):
            return self._encode_one(text, 0)
        if (tab := text.find("\t")) < 0:
            raise UserError(f"{NO_TAB}, not {text[:80]!r}.")
        first, first_offsets = self._encode_one(text[:tab], 0)
        second, second_offsets = self._encode_one(text[tab + 1 :], tab + 1)
        return [*first, SEPARATOR_ID, *second], [*first_offsets, (tab, tab + 1), *second_offsets]

    def decode(self, ids: Iterable[int], strip_extraneous: bool = False) -> str:
        """Gives words and punctuation with spaces between them, in the vocabulary's spelling."""
        text = "".join(self.as_written(id_) for id_ in map(int, ids))
        return text.replace("\t ", "\t").removeprefix(" ")

    def decode_list(self, ids: Iterable[int]) -> list[str]:
        return [self._entries[id_] if 0 <= id_ < self.vocab_size else "" for id_ in map(int, ids)]

    def as_written(self, id_: int) -> str:
        """What an id adds to a text. A piece that starts a word comes with a space before it."""
        if id_ == SEPARATOR_ID:
            return "\t"
        if not UNKNOWN_ID <= id_ < self.vocab_size or id_ == CLASS_ID:
            return ""
        piece = self._entries[id_]
        continues = piece.startswith(CONTINUATION) and piece != CONTINUATION
        return piece.removeprefix(CONTINUATION) if continues else f" {piece}"

    def words(self, text: str) -> list[str]:
        """Returns what is cut into pieces: words, punctuation marks and Chinese characters."""
        return _words(self._tokenizer, text)

    def store_to_file(self, filename: files.PathLike) -> None:
        stored = {
            "format_version": _FORMAT_VERSION,
            **dataclasses.asdict(self.spelling),
            "takes_pairs": self.takes_pairs,
            "pieces": self.pieces,
        }
        files.write_text(filename, json.dumps(stored, ensure_ascii=False, indent=0) + "\n")

    def _encode_one(self, text: str, start: int) -> tuple[list[int], list[tuple[int, int]]]:
        # Half a surrogate pair cannot reach the library, which drops what replaces it.
        valid = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        found = self._tokenizer.encode(valid, add_special_tokens=False)
        return found.ids, [(start + first, start + last) for first, last in found.offsets]


def _tokenizer(spelling: Spelling, entries: Sequence[str]) -> Any:
    library = import_extra("tokenizers", "pretrained")
    if not hasattr(library, "trainers"):
        raise UserError(
            f"t2t needs the trainers and offsets that tokenizers {library.__version__} lacks. "
            'Install t2t\'s pretrained extra: in a clone of t2t, pip install ".[pretrained]"'
        )
    ids = {entry: id_ for id_, entry in enumerate(entries)}
    tokenizer = library.Tokenizer(
        library.models.WordPiece(ids, unk_token=UNKNOWN, max_input_chars_per_word=MAX_WORD_LENGTH)
    )
    tokenizer.normalizer = library.normalizers.BertNormalizer(
        handle_chinese_chars=spelling.split_cjk,
        strip_accents=spelling.strip_accents,
        lowercase=spelling.lowercase,
    )
    tokenizer.pre_tokenizer = library.pre_tokenizers.BertPreTokenizer()
    return tokenizer


def _words(tokenizer: Any, text: str) -> list[str]:
    normal = tokenizer.normalizer.normalize_str(text)
    return [word for word, _ in tokenizer.pre_tokenizer.pre_tokenize_str(normal)]
