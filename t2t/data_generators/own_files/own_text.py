"""What the problems for users' own files share: a held-out part, vocabularies and a summary."""

import collections
import itertools
import logging
import os
import string
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from t2t.data_generators import vocabularies
from t2t.data_generators.engine import dev_sets, session
from t2t.data_generators.engine.text_encoding import encode_samples
from t2t.data_generators.own_files import own_vocabularies
from t2t.data_generators.own_files.own_vocabularies import SHARED, SUBWORDS, TOKENS, WORDPIECE
from t2t.data_generators.problem import DatasetSplit
from t2t.data_generators.text2text import Samples, Text2TextProblem, splits
from t2t.errors import UserError
from t2t.io import files
from t2t.io.progress import track
from t2t.text.pretrained_encoder import for_side

logger = logging.getLogger(__name__)

_SAMPLES_PER_SHARD = 10_000


class OwnTextProblem(Text2TextProblem):
    """The flags of t2t-datagen arrive as the attributes below."""

    datagen_options: tuple[str, ...] = (
        "source", "dev_source", "encoding", "vocab_type", "vocab_size", "vocab_file",
    )  # fmt: skip
    source: str | None = None
    dev_source: str | None = None
    encoding: str | None = None
    vocab_type: str = ""
    vocab_size: int | None = None
    vocab_file: str | None = None

    is_generate_per_split = True
    _usage = "--source=FILE"  # The flags that datagen needs.
    _unit = "texts"
    _default_vocab_type = SUBWORDS
    _has_pairs = False  # Whether each input is two texts, with a tab between them.
    _tags: Sequence[str] = ()  # Each gets one id in a vocabulary that is learned for the inputs.
    _sample_count = 0

    def _open(self) -> tuple[Samples, Samples | None]:
        """Returns the samples to train on, and any dev samples. Both can be read repeatedly."""
        raise NotImplementedError

    def _open_corpora(self, data_dir: str) -> tuple[list[Samples], Samples | None]:
        """Returns each corpus without the samples of the dev set, and any such samples."""
        train, dev = self._open()
        return [train] if dev is None else self._without([train], dev, "dev"), dev

    def _without(self, corpora: list[Samples], others: Samples, split: str) -> list[Samples]:
        reason, is_one_of_many = f"also in the {split} set", len(corpora) > 1
        rests: list[Samples] = [
            dev_sets.WithoutDev(
                corpus.__iter__, others, self._text_sides, (str(index), reason), is_one_of_many
            )
            for index, corpus in enumerate(corpora)
        ]
        if next(itertools.chain.from_iterable(rests), None) is None:
            advice = f", or leave out {self._dev_flags} to have one held out" * (split == "dev")
            raise UserError(
                f"Every training example is {reason}, so none is left to train on. "
                f"Give another {split} set{advice}."
            )
        return rests

    @property
    def _train(self) -> Samples:
        return itertools.chain.from_iterable(self._corpora)

    @property
    def _corpora_for_dev(self) -> Sequence[int]:
        """The corpora from which a dev set is held out."""
        return range(len(self._corpora))

    @property
    def _dev_flags(self) -> str:
        return "--dev_source"

    @property
    def _given_vocabularies(self) -> dict[str, str | None]:
        """The vocabularies that the flags ask for, by side, each with the user's file or None."""
        return {SHARED: self.vocab_file}

    def _check_splits(self) -> None:
        """Called once the training samples lack those of the dev set, before the long work."""

    def _kept_for_training(self) -> Iterable[str]:
        """Texts that must not be held out. Called after one pass over the samples."""
        return ()

    @property
    def dataset_splits(self) -> list[dict[str, Any]]:
        return splits(train=shard_count(self._sample_count), eval=1)

    @property
    def approx_vocab_size(self) -> int:
        count = self._sample_count
        return self.vocab_size or (2**11 if count < 10_000 else 2**13 if count < 10**6 else 2**15)

    def generate_data(self, data_dir: str, tmp_dir: str, task_id: int | None = -1) -> None:
        self.source_files(tmp_dir)
        self._corpora, self._dev = self._open_corpora(data_dir)
        self._check_splits()
        self._scan()
        self._side_encoders = self._create_vocabularies(data_dir)
        self._lengths = {side: collections.Counter[int]() for side in self._text_sides}
        for side, encoder in self._side_encoders.items():
            texts = (sample[side] for sample in self._train)
            own_vocabularies.check_coverage(encoder, texts, side)
        super().generate_data(data_dir, tmp_dir, task_id)
        for side, counts in self._lengths.items():
            if counts:
                logger.info("Lengths of the training %s, in ids: %s.", side, _describe(counts))

    def generate_samples(self, data_dir: str, tmp_dir: str, dataset_split: str) -> Samples:
        indices = range(len(self._corpora))
        if dataset_split == DatasetSplit.TRAIN:
            return itertools.chain.from_iterable(map(self._training_samples, indices))
        if self._dev is None:
            return itertools.chain.from_iterable(map(self._held_out_samples, indices))
        return self._dev

    def _training_samples(self, corpus: int) -> Samples:
        return self._without_held_out(corpus) if self._held_out else self._corpora[corpus]

    def _held_out_samples(self, corpus: int) -> Samples:
        if corpus not in self._collected:
            collections.deque(self._without_held_out(corpus), maxlen=0)
        return self._collected[corpus]

    def _without_held_out(self, corpus: int) -> Samples:
        """Collects the held-out samples on the way, which saves a pass over the files."""
        dev = []
        for sample in self._corpora[corpus]:
            if sample in self._held_out:
                dev.append(sample)
            else:
                yield sample
        if corpus not in self._corpora_for_dev:
            session.report_skipped(str(corpus), "also in the dev set", len(dev))
            dev = []
        self._collected[corpus] = dev

    def generate_encoded_samples(self, data_dir: str, tmp_dir: str, dataset_split: str) -> Samples:
        sides = {side: (encoder, "") for side, encoder in self._side_encoders.items()}
        encoded = encode_samples(self.generate_samples(data_dir, tmp_dir, dataset_split), sides)
        # Counting lengths here would stop other machines from doing the encoding.
        is_measured = dataset_split.startswith("train") and not session.current().is_spread
        return self._measured(encoded) if is_measured else encoded

    def _measured(self, encoded: Samples) -> Samples:
        for sample in encoded:
            for side, counts in self._lengths.items():
                counts[len(sample[side])] += 1
            yield sample

    def get_or_create_vocab(self, data_dir: str, tmp_dir: Any, force_get: bool = False) -> Any:
        return self._stored_encoders(data_dir)[self._text_sides[0]]

    def feature_encoders(self, data_dir: str) -> dict[str, Any]:
        return self._stored_encoders(data_dir)

    def _stored_encoders(self, data_dir: str) -> dict[str, Any]:
        if not data_dir:
            raise UserError(f"{self.name} needs --data_dir, for its vocabulary.")
        paths = own_vocabularies.find(data_dir, self.dataset_filename())
        if SHARED not in paths and paths.keys() != set(self._text_sides):
            raise UserError(
                f"{data_dir} holds no data of {self.name}. Generate it with: t2t-datagen "
                f"--problem={self.name} --data_dir={data_dir} {self._usage}"
            )
        return self._by_side({side: own_vocabularies.load(path) for side, path in paths.items()})

    def _by_side(self, encoders: dict[str, Any]) -> dict[str, Any]:
        return {
            side: encoders.get(side) or for_side(encoders[SHARED], side)
            for side in self._text_sides
        }

    def _readable_files(self, paths: Sequence[str | None]) -> list[str]:
        """Returns the files that were given, vocabularies included, if all can be read."""
        vocab_files = filter(None, self._given_vocabularies.values())
        given = [*filter(None, paths), *map(own_vocabularies.source_file, vocab_files)]
        for path in given:
            if path == "-" or (files.exists(path) and not files.is_file(path)):
                raise UserError(
                    f"{path} is not a regular file, and datagen reads it several times."
                )
            files.open_binary(path).close()
        return given

    def _scan(self) -> None:
        """Counts the samples and their characters. Without dev samples, it holds some out."""
        self._held_out = dev_sets.HeldOut(
            self._text_sides, self._corpora_for_dev, crosswise=len(self._corpora) > 1
        )
        self._collected: dict[int, list[dict[str, Any]]] = {}
        self._alphabets = {side: set(string.printable) for side in self._text_sides}
        self._counts_by_corpus = [0] * len(self._corpora)
        for index, corpus in enumerate(self._corpora):
            for sample in track(corpus, "Checking", unit="examples"):
                self._counts_by_corpus[index] += 1
                for side, alphabet in self._alphabets.items():
                    if not sample[side].isascii():
                        alphabet.update(sample[side])
                if self._dev is None:
                    self._held_out.add_candidate(sample, index)
        self._sample_count = sum(self._counts_by_corpus)
        if self._dev is None:
            self._hold_out()

    def _hold_out(self) -> None:
        few = "only one distinct text"
        if self._held_out.has_several_texts:
            self._held_out.choose(self._train, list(self._kept_for_training()))
            few = "only one text for each label"
        if not self._held_out:
            raise UserError(
                f"The data has {few}, so none can be held out. Give more, or {self._dev_flags}."
            )
        logger.info(
            "No %s: holding out %s %s as the dev set.",
            *(self._dev_flags, f"{len(self._held_out):,}", self._unit),
        )

    def _create_vocabularies(self, data_dir: str) -> dict[str, Any]:
        wanted = self._given_vocabularies
        if all(wanted.values()) and (self.vocab_type or self.vocab_size):
            raise UserError("--vocab_type and --vocab_size do not apply to a --vocab_file.")
        # Datagen hides what it wrote earlier, so these are the user's.
        found = own_vocabularies.find(data_dir, self.dataset_filename())
        if found and SHARED not in found and wanted == {SHARED: None}:
            wanted = dict.fromkeys(self._text_sides)
        for side, path in found.items():
            given = wanted.get(side)
            is_other_file = given and not own_vocabularies.is_copy_of(path, given)
            is_other_kind = self.vocab_type not in ("", own_vocabularies.kind_of(path))
            if own_vocabularies.kind_of(path) == WORDPIECE:
                is_other_kind |= own_vocabularies.load(path).takes_pairs != self._has_pairs
            if side not in wanted or is_other_file or is_other_kind:
                raise UserError(
                    f"The flags ask for another vocabulary than {path}, which t2t did not write "
                    "and will not replace. Move it away, or choose another --data_dir."
                )
        encoders = {}
        for side, given in wanted.items():
            stem = os.path.join(data_dir, f"vocab.{self.dataset_filename()}.{side}".rstrip("."))
            if side in found:
                name = os.path.basename(found[side])
                logger.info("Using the vocabulary %s from the data folder.", name)
                if own_vocabularies.kind_of(name) == TOKENS:
                    real_dir = session.current().data_dir or data_dir
                    vocabularies.add_reserved_tokens(found[side], real_dir)
                encoders[side] = own_vocabularies.load(found[side])
            elif given:
                encoders[side] = own_vocabularies.adopt(stem, given, self._has_pairs)
            else:
                samples = self.generate_samples(data_dir, "", DatasetSplit.TRAIN)
                sides = [side] if side else self._text_sides
                texts = (sample[one] for sample in samples for one in sides)
                kind, size = self.vocab_type or self._default_vocab_type, self.approx_vocab_size
                if not self.vocab_size:
                    alphabet = set().union(*(self._alphabets[one] for one in sides))
                    size = own_vocabularies.default_size(size, len(alphabet))
                own_tags = self._tags if "inputs" in sides else ()
                encoders[side] = own_vocabularies.build(
                    stem, kind, size, texts, self._has_pairs, own_tags
                )
        return self._by_side(encoders)


