"""A transition-based constituency parser on a Transformer's layers."""

from collections.abc import Mapping
from typing import Any

from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.models import transformer
from t2t.text import trees
from t2t.text.subword_encoder import SubwordTextEncoder
from t2t.text.text_encoder import NUM_RESERVED_TOKENS
from t2t.text.token_encoder import TokenTextEncoder

SPACE, LETTER, OTHER, NOTHING = "s", "l", "o", "-"  # The kinds of character.


def _kind(character: str) -> str:
    if not character:
        return NOTHING
    # A backslash and a semicolon enclose the escape of a rare letter.
    is_letter = character.isalnum() or character in "\\;"
    return SPACE if character.isspace() else LETTER if is_letter else OTHER


def _describe_ids(hparams: HParams, encoders: Mapping[str, Any]) -> None:
    """The model sees only ids, so it gets strings with one character about each id."""
    words, labels = encoders.get("inputs"), encoders.get("targets")
    if not (isinstance(words, SubwordTextEncoder) and isinstance(labels, TokenTextEncoder)):
        raise UserError(
            "transformer_parser needs subwords as inputs and a flat tree of whole labels as "
            "targets, as parsing_icepahc has them. For other data, give --model=transformer."
        )
    tokens = labels.decode_list(range(labels.vocab_size))
    events = trees.flat_events(tokens, trees.phrase_labels(tokens))
    # An EOS counts as one more word, with one more tag.
    pieces = ["", " . ", *words.all_subtoken_strings[NUM_RESERVED_TOKENS:]]
    texts = [piece.removesuffix("_") for piece in pieces]
    tables = {
        "label_kinds": (kind for kind, _ in events),
        "subword_firsts": (_kind(text[:1]) for text in texts),
        "subword_lasts": (_kind(text[-1:]) for text in texts),
        "subword_ends_token": (str(int(piece.endswith("_"))) for piece in pieces),
        "subword_inner_words": (str(min(len(f"x{text}".split()) - 1, 9)) for text in texts),
    }
    for key, table in tables.items():
        setattr(hparams, key, "".join(table))


FAMILY = transformer.FAMILY.but(
    refused={"prepend_mode": ("none", "a sentence before its tree")},
    fit_to_encoders=_describe_ids,
    ctranslate2=None,
)
