"""The vocabularies of the problems for users' own files, which their file names describe.

A name is `vocab.PROBLEM[.inputs|.targets][.SIZE].KIND`. Without a side, it serves all sides.
"""

import collections
import itertools
import logging
import os
import re
import unicodedata
from collections.abc import Iterable
from typing import Any

from t2t.data_generators import vocabularies
from t2t.errors import UserError
from t2t.io import files, hub, lines
from t2t.io.progress import track
from t2t.text import hub_tokenizers, markup, pretrained_vocabulary
from t2t.text.pretrained_encoder import EXTENSION as PRETRAINED
from t2t.text.pretrained_encoder import PretrainedEncoder
from t2t.text.sentencepiece_encoder import SentencePieceEncoder
from t2t.text.subword_encoder import SubwordTextEncoder
from t2t.text.text_encoder import read_tokens, read_vocabulary, write_vocabulary
from t2t.text.token_encoder import TokenTextEncoder
from t2t.text.wordpiece_encoder import WordPieceEncoder

logger = logging.getLogger(__name__)

SHARED = ""
SUBWORDS, SENTENCEPIECE, CHARACTERS, TOKENS = "subwords", "sentencepiece", "characters", "tokens"
WORDPIECE = "wordpiece"

_MAX_SUBWORD_LENGTH = 200
_TEXTS_TO_CHECK, _MAX_UNKNOWN_SHARE = 50_000, 0.005
_UNKNOWN_TOKENS = ("<UNK>", "<unk>", "[UNK]", "UNK")
_SUBWORDS_FOR_PADDING = ("<pad>_", "<pad>", "")  # The last two are in old vocabularies.
_KINDS = "|".join([SUBWORDS, SENTENCEPIECE, CHARACTERS, TOKENS, WORDPIECE, PRETRAINED])
_NAME = rf"(?:\.(inputs|targets))?(?:\.\d+)?\.(?:{_KINDS})"


def find(data_dir: str, problem: str) -> dict[str, str]:
    """Returns the paths of a problem's vocabularies, by side or under `SHARED`."""
    found: list[tuple[str, str]] = []
    for path in files.list_dir(data_dir):
        if name := re.fullmatch(re.escape(f"vocab.{problem}") + _NAME, os.path.basename(path)):
            found.append((name[1] or SHARED, path))
    by_side = dict(found)
    if len(found) > 1 and (len(by_side) < len(found) or SHARED in by_side):
        names = ", ".join(os.path.basename(path) for _, path in found)
        raise UserError(f"{data_dir} has several vocabularies. Keep one: {names}.")
    return by_side


def kind_of(path: str) -> str:
    return path.rpartition(".")[2]


def load(path: str, kind: str | None = None) -> Any:
    kind = kind or kind_of(path)
    if kind == SUBWORDS:
        return SubwordTextEncoder(path)
    if kind == WORDPIECE:
        return WordPieceEncoder.from_file(path)
    if kind == PRETRAINED:
        return PretrainedEncoder.from_file(path)
    if kind == TOKENS:
        entries = set(map(str.strip, lines.read_lines(path, "utf-8")))
        unknown = next((token for token in _UNKNOWN_TOKENS if token in entries), None)
        return TokenTextEncoder(path, replace_oov=unknown)
    return SentencePieceEncoder(path)


def default_size(base: int, alphabet_size: int) -> int:
    """Each character takes an id, so a large alphabet comes on top of the `base` size."""
    return base + alphabet_size if 4 * alphabet_size > base else base


def build(
    stem: str,
    kind: str,
    size: int,
    texts: Iterable[str],
    takes_pairs: bool = False,
    tags: Iterable[str] = (),
) -> Any:
    """Learns a vocabulary, stores it under `stem` and returns it.

    `takes_pairs` says that each text is two, with a tab between them. Each of the `tags` gets
    an id of its own.
    """
    texts = track(texts, "Reading text for the vocabulary", unit="lines")
    # A vocabulary file cannot hold a line break, so those are left to be spelled with escapes.
    texts = (text.replace("\r", " ").replace("\n", " ") for text in texts)
    encoder: Any
    if kind == SUBWORDS:
        encoder = SubwordTextEncoder.build_from_generator(texts, size, _MAX_SUBWORD_LENGTH)
        encoder.add_tags(tags)
    elif kind == WORDPIECE:
        encoder = WordPieceEncoder.build_from_generator(texts, size, takes_pairs)
    else:
        model_type = "char" if kind == CHARACTERS else "unigram"
        encoder = SentencePieceEncoder.build_from_generator(texts, size, model_type, list(tags))
    path = f"{stem}.{kind}" if kind == CHARACTERS else f"{stem}.{size}.{kind}"
    encoder.store_to_file(path)
    unit = {SUBWORDS: SUBWORDS, CHARACTERS: "characters and bytes"}.get(kind, "pieces")
    logger.info("Built a vocabulary of %s %s.", f"{encoder.vocab_size:,}", unit)
    return load(path)


