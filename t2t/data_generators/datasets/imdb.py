"""The Large Movie Review Dataset (Maas et al., 2011): 25,000 reviews to train, 25,000 to test."""

import os
from typing import Any

from t2t import registry
from t2t.data_generators import sources
from t2t.data_generators.problem import DatasetSplit
from t2t.data_generators.text2text import Samples, VocabType, splits
from t2t.data_generators.text_problems import Text2ClassProblem
from t2t.io import files
from t2t.io.lines import read_lines


@registry.register_problem
class SentimentIMDB(Text2ClassProblem):
    """Whole reviews with 8k subwords. The data set has no dev part, so its test part is that."""

    URL = "http://ai.stanford.edu/~amaas/data/sentiment/aclImdb_v1.tar.gz"

    approx_vocab_size = 2**13
    is_generate_per_split = True
    num_classes = 2
    dev_is_test_set = True

    @property
    def dataset_splits(self) -> list[dict[str, Any]]:
        return splits(train=10, eval=1)

    def class_labels(self, data_dir: str) -> list[str]:
        return ["neg", "pos"]

    def source_files(self, tmp_dir: str) -> list[str] | None:
        if files.is_dir(os.path.join(tmp_dir, "aclImdb")):
            return None  # Reading 50,000 files to see whether they changed would save no time.
        return [os.path.join(tmp_dir, os.path.basename(self.URL))]

    def generate_samples(self, data_dir: str, tmp_dir: str, dataset_split: str) -> Samples:
        part = "train" if dataset_split == DatasetSplit.TRAIN else "test"
        for label, folder in [(1, "pos"), (0, "neg")]:
            for path in sources.locate(tmp_dir, self.URL, f"aclImdb/{part}/{folder}/*.txt"):
                yield {"inputs": "\n".join(read_lines(path)).strip(), "label": label}


@registry.register_problem
class SentimentIMDBCharacters(SentimentIMDB):
    """The same, as UTF-8 bytes."""

    vocab_type = VocabType.CHARACTER
