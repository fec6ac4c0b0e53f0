"""The base classes and helpers for text problems, and two that read files in --tmp_dir."""

import copy
import functools
import logging
import numbers
import os
from collections.abc import Iterable
from typing import Any

import numpy as np

from t2t import registry
from t2t.data_generators import tensors, text_files
from t2t.data_generators.engine import dev_sets, session
from t2t.data_generators.engine.text_encoding import encode_samples, text2text_generate_encoded
from t2t.data_generators.modality_type import ModalityType
from t2t.data_generators.problem import DatasetSplit, Problem, SpaceID
from t2t.data_generators.text2text import Samples, Text2SelfProblem, Text2TextProblem, VocabType
from t2t.data_generators.text_files import (
    text2class_txt_iterator,
    text2self_txt_iterator,
    text2text_distill_iterator,
    text2text_txt_iterator,
    text2text_txt_iterator_with_index,
    text2text_txt_tab_iterator,
    txt_line_iterator,
)
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.io import files
from t2t.metrics.names import Metrics
from t2t.text.class_label_encoder import ClassLabelEncoder
from t2t.text.real_encoder import RealEncoder
from t2t.text.text_encoder import EOS_ID
from t2t.text.token_encoder import TokenTextEncoder

__all__ = [
    "QuestionAndContext2TextProblem",
    "Text2ClassProblem",
    "Text2RealProblem",
    "Text2SelfProblem",
    "Text2TextProblem",
    "Text2textTmpdir",
    "Text2textTmpdirTokens",
    "TextConcat2ClassProblem",
    "VocabType",
    "text2class_txt_iterator",
    "text2real_txt_iterator",
    "text2self_txt_iterator",
    "text2text_distill_iterator",
    "text2text_generate_encoded",
    "text2text_txt_iterator",
    "text2text_txt_iterator_with_index",
    "text2text_txt_tab_iterator",
    "txt_line_iterator",
]

logger = logging.getLogger(__name__)


class Text2ClassProblem(Text2TextProblem):
    """Define `num_classes`, and let `generate_samples` yield `{"inputs": text, "label": int}`."""

    _text_sides = ("inputs",)

    @property
    def num_classes(self) -> int:
        raise self._missing_hook("num_classes")

    def class_labels(self, data_dir: str) -> list[str]:
        return [f"ID_{index}" for index in range(self.num_classes)]

    def generate_encoded_samples(self, data_dir: str, tmp_dir: str, dataset_split: str) -> Samples:
        samples = self.generate_samples(data_dir, tmp_dir, dataset_split)
        encoder = self.get_or_create_vocab(data_dir, tmp_dir)
        for number, sample in enumerate(self._encode_inputs(samples, encoder), start=1):
            label = sample.get("label")
            if not isinstance(label, numbers.Integral) or int(label) not in range(self.num_classes):
                raise UserError(
                    f"Sample {number:,} of {self.name} has the label {label!r}. "
                    f"Labels are integers from 0 to {self.num_classes - 1}."
                )
            yield {"inputs": sample["inputs"], "targets": [int(label)]}

    def feature_encoders(self, data_dir: str) -> dict[str, Any]:
        return {
            "inputs": self.get_or_create_vocab(data_dir, None, force_get=True),
            "targets": ClassLabelEncoder(self.class_labels(data_dir)),
        }

    def hparams(self, defaults: HParams, unused_model_hparams: HParams) -> None:
        defaults.modality = {"inputs": ModalityType.SYMBOL, "targets": ModalityType.CLASS_LABEL}
        input_size = self._encoders["inputs"].vocab_size
        defaults.vocab_size = {"inputs": input_size, "targets": self.num_classes}

    def stored_ids(self) -> dict[str, tensors.StoredIds]:
        return tensors.id_lists("inputs") | {"targets": tensors.StoredIds("targets", 1)}

    def eval_metrics(self) -> list[str]:
        return Problem.eval_metrics(self)

    def _encode_inputs(self, samples: Samples, encoder: Any) -> Samples:
        return encode_samples(samples, {"inputs": (encoder, "")})


class TextConcat2ClassProblem(Text2ClassProblem):
    """Classifies several texts together: `inputs` is a list, joined with `CONCAT_TOKEN`."""

    CONCAT_TOKEN = "$"

    def generate_text_for_vocab(self, data_dir: str, tmp_dir: str) -> Iterable[str]:
        for sample in self._samples_for_vocab(data_dir, tmp_dir):
            yield from sample["inputs"]

    def _encode_inputs(self, samples: Samples, encoder: Any) -> Samples:
        separator = encoder.encode(self.CONCAT_TOKEN)[0]
        for sample in samples:
            ids = [id_ for text in sample["inputs"] for id_ in (*encoder.encode(text), separator)]
            yield {**sample, "inputs": [*ids[:-1], EOS_ID]}


