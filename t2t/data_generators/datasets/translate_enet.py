"""WMT18 English to Estonian: Europarl 8, ParaCrawl 1 and press releases, with newsdev2018."""

from t2t import registry
from t2t.data_generators.corpora import aligned
from t2t.data_generators.datasets import wmt
from t2t.data_generators.text2text import VocabType
from t2t.data_generators.translate import TabledProblem

_ENET_TRAIN_DATASETS = [
    wmt.with_english(wmt.WMT18 + "training-parallel-ep-v8.tgz", "training/europarl-v8.et-en", "et"),
    wmt.paracrawl_1("et"),
    wmt.rapid("et"),
]
_DEV_URL = "https://github.com/stefan-it/nmt-en-et/raw/master/data/newsdev2018-enet.tar.gz"
_ENET_TEST_DATASETS = [aligned(_DEV_URL, "newsdev2018-enet-{}", "src.en", "ref.et")]


@registry.register_problem
class TranslateEnetWmt32k(TabledProblem):
    """About 32k subwords, shared by both languages."""

    _train_corpora = _ENET_TRAIN_DATASETS
    _dev_corpora = _ENET_TEST_DATASETS


@registry.register_problem
class TranslateEnetWmtCharacters(TranslateEnetWmt32k):
    """UTF-8 bytes in place of subwords."""

    vocab_type = VocabType.CHARACTER
