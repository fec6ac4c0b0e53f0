"""WMT English to Czech: CzEng 1.0, News Commentary, Common Crawl and Europarl."""

from collections.abc import Iterator

from t2t import registry
from t2t.data_generators.corpora import generate_lines_for_vocab
from t2t.data_generators.datasets import wmt
from t2t.data_generators.problem import DatasetSplit
from t2t.data_generators.text2text import VocabType
from t2t.data_generators.translate import Corpus, TabledProblem
from t2t.io import files

_CZENG: Corpus = [
    "https://lindat.mff.cuni.cz/repository/server/api/core/bitstreams/handle/11234/1-1458/"
    "data-plaintext-format.tar",
    ("tsv", 3, 2, "data.plaintext-format/*train.gz"),
]
_ENCS_TRAIN_DATASETS = [
    _CZENG,
    wmt.news_commentary("cs"),
    wmt.common_crawl("cs"),
    wmt.europarl("cs"),
]
_ENCS_TEST_DATASETS = [wmt.newstest2013("cs")]


@registry.register_problem
class TranslateEncsWmt32k(TabledProblem):
    """About 32k subwords, shared by both languages."""

    _train_corpora = _ENCS_TRAIN_DATASETS
    _dev_corpora = _ENCS_TEST_DATASETS

    def generate_text_for_vocab(self, data_dir: str, tmp_dir: str) -> Iterator[str]:
        """CzEng has a hundred files, so the joined text is sampled, not each of them."""
        corpora = self.vocab_data_files()
        if corpora[0][1] == _CZENG[1]:
            stem = files.absolute(self._compile(tmp_dir, DatasetSplit.TRAIN))
            corpora = [["", (f"{stem}.lang1", f"{stem}.lang2")], *corpora[1:]]
        yield from generate_lines_for_vocab(tmp_dir, corpora)


@registry.register_problem
class TranslateEncsWmtCharacters(TranslateEncsWmt32k):
    """UTF-8 bytes in place of subwords."""

    vocab_type = VocabType.CHARACTER
