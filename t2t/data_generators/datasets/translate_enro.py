"""WMT16 English to Romanian: Europarl and SETimes, with newsdev2016 as dev."""

from t2t import registry
from t2t.data_generators.corpora import aligned
from t2t.data_generators.datasets import wmt
from t2t.data_generators.text2text import VocabType
from t2t.data_generators.translate import TabledProblem

_SETIMES_URL = "https://object.pouta.csc.fi/OPUS-SETIMES/v2/moses/en-ro.txt.zip"
_DEV_URL = "http://data.statmt.org/wmt16/translation-task/dev-romanian-updated.tgz"
_ENRO_TRAIN_DATASETS = [
    wmt.with_english("http://www.statmt.org/europarl/v7/ro-en.tgz", "europarl-v7.ro-en", "ro"),
    wmt.with_english(_SETIMES_URL, "SETIMES.en-ro", "ro"),
]
_ENRO_TEST_DATASETS = [aligned(_DEV_URL, "dev/newsdev2016-roen-{}.sgm", "ref.en", "src.ro")]


@registry.register_problem
class TranslateEnroWmt8k(TabledProblem):
    """About 8k subwords, shared by both languages."""

    _train_corpora = _ENRO_TRAIN_DATASETS
    _dev_corpora = _ENRO_TEST_DATASETS
    approx_vocab_size = 2**13


@registry.register_problem
class TranslateEnroWmt32k(TranslateEnroWmt8k):
    """About 32k subwords."""

    approx_vocab_size = 2**15


@registry.register_problem
class TranslateEnroWmtCharacters(TranslateEnroWmt8k):
    """UTF-8 bytes in place of subwords."""

    vocab_type = VocabType.CHARACTER
