"""Reads the tokenizer of a model that writes text, as the `transformers` library stores it."""

import base64
import dataclasses
import json
import os
from typing import Any

from t2t.errors import UserError, import_extra
from t2t.io import files, hub
from t2t.text.pretrained_encoder import EXTENSION, PretrainedEncoder, Tokenizer

# By model type: the usual tokenizer class, and the ids of padding and EOS if the config has none.
_USUAL = {
    "bart": ("Bart", 1, 2),
    "gpt2": ("GPT2", None, 50256),
    "m2m_100": ("M2M100", 1, 2),
    "marian": ("Marian", 58100, 0),
    "mt5": ("T5", 0, 1),
    "t5": ("T5", 0, 1),
}
# All that these classes do to a text is in their tokenizer.json.
_FROM_JSON = ("Bart", "GPT2", "MT5", "Nllb", "PreTrained", "Roberta", "T5", "TokenizersBackend")
_SUPPORTED = {"language_codes": "m2m100", "legacy_behaviour": False, "separate_vocabs": False}
_SPECIAL = ("<s>", "</s>", "<pad>", "<unk>")
# Their tokens follow the pieces in this order, which the tokenizer's files need not record.
_M2M_LANGUAGES = """
    af am ar ast az ba be bg bn br bs ca ceb cs cy da de el en es et fa ff fi fr fy ga gd gl gu ha
    he hi hr ht hu hy id ig ilo is it ja jv ka kk km kn ko lb lg ln lo lt lv mg mk ml mn mr ms my ne
    nl no ns oc or pa pl ps pt ro ru sd si sk sl so sq sr ss su sv sw ta th tl tn tr uk ur uz vi wo
    xh yi yo zh zu
""".split()


def locate(source: str) -> str | None:
    """Returns a file that stands for the tokenizer, if `source` has one of these.

    `source` is hf://, a model's folder, a run folder, a data folder or t2t's copy of a tokenizer.
    """
    if source.endswith(f".{EXTENSION}") and not hub.is_address(source):
        return source
    if not hub.is_address(source):
        if not files.is_dir(source):
            return None
        for folder in (os.path.join(source, "vocabulary"), source):
            if own := files.list_dir(folder, f"*.{EXTENSION}"):
                return own[0]
    is_known = hub.read_object(source, "config.json").get("model_type") in _USUAL
    return hub.find(source, "config.json") if is_known else None


def read(source: str) -> PretrainedEncoder:
    """Takes what `locate` takes."""
    if not (path := locate(source)):
        raise UserError(f"{source} is no model of these types: {', '.join(_USUAL)}.")
    if path.endswith(f".{EXTENSION}"):
        return PretrainedEncoder.from_file(path)
    config, options = hub.read_object(source, "config.json"), _options(source)
    usual, pad_id, eos_id = _USUAL[config["model_type"]]
    named = str(options.get("tokenizer_class") or config.get("tokenizer_class") or usual)
    kind = named.removesuffix("Fast").removesuffix("Tokenizer")
    if options.get("auto_map"):
        raise UserError(f"{source} has a tokenizer with its own code (auto_map).")
    if kind not in (*_FROM_JSON, "ByT5", "M2M100", "Marian"):
        raise UserError(f"{source} has tokenizer_class={named}, which t2t lacks.")
    for key, supported in _SUPPORTED.items():
        if (options.get(key) or supported) != supported:
            raise UserError(f"{source} has a tokenizer with {key}={options[key]}, which t2t lacks.")

    size, eos_id = config.get("vocab_size"), config.get("eos_token_id", eos_id)
    pad_id = config.get("pad_token_id", pad_id) if pad_id is not None else None
    if not (isinstance(size, int) and all(one in range(size) for one in (eos_id, pad_id or 0))):
        raise UserError(f"{source} needs one eos_token_id and pad_token_id below its vocab_size.")
    tokenizer = Tokenizer(
        size,
        eos_id,
        None if pad_id == eos_id else pad_id,
        tidies_spaces=bool(options.get("clean_up_tokenization_spaces")),
    )
    if kind in _FROM_JSON and (text := _description(source, kind, options)):
        tokenizer = dataclasses.replace(tokenizer, tokenizers=text)
    elif kind != "ByT5":
        tokenizer = _with_sentencepiece(tokenizer, source, kind, options)
    return PretrainedEncoder(tokenizer)


