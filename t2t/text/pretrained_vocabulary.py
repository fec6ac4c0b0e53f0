"""Finds and reads the WordPiece vocabulary of a pretrained model, a run or a data folder."""

import os
from typing import Any, NamedTuple

from t2t.errors import UserError
from t2t.io import files, hub, lines
from t2t.text.wordpiece_encoder import CONTINUATION, SPECIAL_PIECES, Spelling, WordPieceEncoder

_OWN = ".wordpiece"
_PARTS = {"model": "WordPiece", "normalizer": "BertNormalizer", "pre_tokenizer": "BertPreTokenizer"}


class Vocabulary(NamedTuple):
    entries: list[str]  # In the order of its file, and so of a pretrained model's embeddings.
    spelling: Spelling

    @property
    def pieces(self) -> list[str]:
        return [entry for entry in self.entries if entry not in SPECIAL_PIECES]


def locate(source: str) -> str | None:
    """Returns the vocabulary's file, for hf:// or a folder."""
    if not hub.is_address(source):
        for folder in (os.path.join(source, "vocabulary"), source):
            if own := files.list_dir(folder, f"*{_OWN}"):
                return own[0]
    return hub.find(source, "tokenizer.json") or hub.find(source, "vocab.txt")


def is_wordpiece(path: str) -> bool:
    if path.endswith(_OWN) or os.path.basename(path) == "tokenizer.json":
        return True
    if not lines.is_text(path):
        return False
    entries = _lines(path)
    return set(SPECIAL_PIECES) <= set(entries) and any(map(_continues, entries))


def read(source: str) -> Vocabulary:
    """Takes the vocabulary's file, or what `locate` takes."""
    is_model = hub.is_address(source) or files.is_dir(source)
    path = locate(source) if is_model else source
    if path is None:
        raise UserError(f"{source} has neither tokenizer.json nor vocab.txt.")
    if path.endswith(_OWN):
        encoder = WordPieceEncoder.from_file(path)
        return Vocabulary(encoder.pieces, encoder.spelling)

    entries, told = _from_json(path) if path.endswith(".json") else (_lines(path), {})
    if missing := [piece for piece in SPECIAL_PIECES if piece not in entries]:
        raise UserError(f"{path} is not a vocabulary of BERT: it lacks {missing[0]}.")
    home = source if is_model else os.path.dirname(path)
    if settings := hub.find(home, "tokenizer_config.json"):
        told |= _object(files.read_json(settings))  # As in `transformers`, these come first.
    has_capitals = any(map(_is_capitalised_word, entries))
    lowercase = bool(told.get("do_lower_case", not has_capitals))
    strip_accents = lowercase if told.get("strip_accents") is None else bool(told["strip_accents"])
    split_cjk = bool(told.get("tokenize_chinese_chars", True))
    return Vocabulary(entries, Spelling(lowercase, strip_accents, split_cjk))


def _lines(path: str) -> list[str]:
    entries = [line.strip(" \t") for line in lines.read_lines(path)]
    while entries and not entries[-1]:
        entries.pop()
    return entries


def _from_json(path: str) -> tuple[list[str], dict[str, Any]]:
    """Returns the entries, and the settings under their names in tokenizer_config.json."""
    stored = _object(files.read_json(path))
    parts = {part: _object(stored.get(part)) for part in _PARTS}
    model, normalizer = parts["model"], parts["normalizer"]
    model.setdefault("type", "WordPiece" if "max_input_chars_per_word" in model else None)
    for part, kind in _PARTS.items():
        if parts[part].get("type") != kind:
            raise UserError(f"{path} is not a tokenizer of BERT: its {part} is no {kind}.")
    ids = _object(model.get("vocab"))
    if not ids or {id_ for id_ in ids.values() if isinstance(id_, int)} != set(range(len(ids))):
        raise UserError(f"{path} does not number its pieces from 0 on without a gap.")
    added = [_object(token).get("content") for token in stored.get("added_tokens") or []]
    if others := [token for token in added if token not in SPECIAL_PIECES]:
        raise UserError(f"{path} has added tokens, such as {others[0]!r}, which t2t lacks.")
    if model.get("continuing_subword_prefix", CONTINUATION) != CONTINUATION:
        raise UserError(f"{path} does not mark the later pieces of a word with {CONTINUATION}.")
    return sorted(ids, key=ids.__getitem__), {
        "do_lower_case": normalizer.get("lowercase", True),
        "strip_accents": normalizer.get("strip_accents"),
        "tokenize_chinese_chars": normalizer.get("handle_chinese_chars", True),
    }


def _object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _continues(entry: str) -> bool:
    return entry.startswith(CONTINUATION)


def _is_capitalised_word(entry: str) -> bool:
    return entry.isalpha() and entry != entry.lower()
