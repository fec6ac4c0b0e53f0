"""WMT English to German: News Commentary, Common Crawl and Europarl, with newstest2013 as dev."""

from t2t import registry
from t2t.data_generators.datasets import wmt
from t2t.data_generators.text2text import VocabType
from t2t.data_generators.translate import Corpus, TabledProblem

# Users' subclasses read these tables by name, here and in the other languages' modules.
_ENDE_TRAIN_DATASETS = [wmt.news_commentary("de"), wmt.common_crawl("de"), wmt.europarl("de")]
_ENDE_EVAL_DATASETS = [wmt.newstest2013("de")]
_ENDE_RAPID_TRAIN_DATASET = [wmt.rapid("de")]
_PARACRAWL_FILE = "en-de.bicleaner07.tmx.gz"
_ENDE_PARACRAWL_DATASETS: list[Corpus] = [
    [f"{wmt.PARACRAWL}release4/{_PARACRAWL_FILE}", ("tmx", _PARACRAWL_FILE)]
]


@registry.register_problem
class TranslateEndeWmt32k(TabledProblem):
    """About 32k subwords, shared by both languages."""

    _train_corpora = _ENDE_TRAIN_DATASETS
    _dev_corpora = _ENDE_EVAL_DATASETS


@registry.register_problem
class TranslateEndeWmt8k(TranslateEndeWmt32k):
    """About 8k subwords."""

    approx_vocab_size = 2**13


@registry.register_problem
class TranslateEndeWmtCharacters(TranslateEndeWmt8k):
    """UTF-8 bytes in place of subwords."""

    vocab_type = VocabType.CHARACTER


@registry.register_problem
class TranslateEndeWmt32kPacked(TranslateEndeWmt32k):
    """Packs of up to 256 subwords per side, on the vocabulary of the unpacked problem."""

    use_vocab_from_other_problem = TranslateEndeWmt32k()
    packed_length = 256


@registry.register_problem
class TranslateEndeWmt8kPacked(TranslateEndeWmt8k):
    """The same with 8k subwords."""

    use_vocab_from_other_problem = TranslateEndeWmt8k()
    packed_length = 256


@registry.register_problem
class TranslateEnde2018Wmt32k(TranslateEndeWmt32k):
    """With the press releases that WMT18 added."""

    use_vocab_from_other_problem = TranslateEndeWmt32k()
    additional_training_datasets = _ENDE_RAPID_TRAIN_DATASET


@registry.register_problem
class TranslateEndeWmtClean32k(TranslateEndeWmt32k):
    """Only the pairs that pass the cleaning filters."""

    use_vocab_from_other_problem = TranslateEndeWmt32k()
    datatypes_to_clean = ("txt",)


@registry.register_problem
class TranslateEndePc32k(TranslateEndeWmt32k):
    """ParaCrawl 4 alone, on the vocabulary of the WMT corpora."""

    use_vocab_from_other_problem = TranslateEndeWmt32k()
    _train_corpora = _ENDE_PARACRAWL_DATASETS


@registry.register_problem
class TranslateEndePcClean32k(TranslateEndePc32k):
    """ParaCrawl, cleaned."""

    datatypes_to_clean = ("tmx",)


@registry.register_problem
class TranslateEndeWmtPc32k(TranslateEndeWmt32k):
    """The WMT corpora and ParaCrawl."""

    use_vocab_from_other_problem = TranslateEndeWmt32k()
    additional_training_datasets = _ENDE_PARACRAWL_DATASETS


@registry.register_problem
class TranslateEndeWmtCleanPc32k(TranslateEndeWmtPc32k):
    """Both, with the WMT corpora cleaned."""

    datatypes_to_clean = ("txt",)


@registry.register_problem
class TranslateEndeWmtPcClean32k(TranslateEndeWmtPc32k):
    """Both, with ParaCrawl cleaned."""

    datatypes_to_clean: tuple[str, ...] = ("tmx",)


@registry.register_problem
class TranslateEndeWmtCleanPcClean32k(TranslateEndeWmtPcClean32k):
    """Both, and both cleaned."""

    datatypes_to_clean = ("txt", "tmx")
