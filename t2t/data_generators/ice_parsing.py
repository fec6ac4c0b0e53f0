"""Parsing Icelandic: from a sentence's words to its tree, written flat."""

import os
from collections.abc import Iterator
from typing import Any

from t2t import registry
from t2t.data_generators import sources, text_files, vocabularies
from t2t.data_generators.datasets import icepahc
from t2t.data_generators.engine.text_encoding import text2text_generate_encoded
from t2t.data_generators.problem import DatasetSplit, Problem, SpaceID
from t2t.data_generators.text2text import Samples, Text2TextProblem, splits
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.io import files
from t2t.metrics.names import Metrics
from t2t.text.byte_encoder import ByteTextEncoder
from t2t.text.subword_encoder import SubwordTextEncoder
from t2t.text.token_encoder import TokenTextEncoder

_TRAIN_PAIRS, _DEV_PAIRS = "parsing_train.pairs", "parsing_dev.pairs"


def tabbed_parsing_token_generator(
    data_dir: str,
    tmp_dir: str,
    train: bool,
    prefix: str,
    source_vocab_size: int,
    target_vocab_size: int,
) -> Samples:
    """Yields the pairs as subwords. Absent vocabularies are learned from the training pairs."""
    words, labels = (
        vocabularies.get_or_generate_vocab_inner(
            data_dir,
            _vocabulary_name(prefix, side, size),
            size,
            _side(_pairs(tmp_dir, train=True), side),
        )
        for side, size in [("inputs", source_vocab_size), ("targets", target_vocab_size)]
    )
    return text2text_generate_encoded(_pairs(tmp_dir, train), words, labels)


def tabbed_parsing_character_generator(tmp_dir: str, train: bool) -> Samples:
    """Yields the pairs as UTF-8 bytes."""
    return text2text_generate_encoded(_pairs(tmp_dir, train), ByteTextEncoder())


class _Parsing(Text2TextProblem):
    """Words and trees have a vocabulary each."""

    default_model = "transformer"
    default_hparams_set = "transformer_treebank"
    is_generate_per_split = True
    input_space_id = SpaceID.ICE_TOK
    target_space_id = SpaceID.ICE_PARSE_TOK

    def hparams(self, defaults: HParams, unused_model_hparams: HParams) -> None:
        super().hparams(defaults, unused_model_hparams)
        defaults.input_space_id = self.input_space_id
        defaults.target_space_id = self.target_space_id

    def eval_metrics(self) -> list[str]:
        headline = Metrics.BRACKET_F1 if self._gives_trees else Metrics.BLEU
        return [headline, *Problem.eval_metrics(self)]

    @property
    def _gives_trees(self) -> bool:
        return not (self.was_reversed or self.was_copy)


@registry.register_problem
class ParsingIcelandic16k(_Parsing):
    """Subwords on both sides, from the two `.pairs` files or, without them, from IcePaHC."""

    source_vocab_size = 2**14
    targeted_vocab_size = 2**8
    num_shards = 10

    @property
    def dataset_splits(self) -> list[dict[str, Any]]:
        return splits(train=self.num_shards, eval=1)

    def source_files(self, tmp_dir: str) -> list[str]:
        if _reads_treebank(tmp_dir):
            return icepahc.local_files(tmp_dir)
        return [sources.origins(tmp_dir, "", name)[0] for name in (_TRAIN_PAIRS, _DEV_PAIRS)]

    def generate_data(self, data_dir: str, tmp_dir: str, task_id: int | None = -1) -> None:
        if _reads_treebank(tmp_dir):
            icepahc.log_splits(tmp_dir)
        super().generate_data(data_dir, tmp_dir, task_id)

    def generate_samples(self, data_dir: str, tmp_dir: str, dataset_split: str) -> Samples:
        return _pairs(tmp_dir, dataset_split == DatasetSplit.TRAIN)

    def generate_encoded_samples(self, data_dir: str, tmp_dir: str, dataset_split: str) -> Samples:
        train, sizes = dataset_split == DatasetSplit.TRAIN, self._sizes.values()
        return tabbed_parsing_token_generator(data_dir, tmp_dir, train, "ice", *sizes)

    def feature_encoders(self, data_dir: str) -> dict[str, Any]:
        return {
            side: SubwordTextEncoder(
                self._vocab_path(data_dir, _vocabulary_name("ice", side, size))
            )
            for side, size in self._sizes.items()
        }

    def hparams(self, defaults: HParams, unused_model_hparams: HParams) -> None:
        super().hparams(defaults, unused_model_hparams)
        # Tensor2Tensor's checkpoints have the size that was asked for, not the one that came out.
        sizes = defaults.vocab_size
        sizes["targets"] = max(sizes["targets"], self.targeted_vocab_size)
        defaults.loss_multiplier = 2.5

    @property
    def _sizes(self) -> dict[str, int]:
        return {"inputs": self.source_vocab_size, "targets": self.targeted_vocab_size}


