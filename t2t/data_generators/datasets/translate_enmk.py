"""English to Macedonian: SETimes news, with a part of Orwell's 1984 from MULTEXT-East as dev."""

from t2t import registry
from t2t.data_generators.corpora import aligned
from t2t.data_generators.text2text import VocabType
from t2t.data_generators.translate import TabledProblem

_TRAIN_URL = "http://nlp.ffzg.hr/data/corpora/setimes/setimes.en-mk.txt.tgz"
_DEV_URL = "https://github.com/stefan-it/nmt-en-mk/raw/master/data/MTE-1984-dev.enmk.tgz"
_ENMK_TRAIN_DATASETS = [aligned(_TRAIN_URL, "setimes.en-mk.{}.txt", "en", "mk")]
_ENMK_DEV_DATASETS = [aligned(_DEV_URL, "MTE1984-dev.{}", "en", "mk")]


@registry.register_problem
class TranslateEnmkSetimes32k(TabledProblem):
    """About 32k subwords, shared by both languages."""

    _train_corpora = _ENMK_TRAIN_DATASETS
    _dev_corpora = _ENMK_DEV_DATASETS


@registry.register_problem
class TranslateEnmkSetimesCharacters(TranslateEnmkSetimes32k):
    """UTF-8 bytes in place of subwords."""

    vocab_type = VocabType.CHARACTER
