"""All that a text problem is written with, and the problems that read fixed names in --tmp_dir."""

import functools
import logging
import os

from t2t import registry
from t2t.data_generators import text_files
from t2t.data_generators.engine import session
from t2t.data_generators.own_files import dev_sets
from t2t.data_generators.problem import DatasetSplit
from t2t.data_generators.text2class import Text2ClassProblem, TextConcat2ClassProblem
from t2t.data_generators.text2text import Samples, Text2SelfProblem, Text2TextProblem, VocabType
from t2t.data_generators.text_encoding import text2text_generate_encoded
from t2t.data_generators.text_files import (
    text2class_txt_iterator,
    text2self_txt_iterator,
    text2text_distill_iterator,
    text2text_txt_iterator,
    text2text_txt_iterator_with_index,
    text2text_txt_tab_iterator,
    txt_line_iterator,
)
from t2t.io import files
from t2t.text.token_encoder import TokenTextEncoder

__all__ = [
    "Text2ClassProblem",
    "Text2SelfProblem",
    "Text2TextProblem",
    "Text2textTmpdir",
    "Text2textTmpdirTokens",
    "TextConcat2ClassProblem",
    "VocabType",
    "text2class_txt_iterator",
    "text2self_txt_iterator",
    "text2text_distill_iterator",
    "text2text_generate_encoded",
    "text2text_txt_iterator",
    "text2text_txt_iterator_with_index",
    "text2text_txt_tab_iterator",
    "txt_line_iterator",
]

logger = logging.getLogger(__name__)


@registry.register_problem
class Text2textTmpdir(Text2TextProblem):
    """Pairs from four files in `--tmp_dir`, with 32k subwords."""

    TRAIN_FILES = ("inputs.train.txt", "targets.train.txt")
    EVAL_FILES = ("inputs.eval.txt", "targets.eval.txt")

    @property
    def is_generate_per_split(self) -> bool:
        return True

    def generate_samples(self, data_dir: str, tmp_dir: str, dataset_split: str) -> Samples:
        def read(names: tuple[str, str]) -> Samples:
            source, target = (os.path.join(self._tmp_dir_override or tmp_dir, one) for one in names)
            return text_files.without_empty_sides(text2text_txt_iterator(source, target), source)

        if dataset_split != DatasetSplit.TRAIN:
            return read(self.EVAL_FILES)
        train = functools.partial(read, self.TRAIN_FILES)
        rest = dev_sets.WithoutDev(train, read(self.EVAL_FILES), ("inputs", "targets"))
        if any(rest):
            return iter(rest)
        # Eval files are required, so a user who has none gives the training files again.
        logger.warning("The eval files hold all training pairs, so scores are of training data.")
        session.report_skipped(*dev_sets.ALSO_IN_DEV, 0)
        return train()

    @property
    def _tmp_dir_override(self) -> str | None:
        return None


@registry.register_problem
class Text2textTmpdirTokens(Text2textTmpdir):
    """The same with whole words, which `vocab.txt` in `--tmp_dir` lists one a line."""

    @property
    def vocab_type(self) -> str:
        return VocabType.TOKEN

    @property
    def oov_token(self) -> str:
        return "<UNK>"

    def generate_samples(self, data_dir: str, tmp_dir: str, dataset_split: str) -> Samples:
        path = os.path.join(data_dir, self.vocab_filename)
        if not files.exists(path):
            words = txt_line_iterator(os.path.join(tmp_dir, "vocab.txt"))
            TokenTextEncoder(None, vocab_list=[self.oov_token, *words]).store_to_file(path)
        return super().generate_samples(data_dir, tmp_dir, dataset_split)