class Rereadable:
    """Calls `read` anew for each pass, and normalizes to NFC. Having no samples is an error."""

    def __init__(self, read: Callable[[], Samples], message_if_empty: str) -> None:
        self._read, self._message_if_empty = read, message_if_empty

    def __iter__(self) -> Iterator[dict[str, Any]]:
        samples = map(_composed, self._read())
        for first in samples:
            return itertools.chain([first], samples)
        raise UserError(self._message_if_empty)


def shard_count(samples: int) -> int:
    return min(100, 1 + samples // _SAMPLES_PER_SHARD)


def _composed(sample: dict[str, Any]) -> dict[str, Any]:
    """A model sees the two forms of an accent as different text. Keyboards type the NFC form."""
    for side in ("inputs", "targets"):
        if side in sample:
            sample[side] = unicodedata.normalize("NFC", sample[side])
    return sample


def _describe(counts: collections.Counter[int]) -> str:
    # `np.quantile` takes no weights in NumPy 1, which TPUEstimator's environment has.
    lengths = sorted(counts)
    totals = np.cumsum([counts[length] for length in lengths])
    median, high = (lengths[np.searchsorted(totals, q * totals[-1])] for q in (0.5, 0.95))
    return f"median {median:,}, 95% up to {high:,}, longest {lengths[-1]:,}"