@registry.register_problem
class ParsingIcepahc(_Parsing):
    """IcePaHC with held-out texts. A label is one token, which makes trees far shorter."""

    approx_vocab_size = 2**12

    @property
    def default_model(self) -> str:  # type: ignore[override]
        return "transformer_parser" if self._gives_trees else "transformer"

    @property
    def default_hparams_set(self) -> str:  # type: ignore[override]
        return "transformer_parser_small" if self._gives_trees else "transformer_treebank"

    @property
    def dataset_splits(self) -> list[dict[str, Any]]:
        return splits(train=10, eval=1, test=1)

    def source_files(self, tmp_dir: str) -> list[str]:
        return icepahc.local_files(tmp_dir)

    def generate_data(self, data_dir: str, tmp_dir: str, task_id: int | None = -1) -> None:
        icepahc.log_splits(tmp_dir)
        path = os.path.join(data_dir, self._labels_filename)
        if not files.exists(path):
            # From all splits, or a reference with a rare label could not be stored.
            labels = {
                label
                for entry in self.dataset_splits
                for sample in self.generate_samples(data_dir, tmp_dir, entry["split"])
                for label in sample["targets"].split()
            }
            TokenTextEncoder(None, vocab_list=sorted(labels)).store_to_file(path)
        super().generate_data(data_dir, tmp_dir, task_id)

    def generate_samples(self, data_dir: str, tmp_dir: str, dataset_split: str) -> Samples:
        return icepahc.samples(tmp_dir, dataset_split)

    def generate_text_for_vocab(self, data_dir: str, tmp_dir: str) -> Iterator[str]:
        return _side(self.generate_samples(data_dir, tmp_dir, DatasetSplit.TRAIN), "inputs")

    def generate_encoded_samples(self, data_dir: str, tmp_dir: str, dataset_split: str) -> Samples:
        words = self.get_or_create_vocab(data_dir, tmp_dir)
        samples = self.generate_samples(data_dir, tmp_dir, dataset_split)
        return text2text_generate_encoded(samples, words, self._labels(data_dir))

    def feature_encoders(self, data_dir: str) -> dict[str, Any]:
        return super().feature_encoders(data_dir) | {"targets": self._labels(data_dir)}

    @property
    def _labels_filename(self) -> str:
        return f"vocab.{self.dataset_filename()}.labels"

    def _labels(self, data_dir: str) -> TokenTextEncoder:
        return TokenTextEncoder(self._vocab_path(data_dir, self._labels_filename))


def _has_pairs(tmp_dir: str) -> bool:
    return bool(files.list_dir(tmp_dir, "parsing_*.pairs*"))


def _reads_treebank(tmp_dir: str) -> bool:
    return not _has_pairs(tmp_dir) and bool(icepahc.local_files(tmp_dir))


def _pairs(tmp_dir: str, train: bool) -> Samples:
    if _reads_treebank(tmp_dir):
        yield from icepahc.samples(tmp_dir, DatasetSplit.TRAIN if train else DatasetSplit.EVAL)
        return
    if not _has_pairs(tmp_dir):
        raise UserError(
            f"Put {_TRAIN_PAIRS} and {_DEV_PAIRS} into {tmp_dir}, with a sentence, a tab and its "
            "tree on each line; or IcePaHC's .psd files, which parsing_icepahc can download."
        )
    path = sources.locate(tmp_dir, "", _TRAIN_PAIRS if train else _DEV_PAIRS)[0]
    yield from text_files.text2text_txt_tab_iterator(path)


def _side(samples: Samples, side: str) -> Iterator[str]:
    return (sample[side] for sample in samples)


def _vocabulary_name(prefix: str, side: str, size: int) -> str:
    return f"{prefix}_{'source' if side == 'inputs' else 'target'}.tokens.vocab.{size}"
