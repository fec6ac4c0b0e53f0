"""`Text2TextProblem`, the base of all text problems, and its form for language models."""

import functools
import itertools
import os
from collections.abc import Iterable
from typing import Any

from t2t.data_generators import tensors, vocabularies
from t2t.data_generators.engine import packing, session, shard_writing, stages, text_stages
from t2t.data_generators.engine.text_encoding import text2text_generate_encoded
from t2t.data_generators.modality_type import ModalityType
from t2t.data_generators.problem import DatasetSplit, Problem
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.io import example, files
from t2t.metrics.names import Metrics
from t2t.text import hub_tokenizers
from t2t.text.byte_encoder import ByteTextEncoder
from t2t.text.pretrained_encoder import EXTENSION, PretrainedEncoder, for_side
from t2t.text.subword_encoder import SubwordTextEncoder
from t2t.text.text_encoder import RESERVED_TOKENS
from t2t.text.token_encoder import TokenTextEncoder

Samples = Iterable[dict[str, Any]]


class VocabType:
    SUBWORD = "subwords"  # Learned from the training text.
    CHARACTER = "character"  # UTF-8 bytes.
    TOKEN = "tokens"  # Words from a file that the problem or the user provides.


def splits(**shards: int) -> list[dict[str, Any]]:
    """Returns a value for `dataset_splits`, from `train=10, eval=1`."""
    return [{"split": split, "shards": count} for split, count in shards.items()]