def source_file(given: str) -> str:
    """Returns the file that --vocab_file stands for, which may name a model or a run."""
    if not (hub.is_address(given) or files.is_dir(given)):
        return given
    if path := hub_tokenizers.locate(given) or pretrained_vocabulary.locate(given):
        return path
    raise UserError(
        f"{given} has no pretrained model's tokenizer and no WordPiece vocabulary. "
        "For any other kind, name the vocabulary's file."
    )


def adopt(stem: str, given: str, takes_pairs: bool = False) -> Any:
    """Copies a user's vocabulary to `stem`, and returns it."""
    encoder: Any
    if hub_tokenizers.locate(given):
        kind, encoder = PRETRAINED, hub_tokenizers.read(given).untidied()
        encoder.store_to_file(f"{stem}.{kind}")
    elif pretrained_vocabulary.is_wordpiece(source_file(given)):
        kind, found = WORDPIECE, pretrained_vocabulary.read(given)
        encoder = WordPieceEncoder(found.pieces, found.spelling, takes_pairs)
        encoder.store_to_file(f"{stem}.{kind}")
    elif (kind := _kind_by_content(given)) == TOKENS:
        write_vocabulary(f"{stem}.{kind}", _words(given))
        encoder = load(f"{stem}.{kind}")
    else:
        encoder = load(given, kind)
        if kind == SUBWORDS and encoder.all_subtoken_strings[0] not in _SUBWORDS_FOR_PADDING:
            raise UserError(f"The subwords in {given} do not begin with '<pad>_' and '<EOS>_'.")
        files.copy(given, f"{stem}.{kind}")
    logger.info("Using %s (%s, %s ids).", given, kind, f"{encoder.vocab_size:,}")
    return encoder


def check_coverage(encoder: Any, texts: Iterable[str], side: str) -> None:
    """A pretrained vocabulary turns the characters that it lacks into one token, and loses them."""
    if not isinstance(encoder, PretrainedEncoder) or encoder.unknown_id is None:
        return
    letters = collections.Counter[str]()
    for text in itertools.islice(texts, _TEXTS_TO_CHECK):
        letters.update(markup.removed(text))  # Decoding copies markup around the model.
    lost = {one: n for one, n in letters.most_common() if encoder.unknown_id in encoder.encode(one)}
    share, shown = sum(lost.values()) / max(letters.total(), 1), " ".join(list(lost)[:12])
    if share > _MAX_UNKNOWN_SHARE:
        raise UserError(
            f"The pretrained vocabulary lacks {share:.1%} of the characters in the {side}, such as "
            f"{shown}, so the model could not learn this text. Choose one that knows the language, "
            "such as NLLB, mT5 or ByT5."
        )
    if lost:
        logger.warning(
            "The pretrained vocabulary lacks %s of the %s characters in the %s, such as %s. The "
            "model can neither read nor write them.",
            *(f"{sum(lost.values()):,}", f"{letters.total():,}", side, shown),
        )


def is_copy_of(path: str, given: str) -> bool:
    """Whether the vocabulary at `path` is the one that --vocab_file names."""
    if kind_of(path) == PRETRAINED and hub_tokenizers.locate(given):
        return hub_tokenizers.read(given).has_ids_of(load(path))
    source = source_file(given)
    if files.sha256(source) == files.sha256(path):
        return True
    is_words = kind_of(path) == TOKENS and _kind_by_content(source) == TOKENS
    return is_words and _words(source) == _words(path)


def _words(path: str) -> list[str]:
    """Returns the words in NFC, like the text that is looked up in them."""
    words = [unicodedata.normalize("NFC", word) for word in read_tokens(path)]
    return vocabularies.with_reserved_tokens(words, path)


def _kind_by_content(path: str) -> str:
    if path.endswith(".model") or not lines.is_text(path):
        return SENTENCEPIECE
    entries = read_vocabulary(path)
    # A list of words may begin with a quotation mark too.
    is_quoted = all(re.fullmatch(r"""(['"]).*\1\s*""", entry) for entry in entries[:2])
    if is_quoted or entries[0].strip() == "<pad>_":
        return SUBWORDS
    for number, entry in enumerate(itertools.islice(entries, 10), start=1):
        if len(entry.split()) > 1 or (number == 1 and entry.startswith("{")):
            raise UserError(
                f"{path}, line {number}, is not one token: {entry[:40]!r}. Give subwords, "
                "a SentencePiece .model, or one word per line without counts or scores."
            )
    return TOKENS
