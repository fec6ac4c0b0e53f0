"""Gives a list of words its two reserved entries, so that no word acts as padding or EOS."""

import logging
import os

from t2t.data_generators.engine import shard_names
from t2t.data_generators.engine.manifest import Manifest
from t2t.io import files
from t2t.text import vocabulary_file
from t2t.text.characters import WHITESPACE
from t2t.text.text_encoder import RESERVED_TOKENS

logger = logging.getLogger(__name__)


def with_reserved_tokens(words: list[str], path: str) -> list[str]:
    """Returns the words of the file `path`, beginning with <pad> and <EOS>."""
    if words[:2] == RESERVED_TOKENS:
        return words
    logger.info("Putting <pad> and <EOS> before the words of %s.", os.path.basename(path))
    return RESERVED_TOKENS + [word for word in words if word and word not in RESERVED_TOKENS]


def read(path: str) -> list[str]:
    return [entry.strip(WHITESPACE) for entry in vocabulary_file.read_entries(path)]


def add_reserved_tokens(path: str, data_dir: str) -> None:
    """Mends a list in datagen's scratch folder, and the file in `data_dir` that it stands for.

    A list that stored examples were encoded with keeps its ids, for the models trained on them.
    """
    words, checksum = read(path), files.sha256(path)
    name = os.path.basename(path)
    if words[:2] == RESERVED_TOKENS or _is_in_use(name, checksum, data_dir):
        return
    words = with_reserved_tokens(words, path)
    for target in (path, os.path.join(data_dir, name)):
        if files.is_file(target) and files.sha256(target) == checksum:
            # Renaming replaces a link, and leaves alone the file that it points to.
            vocabulary_file.write_entries(f"{target}.partial", words)
            files.rename(f"{target}.partial", target)


def _is_in_use(name: str, checksum: str, data_dir: str) -> bool:
    shards = filter(None, map(shard_names.SHARD_NAME.fullmatch, files.sizes(data_dir)))
    for dataset in {shard["stem"].rpartition("-")[0] for shard in shards}:
        manifest = Manifest.read(data_dir, dataset)
        if not manifest or manifest.is_of_tasks or manifest.vocabularies.get(name) == checksum:
            return True
    return False
