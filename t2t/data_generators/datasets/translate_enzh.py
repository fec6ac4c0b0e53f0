"""WMT18 English to Chinese, with a vocabulary for each language."""

import logging
from typing import Any

from t2t import registry
from t2t.data_generators import generator_utils, sources
from t2t.data_generators.corpora import Corpus, aligned
from t2t.data_generators.datasets import wmt
from t2t.data_generators.engine.text_encoding import text2text_generate_encoded
from t2t.data_generators.problem import DatasetSplit
from t2t.data_generators.text2text import Samples, splits
from t2t.data_generators.translate import TabledProblem
from t2t.io import files
from t2t.text.subword_encoder import SubwordTextEncoder

logger = logging.getLogger(__name__)

_VOCABULARY_BYTES_PER_FILE = 1e8

_NC_TRAIN_DATASETS = [wmt.news_commentary("zh")]
_NC_TEST_DATASETS = [
    aligned(wmt.WMT18 + "dev.tgz", "dev/newsdev2017-enzh-{}.sgm", "src.en", "ref.zh")
]
# These two need a registration, so they are never downloaded. The names are their archives'.
_CWMT, _UN = "cwmt.tgz", "UNv1.0.en-zh.tar.gz"
_CWMT_TRAIN_DATASETS = [
    aligned(_CWMT, "cwmt/casia2015/casia2015_{}.txt", "en", "ch"),
    aligned(_CWMT, "cwmt/casict2015/casict2015_{}.txt", "en", "ch"),
    aligned(_CWMT, "cwmt/neu2017/NEU_{}.txt", "en", "cn"),
    aligned(_CWMT, "cwmt/datum2015/datum_{}.txt", "en", "ch"),
    *(aligned(_CWMT, f"cwmt/datum2017/Book{n}_{{}}.txt", "en", "cn") for n in range(1, 21)),
]
_UN_TRAIN_DATASETS = [wmt.with_english(_UN, "en-zh/UNv1.0.en-zh", "zh")]


@registry.register_problem
class TranslateEnzhWmt32k(TabledProblem):
    """News Commentary and, if they lie in `--tmp_dir`, the CWMT and United Nations corpora."""

    _train_corpora = _NC_TRAIN_DATASETS
    _dev_corpora = _NC_TEST_DATASETS
    _optional_corpora: tuple[list[Corpus], ...] = (_CWMT_TRAIN_DATASETS, _UN_TRAIN_DATASETS)

    @property
    def source_vocab_name(self) -> str:
        return f"{self.vocab_filename}.en"

    @property
    def target_vocab_name(self) -> str:
        return f"{self.vocab_filename}.zh"

    def get_training_dataset(self, tmp_dir: str) -> list[Corpus]:
        present = (table for table in self._optional_corpora if _is_present(tmp_dir, table))
        return [*self.source_data_files(DatasetSplit.TRAIN), *(c for one in present for c in one)]

    def generate_data(self, data_dir: str, tmp_dir: str, task_id: int | None = -1) -> None:
        for table in self._optional_corpora:
            if not _is_present(tmp_dir, table):
                logger.info("Continuing without %s, which is not in %s.", table[0][0], tmp_dir)
        super().generate_data(data_dir, tmp_dir, task_id)

    def generate_encoded_samples(self, data_dir: str, tmp_dir: str, dataset_split: str) -> Samples:
        english, chinese = (
            generator_utils.get_or_generate_vocab(
                data_dir,
                tmp_dir,
                name,
                self.approx_vocab_size,
                [[url, [names[side]]] for url, names in self.get_training_dataset(tmp_dir)],
                _VOCABULARY_BYTES_PER_FILE,
                self.max_subtoken_length,
            )
            for side, name in enumerate([self.source_vocab_name, self.target_vocab_name])
        )
        samples = self.generate_samples(data_dir, tmp_dir, dataset_split)
        return text2text_generate_encoded(samples, english, chinese)

    def feature_encoders(self, data_dir: str) -> dict[str, Any]:
        names = {"inputs": self.source_vocab_name, "targets": self.target_vocab_name}
        return {
            side: SubwordTextEncoder(self._vocab_path(data_dir, name))
            for side, name in names.items()
        }

    def _corpora(self, tmp_dir: str, split: str) -> list[Corpus]:
        if split == DatasetSplit.TRAIN:
            return self.get_training_dataset(tmp_dir)
        return super()._corpora(tmp_dir, split)


@registry.register_problem
class TranslateEnzhWmt8k(TranslateEnzhWmt32k):
    """News Commentary alone, with about 8k subwords for each language."""

    approx_vocab_size = 2**13
    _optional_corpora = ()

    @property
    def dataset_splits(self) -> list[dict[str, Any]]:
        return splits(train=10, eval=1)


def _is_present(tmp_dir: str, table: list[Corpus]) -> bool:
    url, names = table[0]
    return files.exists(sources.origins(tmp_dir, url, names[0])[0])
