"""Builds a problem's subword vocabulary, or gives its word list the reserved tokens."""

import logging
import os
from collections.abc import Iterable, Sequence

from t2t.data_generators.engine import shard_names
from t2t.data_generators.engine.manifest import Manifest
from t2t.io import files
from t2t.io.progress import track
from t2t.text.subword_encoder import SubwordTextEncoder
from t2t.text.text_encoder import RESERVED_TOKENS, read_tokens, write_vocabulary

logger = logging.getLogger(__name__)


def get_or_generate_vocab_inner(
    data_dir: str | None,
    vocab_filename: str | None,
    vocab_size: int,
    generator: Iterable[str],
    max_subtoken_length: int | None = None,
    reserved_tokens: Sequence[str] | None = None,
) -> SubwordTextEncoder:
    """Returns the vocabulary in `data_dir`. If there is none, learns it from `generator`'s text."""
    path = os.path.join(data_dir, vocab_filename) if data_dir and vocab_filename else None
    if path and files.exists(path):
        return SubwordTextEncoder(path)
    texts = track(generator, "Counting words for the vocabulary", unit="lines")
    encoder = SubwordTextEncoder.build_from_generator(
        texts, vocab_size, max_subtoken_length, reserved_tokens
    )
    logger.info("Built a vocabulary of %s subwords.", f"{encoder.vocab_size:,}")
    if not path:
        return encoder
    encoder.store_to_file(path)
    return SubwordTextEncoder(path)


def with_reserved_tokens(words: list[str], path: str) -> list[str]:
    """Returns the words of the file `path`, beginning with <pad> and <EOS>."""
    if words[:2] == RESERVED_TOKENS:
        return words
    logger.info("Putting <pad> and <EOS> before the words of %s.", os.path.basename(path))
    return RESERVED_TOKENS + [word for word in words if word and word not in RESERVED_TOKENS]


def add_reserved_tokens(path: str, data_dir: str) -> None:
    """Rewrites a word list in the staging folder, and its original in `data_dir`.

    A list that stored examples were encoded with keeps its ids, for the models trained on them.
    """
    words, checksum = read_tokens(path), files.sha256(path)
    name = os.path.basename(path)
    if words[:2] == RESERVED_TOKENS or _is_in_use(name, checksum, data_dir):
        return
    words = with_reserved_tokens(words, path)
    for target in (path, os.path.join(data_dir, name)):
        if files.is_file(target) and files.sha256(target) == checksum:
            # Renaming replaces a link without changing the file that it points to.
            write_vocabulary(f"{target}.partial", words)
            files.rename(f"{target}.partial", target)


def _is_in_use(name: str, checksum: str, data_dir: str) -> bool:
    shards = filter(None, map(shard_names.SHARD_NAME.fullmatch, files.sizes(data_dir)))
    for dataset in {shard["stem"].rpartition("-")[0] for shard in shards}:
        manifest = Manifest.read(data_dir, dataset)
        if not manifest or manifest.is_from_tasks or manifest.vocabularies.get(name) == checksum:
            return True
    return False
