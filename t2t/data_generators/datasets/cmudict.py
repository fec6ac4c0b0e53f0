"""The CMU Pronouncing Dictionary: from the spelling of an English word to its phonemes."""

import os
import re
import string
import zlib
from collections.abc import Iterator
from typing import Any

from t2t import registry
from t2t.data_generators.engine.text_encoding import text2text_generate_encoded
from t2t.data_generators.problem import DatasetSplit
from t2t.data_generators.text2text import Samples, Text2TextProblem, VocabType, splits
from t2t.errors import import_extra
from t2t.io import files
from t2t.io.lines import read_lines
from t2t.metrics.names import Metrics
from t2t.text.character_encoder import CharacterEncoder
from t2t.text.token_encoder import TokenTextEncoder

# The order gives the ids, which stored data and models depend on.
_LETTERS = string.ascii_lowercase + "'-."
# "word(2) P1 P2 # a comment" is a word's second pronunciation.
_ENTRY = re.compile(r"(?P<word>[^\s(]+)(\(\d+\))? (?P<phonemes>[^#]+)")
_NO_STRESS = str.maketrans("", "", "012")


def split_of(word: str) -> str:
    """2% of words are for development and 10% for testing, in any version of the dictionary."""
    percentile = zlib.crc32(word.encode()) % 100
    if percentile < 2:
        return DatasetSplit.EVAL
    return DatasetSplit.TEST if percentile < 12 else DatasetSplit.TRAIN


@registry.register_problem("g2p_cmudict")
class G2pCmudict(Text2TextProblem):
    """Letters to phonemes without stress. A held-out word has its first pronunciation only."""

    default_model = "transformer"
    default_hparams_set = "transformer_g2p"
    is_generate_per_split = True
    vocab_type = VocabType.TOKEN

    @property
    def dataset_splits(self) -> list[dict[str, Any]]:
        return splits(train=4, eval=1, test=1)

    def source_files(self, tmp_dir: str) -> list[str]:
        return [_data_file("cmudict.dict"), _data_file("cmudict.phones")]

    def generate_samples(self, data_dir: str, tmp_dir: str, dataset_split: str) -> Samples:
        seen: set[str | tuple[str, str]] = set()
        for word, phonemes in _entries(dataset_split):
            key = (word, phonemes) if dataset_split == DatasetSplit.TRAIN else word
            if key not in seen:
                seen.add(key)
                yield {"inputs": word, "targets": phonemes}

    def generate_encoded_samples(self, data_dir: str, tmp_dir: str, dataset_split: str) -> Samples:
        path = os.path.join(data_dir, self.vocab_filename)
        if not files.exists(path):
            phonemes = [line.split()[0] for line in read_lines(_data_file("cmudict.phones"))]
            TokenTextEncoder(None, vocab_list=phonemes).store_to_file(path)
        encoders = self.feature_encoders(data_dir)
        samples = self.generate_samples(data_dir, tmp_dir, dataset_split)
        return text2text_generate_encoded(samples, encoders["inputs"], encoders["targets"])

    def feature_encoders(self, data_dir: str) -> dict[str, Any]:
        return super().feature_encoders(data_dir) | {"inputs": CharacterEncoder(_LETTERS)}

    def eval_metrics(self) -> list[str]:
        return [
            Metrics.TOKEN_ERROR_RATE,
            Metrics.SEQUENCE_ERROR_RATE,
            Metrics.ACC,
            Metrics.NEG_LOG_PERPLEXITY,
        ]


def _entries(split: str) -> Iterator[tuple[str, str]]:
    for entry in map(_ENTRY.match, read_lines(_data_file("cmudict.dict"))):
        if entry and split_of(entry["word"]) == split:
            yield entry["word"], entry["phonemes"].translate(_NO_STRESS).strip()


def _data_file(name: str) -> str:
    return os.path.join(import_extra("cmudict", "cmudict").__path__[0], "data", name)
