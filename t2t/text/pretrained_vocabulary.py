"""Finds and reads the WordPiece vocabulary of a pretrained model, a run or a data folder."""

import os
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from t2t.errors import UserError
from t2t.io import files, hub, lines
from t2t.text.wordpiece_encoder import (
    CONTINUATION,
    MAX_WORD_LENGTH,
    SPECIAL_PIECES,
    Spelling,
    WordPieceEncoder,
)

_OWN = ".wordpiece"
_PARTS = {"model": "WordPiece", "normalizer": "BertNormalizer", "pre_tokenizer": "BertPreTokenizer"}
# The classes of `transformers` that are BERT's under another name.
_BERT_CLASSES = re.compile(
    "(Bert|ConvBert|DistilBert|Electra|LayoutLM|Lxmert|MobileBert|Realm|RetriBert|SqueezeBert"
    "|DPR(ContextEncoder|QuestionEncoder|Reader))Tokenizer(Fast|Legacy)?"
)
_JSON_CLASSES = ("PreTrainedTokenizerFast", "TokenizersBackend")  # They are their tokenizer.json.
_ROLES = ("pad_token", "unk_token", "cls_token", "sep_token", "mask_token")
# Settings that change the ids, each with the one value that t2t supports.
_SUPPORTED = {
    **dict(zip(_ROLES, SPECIAL_PIECES, strict=True)),
    "clean_text": True,
    "do_basic_tokenize": True,
    "max_input_chars_per_word": MAX_WORD_LENGTH,
    "wordpieces_prefix": CONTINUATION,
}
_TOKEN_LISTS = ("additional_special_tokens", "extra_special_tokens", "never_split")
_PAIR = [("[CLS]", 0), ("A", 0), ("[SEP]", 0), ("B", 1), ("[SEP]", 1)]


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
    path = hub.find(source, "tokenizer.json") or hub.find(source, "vocab.txt")
    _settings(source, path or "")  # Another tokenizer's vocab.txt would pass for a list of words.
    return path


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

    entries, options = _from_json(path) if path.endswith(".json") else (_lines(path), {})
    if missing := [piece for piece in SPECIAL_PIECES if piece not in entries]:
        raise UserError(f"{path} is not a vocabulary of BERT: it lacks {missing[0]}.")
    model_dir = source if is_model else os.path.dirname(path)
    options |= _settings(model_dir, path)  # As in `transformers`, these come first.
    has_capitals = any(map(_is_capitalised_word, entries))
    lowercase = bool(options.get("do_lower_case", not has_capitals))
    strip_accents = (
        lowercase if options.get("strip_accents") is None else bool(options["strip_accents"])
    )
    split_cjk = bool(options.get("tokenize_chinese_chars", True))
    return Vocabulary(entries, Spelling(lowercase, strip_accents, split_cjk))


def _settings(model_dir: str, path: str) -> dict[str, Any]:
    """Returns what a model's files say of its tokenizer, if that is one that t2t supports."""

    def stored(name: str) -> dict[str, Any]:
        found = hub.find(model_dir, name, is_rare=name != "tokenizer_config.json")
        return _object(files.read_json(found)) if found else {}

    settings = stored("tokenizer_config.json")
    name = settings.get("tokenizer_class") or stored("config.json").get("tokenizer_class")
    is_its_json = name in _JSON_CLASSES and path.endswith(".json")
    if name and not (is_its_json or _BERT_CLASSES.fullmatch(str(name))):
        raise UserError(
            f"{model_dir or path} has tokenizer_class={name}, which splits text in its own way. "
            "t2t has only BertTokenizer, which would give this model the wrong ids."
        )
    if settings.get("auto_map"):
        raise UserError(f"{model_dir or path} has a tokenizer with its own code (auto_map).")
    options = stored("special_tokens_map.json") | settings
    added = [*stored("added_tokens.json"), *_object(options.get("added_tokens_decoder")).values()]
    for key in _TOKEN_LISTS:
        tokens = options.get(key) or []
        _check_tokens(
            model_dir or path, key, tokens.values() if isinstance(tokens, dict) else tokens
        )
    _check_tokens(model_dir or path, "added tokens", added)
    _check_values(model_dir or path, options)
    return {} if is_its_json else settings


def _check_tokens(source: str, name: str, tokens: Iterable[Any]) -> None:
    if others := [token for token in map(_content, tokens) if token not in SPECIAL_PIECES]:
        raise UserError(f"{source} has {name}, such as {others[0]!r}, which t2t lacks.")


def _check_values(source: str, settings: dict[str, Any]) -> None:
    for key, supported in _SUPPORTED.items():
        if (value := _content(settings.get(key))) not in (None, supported):
            raise UserError(f"{source} has {key}={value}, and t2t's tokenizer has {supported}.")


def _content(token: Any) -> Any:
    return token.get("content") if isinstance(token, dict) else token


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
    _check_tokens(path, "added tokens", stored.get("added_tokens") or [])
    _check_values(path, normalizer | model)
    template = _object(stored.get("post_processor")).get("pair")
    parts_of_pair = (_object(one) for part in template or [] for one in _object(part).values())
    if template and [(one.get("id"), one.get("type_id")) for one in parts_of_pair] != _PAIR:
        raise UserError(f"{path} has a post_processor that frames texts otherwise than BERT does.")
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