def source_start(source: str, encoder: PretrainedEncoder) -> list[int]:
    """Returns the ids that the tokenizer puts before a text, such as BART's <s>."""
    if not encoder.tokenizer.tokenizers:
        return []
    tokenizer = import_extra("tokenizers", "pretrained").Tokenizer.from_str(
        encoder.tokenizer.tokenizers
    )
    tokenizer.no_padding()
    framed = tokenizer.encode("a")
    return list(map(encoder.id_of_row, framed.ids[: framed.special_tokens_mask.index(0)]))


def _options(source: str) -> dict[str, Any]:
    tokens = hub.read_object(source, "special_tokens_map.json", is_rare=True)
    return tokens | hub.read_object(source, "tokenizer_config.json")


def _description(source: str, kind: str, options: dict[str, Any]) -> str | None:
    """Returns tokenizer.json, or its like for the two files of an older byte-level BPE."""
    if stored := hub.read_object(source, "tokenizer.json"):
        return json.dumps(stored, ensure_ascii=False)
    if kind not in ("Bart", "GPT2", "Roberta"):
        return None
    library = import_extra("tokenizers", "pretrained")
    paths = (_needed(source, name) for name in ("vocab.json", "merges.txt"))
    tokenizer = library.ByteLevelBPETokenizer(*paths, bool(options.get("add_prefix_space")))
    names = [*_SPECIAL, "<mask>"] if kind != "GPT2" else ["<|endoftext|>"]
    tokenizer.add_special_tokens([one for one in names if tokenizer.token_to_id(one) is not None])
    if kind != "GPT2":
        end, start = ((one, tokenizer.token_to_id(one)) for one in ("</s>", "<s>"))
        tokenizer.post_processor = library.processors.RobertaProcessing(end, start)
    return tokenizer.to_str()


def _with_sentencepiece(
    tokenizer: Tokenizer, source: str, kind: str, options: dict[str, Any]
) -> Tokenizer:
    import sentencepiece

    names = {"Marian": ["source.spm", "target.spm"], "M2M100": ["sentencepiece.bpe.model"]}
    if kind not in (*names, "T5", "MT5"):
        raise UserError(f"{source} has no tokenizer.json.")
    paths = [_needed(source, name) for name in names.get(kind, ["spiece.model"])]
    try:
        first, *_ = [sentencepiece.SentencePieceProcessor(model_file=path) for path in paths]
    except (OSError, RuntimeError) as error:
        raise UserError(f"{source} has a damaged SentencePiece model: {error}") from error
    added = [f"__{code}__" for code in _M2M_LANGUAGES if kind == "M2M100"]
    if kind in names:
        rows = hub.read_object(source, "vocab.json")
    else:
        rows = {first.id_to_piece(row): row for row in range(first.get_piece_size())}
        added = [f"<extra_id_{n}>" for n in reversed(range(options.get("extra_ids", 100)))]
    if "<unk>" not in rows:
        raise UserError(f"{source} has no vocab.json with the piece <unk>.")
    rows |= {one: len(rows) + n for n, one in enumerate(one for one in added if one not in rows)}
    listed = options.get("added_tokens_decoder") or {}
    rows |= {one["content"]: int(row) for row, one in listed.items()}
    by_row = {row: piece for piece, row in rows.items()}
    tags = (piece for piece in rows if piece.startswith(">>") and piece.endswith("<<"))
    return dataclasses.replace(
        tokenizer,
        sentencepiece=[base64.b64encode(files.read_bytes(path)).decode() for path in paths],
        pieces=[by_row.get(row, "") for row in range(tokenizer.size)],
        special_pieces=sorted(rows.keys() & {*_SPECIAL, *added, *tags}),
    )


def _needed(source: str, name: str) -> str:
    if path := hub.find(source, name):
        return files.local_copy(path)
    raise UserError(f"{source} lacks {name}, a part of its tokenizer.")
