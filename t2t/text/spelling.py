"""What each id of any encoder spells, and which ids spell a given term."""

import re
import unicodedata
from collections.abc import Callable
from typing import Any

from t2t.io.tmx import UNSPACED
from t2t.text.pretrained_encoder import PretrainedEncoder
from t2t.text.sentencepiece_encoder import SentencePieceEncoder
from t2t.text.subword_encoder import SubwordTextEncoder
from t2t.text.text_encoder import EOS_ID, NUM_RESERVED_TOKENS
from t2t.text.token_encoder import TokenTextEncoder
from t2t.text.wordpiece_encoder import WordPieceEncoder

ENDS_WORD, STARTS_WORD = 1, 2  # Bits. Either one marks a word boundary between two tokens.

# A letter, a digit, an underscore or a combining mark of a script with spaces.
LETTER = rf"(?:[^\W{UNSPACED}]|[\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u0900-\u0963\u0966-\u0dff])"
WORD = re.compile(rf"{LETTER}+|\S")  # Any other character counts as a word.

# An underscore ends a token. A backslash and a semicolon enclose the escape of a rare letter.
_SUBWORD_MARKS = str.maketrans("_\\;", " aa")
_IS_LETTER = re.compile(LETTER).match
_SPECIAL_PIECE = re.compile(r"<(0x..|unk|/?s)>")


def pieces(encoder: Any) -> list[str]:
    """What each id adds to a text, or "" if that is nothing fixed. Empty for other encoders."""
    if isinstance(encoder, PretrainedEncoder):
        return encoder.as_written()
    if isinstance(encoder, WordPieceEncoder):
        return [encoder.as_written(id_) for id_ in range(encoder.vocab_size)]
    if isinstance(encoder, SentencePieceEncoder):
        listed = encoder.decode_list(range(encoder.vocab_size))
        return ["" if _SPECIAL_PIECE.fullmatch(one) else one.replace("▁", " ") for one in listed]
    is_listed = isinstance(encoder, SubwordTextEncoder | TokenTextEncoder)
    if is_listed and not getattr(encoder, "_reverse", False):
        return encoder.decode_list(range(encoder.vocab_size))
    return []


def word_edges(encoder: Any, size: int) -> bytes:
    """Returns the bits `ENDS_WORD` and `STARTS_WORD` of each of `size` ids."""
    ids = range(NUM_RESERVED_TOKENS, encoder.vocab_size)
    if isinstance(encoder, TokenTextEncoder):
        texts = [" "] * len(ids)
    else:
        texts = pieces(encoder)[NUM_RESERVED_TOKENS:] or [encoder.decode([id_]) for id_ in ids]
    if isinstance(encoder, SubwordTextEncoder):
        texts = [one.translate(_SUBWORD_MARKS) for one in texts]

    def is_edge(character: str) -> bool:
        return character not in ("", "\ufffd") and not _IS_LETTER(character)

    edges = [0] * NUM_RESERVED_TOKENS
    edges[EOS_ID] = STARTS_WORD
    edges += [ENDS_WORD * is_edge(one[-1:]) + STARTS_WORD * is_edge(one[:1]) for one in texts]
    return bytes(edges[:size]).ljust(size, b"\0")


def term_pattern(
    term: str, encode: Callable[[str], list[int]], encoder: Any, edges: bytes
) -> tuple[tuple[int, ...], str]:
    """Returns the ids of a term within a text, and what they spell, which lacks unknown letters.

    Where the ids alone do not make whole words, `-ENDS_WORD` or `-STARTS_WORD` stands beside them.
    """
    ids = encode(term)
    if getattr(encoder, "unknown_id", None) in ids:
        # No model would write that token. A letter without its accent is the nearest that it knows.
        letters = (
            one if encoder.unknown_id not in encode(one) else unicodedata.normalize("NFKD", one)[0]
            for one in term
        )
        ids = encode(term := encoder.decode(encode("".join(letters))).strip())
    if not (spelled := encoder.decode(ids).strip()):
        return (), ""
    if not isinstance(encoder, TokenTextEncoder):
        ids = _within_text(term, spelled, encode, encoder) or ids
    needs_start = _IS_LETTER(spelled[0]) and not edges[ids[0]] & STARTS_WORD
    needs_end = _IS_LETTER(spelled[-1]) and not edges[ids[-1]] & ENDS_WORD
    return (*[-ENDS_WORD] * bool(needs_start), *ids, *[-STARTS_WORD] * bool(needs_end)), spelled


def _within_text(
    term: str, spelled: str, encode: Callable[[str], list[int]], encoder: Any
) -> list[int]:
    """Alone, a term may lack the mark of the space before it, or get one that its script lacks."""
    space = "" if re.match(f"[{UNSPACED}]", term) else " "
    try:
        ids = encode(f"0{space}{term}{space}0")
    except ValueError:
        return []
    starts = [encoder.decode(ids[:count]).rstrip() for count in range(len(ids) + 1)]
    whole = f"0{space}{spelled}"
    if "0" not in starts or whole not in starts:
        return []
    return ids[len(starts) - 1 - starts[::-1].index("0") : starts.index(whole)]
