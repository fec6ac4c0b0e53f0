"""The One Billion Word benchmark (Chelba et al., 2013), as subwords or as bytes."""

import logging
import os

from t2t import registry
from t2t.data_generators import sources, text_files
from t2t.data_generators.problem import DatasetSplit, TaskID
from t2t.data_generators.text2text import Samples, Text2SelfProblem, VocabType
from t2t.errors import UserError
from t2t.io import files
from t2t.metrics.names import Metrics

logger = logging.getLogger(__name__)

_ROOT = "1-billion-word-language-modeling-benchmark-r13output"
CORPUS_URL = f"https://www.statmt.org/lm-benchmark/{_ROOT}.tar.gz"
WORDS_URL = "http://download.tensorflow.org/models/LM_LSTM_CNN/vocab-2016-09-10.txt"
_MEMBERS = {
    DatasetSplit.TRAIN: f"{_ROOT}/training-monolingual.tokenized.shuffled/news.en-000??-of-00100",
    # Papers report on this one of the 50 held-out files.
    DatasetSplit.EVAL: (
        f"{_ROOT}/heldout-monolingual.tokenized.shuffled/news.en.heldout-00000-of-00050"
    ),
}
_HELD_OUT_SHARD = "news.en-00000-of-00100"
_TRAINING_SHARDS = 99
_UNKNOWN = "UNK"


@registry.register_problem
class LanguagemodelLm1b32k(Text2SelfProblem):
    """One sentence per example. Words outside the benchmark's vocabulary are UNK, as in papers."""

    dev_is_test_set = True
    is_generate_per_split = True
    max_samples_for_vocab = 63_000

    def source_files(self, tmp_dir: str) -> list[str]:
        members = (sources.loose_or(tmp_dir, member) for member in _MEMBERS.values())
        texts = [path for one in members for path in sources.origins(tmp_dir, CORPUS_URL, one)]
        return [*dict.fromkeys(texts), *sources.origins(tmp_dir, "", _word_list_name(tmp_dir))]

    def generate_data(self, data_dir: str, tmp_dir: str, task_id: int | None = -1) -> None:
        if (count := len(_texts(tmp_dir, DatasetSplit.TRAIN))) < _TRAINING_SHARDS:
            logger.warning(
                "%s has %d of the benchmark's %d training files.", tmp_dir, count, _TRAINING_SHARDS
            )
        super().generate_data(data_dir, tmp_dir, task_id)

    def generate_samples(self, data_dir: str, tmp_dir: str, dataset_split: str) -> Samples:
        known = _benchmark_words(tmp_dir)
        for path in _texts(tmp_dir, dataset_split):
            for line in text_files.txt_line_iterator(path):
                words = line.split()
                if not known.issuperset(words):
                    words = [word if word in known else _UNKNOWN for word in words]
                yield {"targets": " ".join(words)}

    def eval_metrics(self) -> list[str]:
        by_character = [Metrics.BITS_PER_CHARACTER] * (self.vocab_type == VocabType.CHARACTER)
        return [*super().eval_metrics(), Metrics.WORD_PERPLEXITY, *by_character]


@registry.register_problem
class LanguagemodelLm1b8k(LanguagemodelLm1b32k):
    approx_vocab_size = 2**13


@registry.register_problem
class LanguagemodelLm1b32kPacked(LanguagemodelLm1b32k):
    packed_length = 256
    vocab_filename = LanguagemodelLm1b32k().vocab_filename


@registry.register_problem
class LanguagemodelLm1b8kPacked(LanguagemodelLm1b8k):
    packed_length = 256
    vocab_filename = LanguagemodelLm1b8k().vocab_filename


@registry.register_problem
class LanguagemodelLm1bCharacters(LanguagemodelLm1b32k):
    vocab_type = VocabType.CHARACTER

    def global_task_id(self) -> int:
        return TaskID.EN_CHR


@registry.register_problem
class LanguagemodelLm1bCharactersPacked(LanguagemodelLm1bCharacters):
    packed_length = 1024


def _texts(tmp_dir: str, split: str) -> list[str]:
    paths = sources.locate(tmp_dir, CORPUS_URL, sources.loose_or(tmp_dir, _MEMBERS[split]))
    return [path for path in paths if not os.path.basename(path).startswith(_HELD_OUT_SHARD)]


def _word_list_name(tmp_dir: str) -> str:
    """Tensor2Tensor saved the list with .en after its name."""
    name = os.path.basename(WORDS_URL)
    return f"{name}.en" if files.is_file(os.path.join(tmp_dir, f"{name}.en")) else name


def _benchmark_words(tmp_dir: str) -> frozenset[str]:
    path = sources.locate(tmp_dir, WORDS_URL, _word_list_name(tmp_dir))[0]
    words = frozenset(text_files.txt_line_iterator(path))
    # With counts after the words, say, the whole corpus would turn into UNK.
    if 2 * sum(len(word.split()) == 1 for word in words) <= len(words):
        raise UserError(f"{path} is not the benchmark's vocabulary, which has one word per line.")
    return words
