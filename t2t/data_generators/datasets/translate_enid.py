"""English to Indonesian: the TED talks of IWSLT 2017, and the news of PAN Localization's BPPT."""

from t2t import registry
from t2t.data_generators.corpora import aligned
from t2t.data_generators.datasets import wmt
from t2t.data_generators.translate import TabledProblem

_REPO = "https://github.com/prasastoadi/parallel-corpora-en-id/raw/master/"
_BPPT_WORDS = {"ECO": "150Kw", "INT": "150Kw", "SCI": "100Kw", "SPO": "100Kw"}
_ENID_TRAIN_DATASETS = [
    wmt.with_english(f"{_REPO}IWSLT17.train.en-id.tgz", "IWSLT17.train.en-id", "id"),
    *(
        aligned(
            f"{_REPO}PANL-BPPT-{topic}-EN-ID-{words}.tgz",
            f"PANL-BPPT-{topic}-{{}}-{words}.txt",
            "EN",
            "ID",
        )
        for topic, words in _BPPT_WORDS.items()
    ),
]
_DEV = "IWSLT17.TED.tst2017plus.en-id"
_ENID_TEST_DATASETS = [wmt.with_english(f"{_REPO}{_DEV}.tgz", _DEV, "id")]


@registry.register_problem
class TranslateEnidIwslt32k(TabledProblem):
    """About 32k subwords, shared by both languages."""

    _train_corpora = _ENID_TRAIN_DATASETS
    _dev_corpora = _ENID_TEST_DATASETS
    dev_is_test_set = True  # tst2017plus is IWSLT 2017's test set.
