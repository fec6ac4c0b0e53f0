"""English to French: WMT14's corpora or, in the small problems, OpenNMT's million pairs."""

from t2t import registry
from t2t.data_generators.corpora import aligned
from t2t.data_generators.datasets import wmt
from t2t.data_generators.problem import DatasetSplit
from t2t.data_generators.text2text import VocabType
from t2t.data_generators.translate import Corpus, TabledProblem

_SMALL_URL = "https://s3.amazonaws.com/opennmt-trainingdata/baseline-1M-enfr.tgz"
_ENFR_TRAIN_SMALL_DATA = [wmt.with_english(_SMALL_URL, "baseline-1M-enfr/baseline-1M_train", "fr")]
_ENFR_TEST_SMALL_DATA = [wmt.with_english(_SMALL_URL, "baseline-1M-enfr/baseline-1M_valid", "fr")]
_STATMT = "http://www.statmt.org/"
_ENFR_TRAIN_LARGE_DATA = [
    wmt.common_crawl("fr"),
    wmt.europarl("fr"),
    wmt.with_english(
        _STATMT + "wmt14/training-parallel-nc-v9.tgz", "training/news-commentary-v9.fr-en", "fr"
    ),
    aligned(_STATMT + "wmt10/training-giga-fren.tar", "giga-fren.release2.fixed.{}.gz", "en", "fr"),
    wmt.united_nations("fr"),
]
_ENFR_TEST_LARGE_DATA = [wmt.newstest2013("fr")]


@registry.register_problem
class TranslateEnfrWmtSmall8k(TabledProblem):
    """The million pairs, with about 8k subwords."""

    approx_vocab_size = 2**13
    use_small_dataset = True

    def source_data_files(self, dataset_split: str) -> list[Corpus]:
        small = self.use_small_dataset
        if dataset_split != DatasetSplit.TRAIN:
            return list(_ENFR_TEST_SMALL_DATA if small else _ENFR_TEST_LARGE_DATA)
        corpora = _ENFR_TRAIN_SMALL_DATA if small else _ENFR_TRAIN_LARGE_DATA
        return [*corpora, *self.additional_training_datasets]


@registry.register_problem
class TranslateEnfrWmtSmall32k(TranslateEnfrWmtSmall8k):
    """The million pairs, with about 32k subwords."""

    approx_vocab_size = 2**15


@registry.register_problem
class TranslateEnfrWmtSmallCharacters(TranslateEnfrWmtSmall32k):
    """The million pairs, as UTF-8 bytes."""

    vocab_type = VocabType.CHARACTER


@registry.register_problem
class TranslateEnfrWmt8k(TranslateEnfrWmtSmall8k):
    """All of WMT14, with about 8k subwords."""

    use_small_dataset = False


@registry.register_problem
class TranslateEnfrWmt32k(TranslateEnfrWmtSmall32k):
    """All of WMT14, with about 32k subwords."""

    use_small_dataset = False


@registry.register_problem
class TranslateEnfrWmt32kPacked(TranslateEnfrWmt32k):
    """The same in packs of up to 256 subwords per side."""

    use_vocab_from_other_problem = TranslateEnfrWmt32k()
    packed_length = 256


@registry.register_problem
class TranslateEnfrWmtCharacters(TranslateEnfrWmtSmallCharacters):
    """All of WMT14, as UTF-8 bytes."""

    use_small_dataset = False
