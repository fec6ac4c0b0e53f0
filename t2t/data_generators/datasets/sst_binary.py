"""The Stanford Sentiment Treebank with two classes, as GLUE publishes it (SST-2)."""

import os
from typing import Any

from t2t import registry
from t2t.data_generators import sources
from t2t.data_generators.own_files import own_vocabularies
from t2t.data_generators.problem import DatasetSplit
from t2t.data_generators.text2text import Samples, VocabType, splits
from t2t.data_generators.text_problems import Text2ClassProblem
from t2t.errors import UserError
from t2t.io import files
from t2t.io.lines import read_lines
from t2t.text import pretrained_vocabulary
from t2t.text.wordpiece_encoder import WordPieceEncoder

SST2_URL = "https://dl.fbaipublicfiles.com/glue/data/SST-2.zip"
_MEMBERS = {DatasetSplit.TRAIN: "SST-2/train.tsv", DatasetSplit.EVAL: "SST-2/dev.tsv"}


@registry.register_problem
class SentimentSSTBinary(Text2ClassProblem):
    """Phrases of film reviews, with 16k subwords. GLUE's unlabelled test split is unused."""

    num_classes = 2
    approx_vocab_size = 16384
    is_generate_per_split = True

    def class_labels(self, data_dir: str) -> list[str]:
        return ["neg", "pos"]

    @property
    def dataset_splits(self) -> list[dict[str, Any]]:
        return splits(train=10, eval=1)

    def source_files(self, tmp_dir: str) -> list[str]:
        members = (sources.loose_or(tmp_dir, member) for member in _MEMBERS.values())
        return [sources.origins(tmp_dir, SST2_URL, member)[0] for member in members]

    def generate_samples(self, data_dir: str, tmp_dir: str, dataset_split: str) -> Samples:
        member = sources.loose_or(tmp_dir, _MEMBERS[dataset_split])
        return self.example_generator(sources.locate(tmp_dir, SST2_URL, member)[0])

    def example_generator(self, filename: str) -> Samples:
        rows = read_lines(filename)
        if next(rows, "").split() != ["sentence", "label"]:
            raise UserError(f"{filename} is not from SST-2: its header is not sentence and label.")
        for number, row in enumerate(map(str.strip, rows), start=2):
            if not row:
                continue
            # The space that ends each sentence stays, since Tensor2Tensor's models have seen it.
            sentence, _, label = row.rpartition("\t")
            if label.strip() not in ("0", "1") or not sentence:
                raise UserError(f"{filename}, line {number}: expected text, a tab, and 0 or 1.")
            yield {"inputs": sentence, "label": int(label)}


@registry.register_problem
class SentimentSSTBinaryCharacters(SentimentSSTBinary):
    """The same, as UTF-8 bytes."""

    vocab_type = VocabType.CHARACTER


@registry.register_problem
class SentimentSSTBinaryWordpiece(SentimentSSTBinary):
    """The same for `bert`, in the pieces of bert-base-uncased or of --vocab_file."""

    default_model = "bert"
    default_hparams_set = "bert_base_finetune"
    datagen_options = ("vocab_file",)

    vocab_file = "hf://google-bert/bert-base-uncased"
    vocab_type = own_vocabularies.WORDPIECE

    @property
    def vocab_filename(self) -> str:
        return f"vocab.{self.dataset_filename()}.{self.vocab_type}"

    def source_files(self, tmp_dir: str) -> list[str]:
        return [*super().source_files(tmp_dir), own_vocabularies.source_file(self.vocab_file)]

    def get_or_create_vocab(self, data_dir: str, tmp_dir: Any, force_get: bool = False) -> Any:
        if not (force_get or files.exists(path := os.path.join(data_dir, self.vocab_filename))):
            found = pretrained_vocabulary.read(self.vocab_file)
            WordPieceEncoder(found.pieces, found.spelling).store_to_file(path)
        return WordPieceEncoder.from_file(self._vocab_path(data_dir))