class Text2RealProblem(Text2TextProblem):
    """Let `generate_samples` yield `{"inputs": text, "targets": [number, ...]}`."""

    default_model = "transformer_regressor"
    default_hparams_set = "transformer_labels"
    ntasks = 1  # How many numbers each sample has.
    _text_sides = ("inputs",)

    def generate_encoded_samples(self, data_dir: str, tmp_dir: str, dataset_split: str) -> Samples:
        samples = self.generate_samples(data_dir, tmp_dir, dataset_split)
        encoder = self.get_or_create_vocab(data_dir, tmp_dir)
        return self._with_floats(encode_samples(samples, {"inputs": (encoder, "")}))

    def feature_encoders(self, data_dir: str) -> dict[str, Any]:
        encoder = self.get_or_create_vocab(data_dir, None, force_get=True)
        return {"inputs": encoder, "targets": RealEncoder()}

    def hparams(self, defaults: HParams, unused_model_hparams: HParams) -> None:
        defaults.modality = {"inputs": ModalityType.SYMBOL, "targets": ModalityType.REAL_L2_LOSS}
        input_size = self._encoders["inputs"].vocab_size
        defaults.vocab_size = {"inputs": input_size, "targets": self.ntasks}
        defaults.target_space_id = SpaceID.REAL

    def example_reading_spec(self) -> tuple[dict[str, Any], dict[str, Any] | None]:
        import tensorflow as tf

        targets = tf.io.FixedLenFeature([self.ntasks], tf.float32)
        return {"inputs": tf.io.VarLenFeature(tf.int64), "targets": targets}, None

    def eval_metrics(self) -> list[str]:
        return [Metrics.RMSE, Metrics.PEARSON, Metrics.R2]

    def _with_floats(self, samples: Samples) -> Samples:
        """Whole numbers would be stored as integers, which the reading spec cannot parse."""
        largest = float(np.finfo("float32").max)
        for number, sample in enumerate(samples, start=1):
            values = np.ravel(sample.get("targets", ())).tolist()
            are_real = all(isinstance(one, int | float) and abs(one) <= largest for one in values)
            if not are_real or len(values) != self.ntasks:
                raise UserError(
                    f"Sample {number:,} of {self.name} has the targets {values!r:.200}. "
                    f"Each sample needs finite numbers, as many as ntasks={self.ntasks}."
                )
            yield {"inputs": sample["inputs"], "targets": list(map(float, values))}


def text2real_txt_iterator(source_txt_path: str, target_txt_path: str) -> Samples:
    """Yields texts with their targets, which are numbers with spaces between them."""
    for sample in text2text_txt_iterator(source_txt_path, target_txt_path):
        try:
            sample["targets"] = RealEncoder().encode(sample["targets"])
        except UserError as error:
            raise UserError(f"{target_txt_path}, line {sample.line}: {error}") from None
        yield sample


class QuestionAndContext2TextProblem(Text2TextProblem):
    """Each sample also has a text under `context`, which is encoded as the inputs are."""

    QUESTION_SEPARATOR = "<EOQ>"
    QUESTION_SEPARATOR_ID = 2

    @property
    def additional_reserved_tokens(self) -> list[str]:
        return [self.QUESTION_SEPARATOR]

    def generate_encoded_samples(self, data_dir: str, tmp_dir: str, dataset_split: str) -> Samples:
        if self.packed_length:
            raise UserError(f"{self.name} has a context, so it cannot have a packed_length.")
        samples = super().generate_encoded_samples(data_dir, tmp_dir, dataset_split)
        encoder = self.get_or_create_vocab(data_dir, tmp_dir)
        return ({**one, "context": [*encoder.encode(one["context"]), EOS_ID]} for one in samples)

    @property
    def _sides(self) -> tuple[str, ...]:
        return ("inputs", "context", "targets")


@registry.register_problem
class Text2textTmpdir(Text2TextProblem):
    """Pairs from four files in `--tmp_dir`, with 32k subwords."""

    TRAIN_FILES = ("inputs.train.txt", "targets.train.txt")
    EVAL_FILES = ("inputs.eval.txt", "targets.eval.txt")
    is_generate_per_split = True
    _tmp_dir_override: str | None = None
    _leaves_out_dev = True

    def generate_samples(self, data_dir: str, tmp_dir: str, dataset_split: str) -> Samples:
        def read(names: tuple[str, str]) -> Samples:
            source, target = (os.path.join(self._tmp_dir_override or tmp_dir, one) for one in names)
            return text_files.without_empty_sides(text2text_txt_iterator(source, target), source)

        if dataset_split != DatasetSplit.TRAIN:
            return read(self.EVAL_FILES)
        train = functools.partial(read, self.TRAIN_FILES)
        if not self._leaves_out_dev:
            return train()
        rest = dev_sets.WithoutDev(train, read(self.EVAL_FILES), ("inputs", "targets"))
        if any(rest):
            return iter(rest)
        # Eval files are required, so a user who has none gives the training files again.
        logger.warning("The eval files hold all training pairs, so scores are of training data.")
        session.report_skipped(*dev_sets.ALSO_IN_DEV, 0)
        return train()

    def _samples_for_vocab(self, data_dir: str, tmp_dir: str) -> Samples:
        """Reads all of the training files, as Tensor2Tensor did, so that stored runs still fit."""
        whole = copy.copy(self)
        whole._leaves_out_dev = False
        return Text2TextProblem._samples_for_vocab(whole, data_dir, tmp_dir)


@registry.register_problem
class Text2textTmpdirTokens(Text2textTmpdir):
    """The same with whole words, which `vocab.txt` in `--tmp_dir` lists one per line."""

    vocab_type = VocabType.TOKEN
    oov_token = "<UNK>"

    def generate_samples(self, data_dir: str, tmp_dir: str, dataset_split: str) -> Samples:
        path = os.path.join(data_dir, self.vocab_filename)
        if not files.exists(path):
            words = txt_line_iterator(os.path.join(tmp_dir, "vocab.txt"))
            TokenTextEncoder(None, vocab_list=[self.oov_token, *words]).store_to_file(path)
        return super().generate_samples(data_dir, tmp_dir, dataset_split)
