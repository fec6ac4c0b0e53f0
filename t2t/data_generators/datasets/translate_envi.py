"""English to Vietnamese: the TED talks of IWSLT 2015, as Stanford's NLP group prepared them."""

from t2t import registry
from t2t.data_generators.corpora import aligned
from t2t.data_generators.translate import TabledProblem

_REPO = "https://github.com/stefan-it/nmt-en-vi/raw/master/data/"
_ENVI_TRAIN_DATASETS = [aligned(_REPO + "train-en-vi.tgz", "train.{}", "en", "vi")]
_ENVI_TEST_DATASETS = [aligned(_REPO + "dev-2012-en-vi.tgz", "tst2012.{}", "en", "vi")]


@registry.register_problem
class TranslateEnviIwslt32k(TabledProblem):
    """About 32k subwords, shared by both languages."""

    _train_corpora = _ENVI_TRAIN_DATASETS
    _dev_corpora = _ENVI_TEST_DATASETS
