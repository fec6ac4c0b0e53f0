"""The Penn Treebank as Mikolov prepared it for language modelling."""

import collections
import logging
import os
from collections.abc import Iterator
from typing import Any

from t2t import registry
from t2t.data_generators import line_numbers, sources, text_files
from t2t.data_generators.engine import manifest
from t2t.data_generators.problem import DatasetSplit
from t2t.data_generators.text2text import Samples, Text2SelfProblem, VocabType, splits
from t2t.hparams import HParams
from t2t.io import files
from t2t.metrics.names import Metrics
from t2t.text.text_encoder import EOS, PAD, PAD_ID
from t2t.text.token_encoder import TokenTextEncoder

logger = logging.getLogger(__name__)

PTB_URL = "http://www.fit.vutbr.cz/~imikolov/rnnlm/simple-examples.tgz"
_PARTS = {"train": "train", "eval": "valid", "test": "test"}
# The usual 10,000 counts the end of a sentence as a word.
_WORD_COUNT = 9999


@registry.register_problem
class LanguagemodelPtb10k(Text2SelfProblem):
    """One sentence per example: its words with one EOS, and the number of its line.

    Tensor2Tensor's vocabulary gave the reserved ids to `the` and `<unk>`. A folder that holds such
    a vocabulary keeps it, and its examples, so that the models trained on them still fit.
    """

    default_model = "transformer"
    default_hparams_set = "transformer_ptb"
    adds_reserved_tokens = False
    is_generate_per_split = True
    vocab_type = VocabType.TOKEN
    vocab_filename = "vocab.lmptb.10000"

    @property
    def dataset_splits(self) -> list[dict[str, Any]]:
        return splits(train=10, eval=1, test=1)

    def source_files(self, tmp_dir: str) -> list[str]:
        members = (self._member(tmp_dir, split) for split in _PARTS)
        return [sources.origins(tmp_dir, PTB_URL, member)[0] for member in members]

    def generate_samples(self, data_dir: str, tmp_dir: str, dataset_split: str) -> Samples:
        # The characters' examples stay as Tensor2Tensor wrote them, with "<EOS>" spelled out.
        spells_eos = self.vocab_type == VocabType.CHARACTER
        if self.vocab_type == VocabType.TOKEN:
            path = os.path.join(data_dir, self.vocab_filename)
            if not files.exists(path):
                self._write_vocabulary(tmp_dir, path)
            spells_eos = next(text_files.txt_line_iterator(path), PAD) != PAD
        return self._sentences(tmp_dir, dataset_split, [EOS] if spells_eos else [])

    def hparams(self, defaults: HParams, model_hparams: HParams) -> None:
        super().hparams(defaults, model_hparams)
        data_dir = model_hparams.get("data_dir")
        if not (data_dir and model_hparams.get("context_length")):
            return
        if not line_numbers.are_stored(manifest.find_shards(self.filepattern(data_dir, "eval"))):
            logger.warning(
                "The data in %s does not hold the order of its sentences, so each is read on its "
                "own. For context across sentences, generate languagemodel_ptb10k in a new folder.",
                data_dir,
            )
            model_hparams.context_length = 0

    def eval_metrics(self) -> list[str]:
        if self.vocab_type == VocabType.CHARACTER:
            return [*super().eval_metrics(), Metrics.WORD_PERPLEXITY, Metrics.BITS_PER_CHARACTER]
        encoder = (self._encoders or {}).get("targets")
        if isinstance(encoder, TokenTextEncoder) and encoder.decode([PAD_ID]) != PAD:
            return super().eval_metrics()  # A loss without `the` is no perplexity of the text.
        return [*super().eval_metrics(), Metrics.PERPLEXITY, Metrics.WORD_PERPLEXITY]

    def _write_vocabulary(self, tmp_dir: str, path: str) -> None:
        sentences = self._sentences(tmp_dir, DatasetSplit.TRAIN, [])
        counts = collections.Counter(word for one in sentences for word in one["targets"].split())
        words = sorted(counts, key=lambda word: (-counts[word], word))
        TokenTextEncoder(None, vocab_list=words[:_WORD_COUNT]).store_to_file(path)

    def _sentences(self, tmp_dir: str, split: str, ending: list[str]) -> Iterator[dict[str, Any]]:
        path = sources.locate(tmp_dir, PTB_URL, self._member(tmp_dir, split))[0]
        for sample in text_files.text2self_txt_iterator(path):
            # A character file ends in a lone space, of which Tensor2Tensor made an empty example.
            words = sample["targets"].split()
            sample["targets"] = " ".join(words + ending if words else [])
            if not ending:  # Tensor2Tensor's examples gain no feature.
                sample[line_numbers.LINE_NUMBER] = [sample.line]
            yield sample

    def _member(self, tmp_dir: str, split: str) -> str:
        level = "char." if self.vocab_type == VocabType.CHARACTER else ""
        return sources.loose_or(tmp_dir, f"simple-examples/data/ptb.{level}{_PARTS[split]}.txt")


@registry.register_problem
class LanguagemodelPtbCharacters(LanguagemodelPtb10k):
    """The bytes of Mikolov's character files, in which a space follows each character."""

    default_hparams_set = "transformer_small_text"
    vocab_type = VocabType.CHARACTER

    def natural_text(self, decoded: str) -> str:
        return decoded.removesuffix(EOS).replace(" ", "").replace("_", " ")
