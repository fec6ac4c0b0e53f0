"""Keeps the built-in encoders in a run folder or an export, as JSON and vocabulary files."""

import os
from collections.abc import Mapping
from typing import Any

from t2t.errors import UserError
from t2t.io import files
from t2t.text.byte_encoder import ByteTextEncoder
from t2t.text.character_encoder import CharacterEncoder
from t2t.text.class_label_encoder import ClassLabelEncoder, OneHotClassLabelEncoder
from t2t.text.image_encoder import ImageEncoder
from t2t.text.pretrained_encoder import PretrainedEncoder
from t2t.text.real_encoder import RealEncoder
from t2t.text.sentencepiece_encoder import SentencePieceEncoder
from t2t.text.subword_encoder import SubwordTextEncoder
from t2t.text.text_encoder import TextEncoder
from t2t.text.token_encoder import TokenTextEncoder
from t2t.text.wordpiece_encoder import WordPieceEncoder

# The type in the JSON, and the extension of the vocabulary's file.
_STORED_AS_FILES = {
    SubwordTextEncoder: ("subword", "subwords"),
    SentencePieceEncoder: ("sentencepiece", "sentencepiece"),
    WordPieceEncoder: ("wordpiece", "wordpiece"),
    PretrainedEncoder: ("pretrained", "pretrained"),
    TokenTextEncoder: ("token", "tokens"),
}


def save_encoder(encoder: Any, folder: files.PathLike, stem: str) -> dict[str, Any] | None:
    """Writes any vocabulary to `folder`, named after `stem`, and returns what loading needs.

    Returns None for any other class than the built-in ones, since its code cannot be stored.
    """
    kind = type(encoder)
    if kind in _STORED_AS_FILES:
        name, extension = _STORED_AS_FILES[kind]
        spec: dict[str, Any] = {"type": name, "file": f"{stem}.{extension}"}
        encoder.store_to_file(os.path.join(folder, spec["file"]))
        if kind is TokenTextEncoder:
            spec["reverse"], spec["replace_oov"] = bool(encoder._reverse), encoder._replace_oov
            spec["num_reserved_ids"] = encoder.num_reserved_ids
        return spec
    if kind in (ClassLabelEncoder, OneHotClassLabelEncoder):
        name = "class_label" if kind is ClassLabelEncoder else "one_hot_class_label"
        labels = encoder.decode_list(range(encoder.vocab_size))
        return {"type": name, "labels": [str(label) for label in labels]}
    if kind is ImageEncoder:
        spec = {"type": "image", "shape": [encoder.height, encoder.width, encoder.channels]}
        # Without a range there is no key, so that stored fingerprints still match.
        return spec | ({"pixel_range": list(encoder.pixel_range)} if encoder.pixel_range else {})
    if kind is RealEncoder:
        return {"type": "real"}
    if kind is CharacterEncoder:
        return {"type": "character", "alphabet": encoder.alphabet}
    if kind in (ByteTextEncoder, TextEncoder):
        name = "byte" if kind is ByteTextEncoder else "integer"
        return {"type": name, "num_reserved_ids": encoder.num_reserved_ids}
    return None


def load_encoder(spec: Mapping[str, Any], folder: files.PathLike) -> Any:
    """Rebuilds the encoder for which `save_encoder` returned `spec`."""
    match spec:
        case {"type": "subword", "file": str(name)}:
            return SubwordTextEncoder(_inside(folder, name))
        case {"type": "sentencepiece", "file": str(name)}:
            return SentencePieceEncoder(_inside(folder, name))
        case {"type": "wordpiece", "file": str(name)}:
            return WordPieceEncoder.from_file(_inside(folder, name))
        case {"type": "pretrained", "file": str(name)}:
            return PretrainedEncoder.from_file(_inside(folder, name))
        case {"type": "token", "file": str(name), "num_reserved_ids": int(reserved)}:
            return TokenTextEncoder(
                _inside(folder, name),
                reverse=spec.get("reverse", False),
                replace_oov=spec.get("replace_oov"),
                num_reserved_ids=reserved,
            )
        case {"type": "class_label", "labels": list(labels)}:
            return ClassLabelEncoder(labels)
        case {"type": "one_hot_class_label", "labels": list(labels)}:
            return OneHotClassLabelEncoder(labels)
        case {"type": "image", "shape": [height, width, int(channels)]}:
            return ImageEncoder(0, height, width, channels, spec.get("pixel_range"))
        case {"type": "character", "alphabet": str(alphabet)}:
            return CharacterEncoder(alphabet)
        case {"type": "real"}:
            return RealEncoder()
        case {"type": "byte", "num_reserved_ids": int(reserved)}:
            return ByteTextEncoder(reserved)
        case {"type": "integer", "num_reserved_ids": int(reserved)}:
            return TextEncoder(reserved)
    raise UserError(f"{folder} describes an encoder that this version of t2t lacks: {spec}.")


def _inside(folder: files.PathLike, name: str) -> str:
    if os.path.isabs(name) or os.pardir in name.replace("\\", "/").split("/"):
        raise UserError(f"{folder} names a vocabulary outside itself: {name}.")
    return os.path.join(folder, name)