class Text2TextProblem(Problem):
    """Text in, text out. Define `generate_samples` and `is_generate_per_split`."""

    has_inputs = True
    batch_size_means_tokens = True
    already_shuffled = False
    inputs_prefix = ""
    targets_prefix = ""
    packed_spacing = 0  # The number of zeros between packed examples.

    max_subtoken_length: int | None = 200
    max_samples_for_vocab: int | None = None
    use_vocab_from_other_problem: "Text2TextProblem | None" = None
    oov_token: str | None = None  # The entry of a token vocabulary that stands for unknown words.
    # Whether datagen puts <pad> and <EOS> before a token vocabulary that lacks them.
    adds_reserved_tokens = True
    pretrained_vocabulary: str | None = None  # What --vocab_file names, for a named problem.

    def generate_samples(self, data_dir: str, tmp_dir: str, dataset_split: str) -> Samples:
        """Yields `{"inputs": text, "targets": text}`."""
        raise self._missing_hook("generate_samples")

    @property
    def is_generate_per_split(self) -> bool:
        """True if each split has its own samples; False to spread one stream over all shards."""
        raise self._missing_hook("is_generate_per_split")

    @property
    def dataset_splits(self) -> list[dict[str, Any]]:
        return splits(train=100, eval=1)

    @property
    def vocab_type(self) -> str:
        return VocabType.SUBWORD

    @property
    def approx_vocab_size(self) -> int:
        return 2**15

    @property
    def additional_reserved_tokens(self) -> list[str]:
        """Subwords that get the ids from 2 on."""
        return []

    @property
    def vocab_filename(self) -> str:
        if other := self.use_vocab_from_other_problem:
            return other.vocab_filename
        if self.vocab_type == VocabType.SUBWORD:
            return f"vocab.{self.dataset_filename()}.{self.approx_vocab_size:d}.subwords"
        return f"vocab.{self.dataset_filename()}.tokens"

    def generate_text_for_vocab(self, data_dir: str, tmp_dir: str) -> Iterable[str]:
        for sample in self._samples_for_vocab(data_dir, tmp_dir):
            for side in self._text_sides:
                if not isinstance(sample.get(side), (str, bytes)):
                    raise UserError(f"A sample has no text under {side!r}: {sample!r:.200}")
                yield sample[side]

    def get_or_create_vocab(self, data_dir: str, tmp_dir: Any, force_get: bool = False) -> Any:
        """Returns the encoder. A subword vocabulary is built if absent, unless `force_get`."""
        if data_dir and hasattr(self, "name"):  # Only a registered problem has a name.
            path = os.path.join(data_dir, f"vocab.{self.dataset_filename()}.{EXTENSION}")
            if self.pretrained_vocabulary and not force_get:
                hub_tokenizers.read(self.pretrained_vocabulary).untidied().store_to_file(path)
            if files.exists(path):
                return PretrainedEncoder.from_file(path)
        if self.vocab_type == VocabType.CHARACTER:
            return ByteTextEncoder()
        if self.vocab_type == VocabType.TOKEN:
            path = self._vocab_path(data_dir)
            real_dir = session.current().data_dir  # None outside datagen.
            if real_dir and self.adds_reserved_tokens and not force_get:
                vocabularies.add_reserved_tokens(path, real_dir)
            return TokenTextEncoder(path, replace_oov=self.oov_token)
        if self.vocab_type != VocabType.SUBWORD:
            raise UserError(f"{self.name} has the unknown vocab_type {self.vocab_type!r}.")
        if force_get:
            return SubwordTextEncoder(self._vocab_path(data_dir))
        if other := self.use_vocab_from_other_problem:
            return other.get_or_create_vocab(data_dir, tmp_dir)
        return vocabularies.get_or_generate_vocab_inner(
            data_dir,
            self.vocab_filename,
            self.approx_vocab_size,
            self.generate_text_for_vocab(data_dir, tmp_dir),
            self.max_subtoken_length,
            [*RESERVED_TOKENS, *self.additional_reserved_tokens],
        )

    def generate_encoded_samples(self, data_dir: str, tmp_dir: str, dataset_split: str) -> Samples:
        # A generator may write the token vocabulary on the way to its first sample.
        samples = iter(self.generate_samples(data_dir, tmp_dir, dataset_split))
        first = list(itertools.islice(samples, 1)) if self.vocab_type == VocabType.TOKEN else []
        encoder = self.get_or_create_vocab(data_dir, tmp_dir)
        return text2text_generate_encoded(
            itertools.chain(first, samples),
            encoder,
            for_side(encoder, "targets"),
            has_inputs=self.has_inputs,
            inputs_prefix=self.inputs_prefix,
            targets_prefix=self.targets_prefix,
        )

    def generate_data(self, data_dir: str, tmp_dir: str, task_id: int | None = -1) -> None:
        # Packing happens while shuffling, so packed data takes that step in any case.
        is_final = self.already_shuffled and not self.packed_length
        paths = self._paths_by_split(data_dir, is_final)
        all_paths = list(itertools.chain.from_iterable(paths.values()))
        if not self.is_generate_per_split:
            paths = {DatasetSplit.TRAIN: all_paths}
        if session.current().is_spread:
            examples_of = functools.partial(self.generate_encoded_samples, data_dir, tmp_dir)
            work = stages.work_dir(data_dir, self.dataset_filename())
            text_stages.generate(examples_of, paths, self._pack_fn(), work)
            return
        for split, split_paths in paths.items():
            examples = self.generate_encoded_samples(data_dir, tmp_dir, split)
            shard_writing.generate_files(examples, split_paths)
        shard_writing.shuffle_dataset(all_paths, self._pack_fn())

    def max_length(self, model_hparams: HParams) -> int:
        return self.packed_length or super().max_length(model_hparams)

    def feature_encoders(self, data_dir: str) -> dict[str, Any]:
        encoder = self.get_or_create_vocab(data_dir, None, force_get=True)
        return {side: for_side(encoder, side) for side in self._sides}

    def hparams(self, defaults: HParams, unused_model_hparams: HParams) -> None:
        defaults.stop_at_eos = True
        defaults.modality = dict.fromkeys(self._sides, ModalityType.SYMBOL)
        defaults.vocab_size = {side: self._encoders[side].vocab_size for side in self._sides}
        for name in self._packing_features:
            defaults.modality[name] = ModalityType.IDENTITY
            defaults.vocab_size[name] = None
        if self.vocab_type == VocabType.CHARACTER:
            defaults.loss_multiplier = 2.0

    def stored_ids(self) -> dict[str, tensors.StoredIds]:
        return tensors.id_lists(*self._sides, *self._packing_features)

    def eval_metrics(self) -> list[str]:
        return [*super().eval_metrics(), *([Metrics.BLEU] if self.has_inputs else [])]

    @property
    def takes_pretrained_vocabulary(self) -> bool:
        """Whether it leaves the encoding of its words to this class."""
        hooks = ("feature_encoders", "generate_encoded_samples", "get_or_create_vocab")
        is_plain = all(getattr(type(self), one) is getattr(Text2TextProblem, one) for one in hooks)
        return is_plain and self.vocab_type != VocabType.CHARACTER

    @property
    def _sides(self) -> tuple[str, ...]:
        return ("inputs", "targets") if self.has_inputs else ("targets",)

    @property
    def _text_sides(self) -> tuple[str, ...]:
        """The features of a sample from which the vocabulary is learned."""
        return self._sides

    @property
    def _packing_features(self) -> list[str]:
        kinds = ("segmentation", "position") if self.packed_length else ()
        return [f"{side}_{kind}" for side in self._sides for kind in kinds]

    def _paths_by_split(self, data_dir: str, shuffled: bool) -> dict[str, list[str]]:
        return {
            entry["split"]: self.data_filepaths(entry["split"], data_dir, entry["shards"], shuffled)
            for entry in self.dataset_splits
        }

    def _samples_for_vocab(self, data_dir: str, tmp_dir: str) -> Samples:
        samples = self.generate_samples(data_dir, tmp_dir, DatasetSplit.TRAIN)
        return itertools.islice(samples, self.max_samples_for_vocab or None)

    def _vocab_path(self, data_dir: str | None, filename: str | None = None) -> str:
        filename = filename or self.vocab_filename
        if not data_dir:
            raise UserError(f"{self.name} needs --data_dir, for {filename}.")
        path = os.path.join(data_dir, filename)
        if not files.exists(path):
            raise UserError(
                f"The vocabulary {path} does not exist. Put it there or, if the problem makes it, "
                f"run: t2t-datagen --problem={self.name} --data_dir={data_dir}"
            )
        return path

    def _maybe_pack_examples(self, generator: Samples) -> Samples:
        if not self.packed_length:
            return generator
        return packing.pack_examples(
            generator,
            self.has_inputs,
            self.packed_length,
            self.packed_spacing,
            chop_long_sequences=not self.has_inputs,
        )

    def _pack_fn(self) -> shard_writing.RecordsFn | None:
        def pack(records: list[bytes]) -> list[bytes]:
            packs = self._maybe_pack_examples(map(example.parse, records))
            return [example.serialize(features) for features in packs]

        return pack if self.packed_length else None


class Text2SelfProblem(Text2TextProblem):
    """Language modelling: `generate_samples` yields `{"targets": text}`."""

    has_inputs = False
