"""WMT English to Spanish: Common Crawl, Europarl, the United Nations and ParaCrawl 1."""

from t2t import registry
from t2t.data_generators.datasets import wmt
from t2t.data_generators.text2text import VocabType
from t2t.data_generators.translate import Corpus, TabledProblem

_ENES_TRAIN_DATASETS = [
    wmt.common_crawl("es"),
    wmt.europarl("es"),
    wmt.united_nations("es"),
    wmt.paracrawl_1("es"),
]
_ENES_TEST_DATASETS = [wmt.newstest2013("es")]


@registry.register_problem
class TranslateEnesWmt32k(TabledProblem):
    """About 32k subwords, which `additional_training_datasets` do not change."""

    _train_corpora = _ENES_TRAIN_DATASETS
    _dev_corpora = _ENES_TEST_DATASETS

    def vocab_data_files(self) -> list[Corpus]:
        return _ENES_TRAIN_DATASETS


@registry.register_problem
class TranslateEnesWmtClean32k(TranslateEnesWmt32k):
    """Only the pairs that pass the cleaning filters."""

    use_vocab_from_other_problem = TranslateEnesWmt32k()
    datatypes_to_clean = ("txt",)


@registry.register_problem
class TranslateEnesWmt32kPacked(TranslateEnesWmt32k):
    """Packs of up to 256 subwords per side."""

    use_vocab_from_other_problem = TranslateEnesWmt32k()
    packed_length = 256


@registry.register_problem
class TranslateEnesWmt8k(TranslateEnesWmt32k):
    """About 8k subwords."""

    approx_vocab_size = 2**13


@registry.register_problem
class TranslateEnesWmt8kPacked(TranslateEnesWmt8k):
    """Packs of up to 256 of those."""

    use_vocab_from_other_problem = TranslateEnesWmt8k()
    packed_length = 256


@registry.register_problem
class TranslateEnesWmtCharacters(TranslateEnesWmt8k):
    """UTF-8 bytes in place of subwords."""

    vocab_type = VocabType.CHARACTER
