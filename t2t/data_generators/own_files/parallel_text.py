"""`parallel_text`: the user's own pairs of sentences, from one corpus or from several."""

import itertools
import logging
import math
import os
from collections.abc import Iterator, Sequence
from typing import Any

from t2t import registry
from t2t.data_generators import inspection
from t2t.data_generators.engine import manifest, session, shard_names
from t2t.data_generators.own_files import corpus_files
from t2t.data_generators.own_files.corpus_cleaning import Inspection
from t2t.data_generators.own_files.corpus_files import as_list, for_each_corpus
from t2t.data_generators.own_files.corpus_samples import Corpus, Reader
from t2t.data_generators.own_files.own_text import OwnTextProblem, shard_count
from t2t.data_generators.problem import DatasetSplit
from t2t.data_generators.text2text import Samples, splits
from t2t.data_generators.text_files import Sample
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.text import tags

logger = logging.getLogger(__name__)

Values = str | Sequence[str] | None  # One for each corpus, or one for all.


@registry.register_problem
class ParallelText(OwnTextProblem):
    """Line n of `target` translates line n of `source`. Or each row of `pairs` holds both."""

    default_model = "transformer"
    default_hparams_set = "transformer_multi30k"
    datagen_options = (
        *OwnTextProblem.datagen_options,
        *("target", "dev_target", "pairs", "dev_pairs", "columns"),
        *("separate_vocabs", "target_vocab_file"),
        *("test_source", "test_target", "test_pairs"),
        *("corpus_weights", "source_prefix", "corpus_order", "clean"),
    )
    takes_several_corpora = True

    target: Values = None
    dev_target: Values = None
    pairs: Values = None
    dev_pairs: Values = None
    columns: Values = None
    separate_vocabs: bool = False
    target_vocab_file: str | None = None
    # These default to None, which is how the manifest of an earlier version reads.
    test_source: Values = None
    test_target: Values = None
    test_pairs: Values = None
    corpus_weights: Values | Sequence[float] = None
    source_prefix: Values = None
    clean: bool | None = None
    # How "pairs" and "source" alternate in a split that has both, under "", "dev" or "test".
    corpus_order: dict[str, list[str]] | None = None

    _usage = "--source=FILE --target=FILE"
    _unit = "source sentences"

    def source_files(self, tmp_dir: str) -> list[str]:
        given = [corpus for split in ("", "dev", "test") for corpus in self._given(split)]
        if self.columns and not any(corpus.files.tables for corpus in given):
            raise UserError("--columns chooses from the table that --pairs names.")
        self._weights()
        return self._readable_files([path for corpus in given for path in corpus.files.paths])

    def manifest_fields(self) -> dict[str, Any]:
        prefixes = [corpus.prefix for corpus in self._given("")]
        return {"source_prefixes": prefixes * any(prefixes), "corpus_weights": self._weights()}

    @property
    def dataset_splits(self) -> list[dict[str, Any]]:
        return super().dataset_splits + splits(test=1) * bool(self.test_pairs or self.test_source)

    def generate_samples(self, data_dir: str, tmp_dir: str, dataset_split: str) -> Samples:
        if dataset_split == DatasetSplit.TEST:
            return _as_sets(self._sets["test"])
        if dataset_split == DatasetSplit.EVAL:
            return _as_sets(self._sets["dev"] or self._held_out_sets())
        return itertools.chain.from_iterable(
            _with_prefix(self._training_samples(index), corpus.prefix)
            for index, corpus in enumerate(self._training)
            if dataset_split in (DatasetSplit.TRAIN, shard_names.corpus_tag(index))
        )

    def data_files(self, data_dir: str, split: str) -> list[str]:
        if self.was_reversed or self.was_copy:
            stored = manifest.Manifest.read(data_dir, self.dataset_filename())
            if stored and stored.source_prefixes:
                raise UserError(
                    f"The sources in {data_dir} have a --source_prefix, which a _rev or _copy "
                    "problem would learn to write. Generate the data for that direction in another "
                    "folder: without the prefix, or with the two sides swapped."
                )
        return super().data_files(data_dir, split)

    def weighted_corpora(self, data_dir: str) -> list[manifest.WeightedCorpus]:
        return manifest.weighted_corpora(data_dir, self.dataset_filename())

    def set_numbers(self, data_dir: str, split: str) -> list[int]:
        examples = inspection.stored_examples(self, data_dir, split)
        return [one["set"][0] for one in itertools.takewhile(lambda one: "set" in one, examples)]

    def hparams(self, defaults: HParams, model_hparams: HParams) -> None:
        super().hparams(defaults, model_hparams)
        if self._encoders["inputs"] is not self._encoders["targets"]:
            # Otherwise two vocabularies of the same size would share their embeddings.
            for key in ("shared_embedding", "shared_embedding_and_softmax_weights"):
                if model_hparams.get(key):
                    model_hparams.set_hparam(key, False)

    @property
    def _dev_flags(self) -> str:
        return "--dev_pairs" if self.pairs else "--dev_source and --dev_target"

    @property
    def _given_vocabularies(self) -> dict[str, str | None]:
        if self.separate_vocabs or self.target_vocab_file:
            return {"inputs": self.vocab_file, "targets": self.target_vocab_file}
        return super()._given_vocabularies

    @property
    def _corpora_for_dev(self) -> Sequence[int]:
        """A prefix that adds to the first corpus's marks synthetic text, such as `<BT>` does."""
        prefixes = [corpus.prefix for corpus in self._training]
        return [n for n, one in enumerate(prefixes) if one == prefixes[0] or prefixes[0] not in one]

    def _given(self, split: str) -> list[Corpus]:
        """Returns what the flags name. `split` is "dev", "test" or, for training, ""."""
        if not (self.pairs or (self.source and self.target)):
            raise UserError(
                f"{self.name} needs --source and --target, two files of aligned lines, or --pairs, "
                "a TSV, CSV, Excel, JSON Lines or TMX file."
            )
        start = f"{split}_" * bool(split)
        pairs, source, target = (getattr(self, start + n) for n in ("pairs", "source", "target"))
        order = (self.corpus_order or {}).get(split)
        found = corpus_files.find(start, pairs, source, target, order)
        count = len(as_list(self.pairs)) + len(as_list(self.source))
        prefixes = for_each_corpus("source_prefix", self.source_prefix, count) or [""] * count
        columns = for_each_corpus("columns", self.columns, count) or [None] * count
        settings = list(zip(prefixes, columns, strict=True))
        if len(found) > count and len(set(settings)) > 1:
            raise UserError(
                f"The nth {split} set takes the --source_prefix and --columns of the nth corpus, "
                f"but there are {len(found)} {split} sets for {count} corpora."
            )
        return [Corpus(one, *own) for one, own in zip(found, itertools.cycle(settings))]

    def _weights(self) -> list[float]:
        """Returns nothing if each pair counts once."""
        texts = [text for one in as_list(self.corpus_weights) for text in str(one).split(",")]
        try:
            weights = list(map(float, texts))
        except ValueError:
            weights = [math.nan]
        if weights and not (min(weights) >= 0 and 0 < sum(weights) < math.inf):
            raise UserError(
                f"--corpus_weights takes numbers such as 1,3, which are neither negative nor all "
                f"0, not {','.join(texts)!r}."
            )
        count = len(as_list(self.pairs)) + len(as_list(self.source))
        return for_each_corpus("corpus_weights", weights, count) * (count > 1)

    def _open_corpora(self, data_dir: str) -> tuple[list[Samples], Samples | None]:
        reader, self._training = Reader(self.encoding), self._given("")
        self._tags = tags.find(corpus.prefix for corpus in self._training)
        corpora = [reader.open(corpus, is_training=True) for corpus in self._training]
        self._sets: dict[str, list[tuple[str, Samples]]] = {}  # Each with its prefix.
        for split in ("dev", "test"):
            self._sets[split] = []
            for number, one in enumerate(given := self._given(split), start=1):
                self._sets[split].append((one.prefix, reader.open(one, is_training=False)))
                if len(given) > 1 or len(corpora) > 1:
                    name = f"{split.capitalize()} set {number}"
                    logger.info("%s is %s%s.", name, one.files.name, _prefix_note(one))
        corpora, joined = self._inspected(corpora, data_dir), {}
        for split, sets in self._sets.items():
            if sets:
                joined[split] = [sample for _, samples in sets for sample in samples]
                corpora = self._without(corpora, joined[split], split)
        return corpora, joined.get("dev")

    def _inspected(self, corpora: list[Samples], data_dir: str) -> list[Samples]:
        """Counts the noise, and returns the corpora without it if --clean says so."""
        weights = self._weights()
        # A corpus with a weight keeps its share, even if another has the same pairs.
        groups = range(len(corpora)) if weights else [one.prefix for one in self._training]
        found = Inspection(corpora, groups, data_dir)
        self._describe(found, weights)
        name = self.dataset_filename() + manifest.DROPPED_SUFFIX
        found.count_noise(os.path.join(data_dir, name) if self.clean else None)
        if not self.clean:
            return corpora
        if sum(session.current().noise.values()) == sum(found.counts):
            raise UserError("--clean would drop every pair. Run without it to see why.")
        logger.info("--clean lists the pairs that it drops in %s, in the data folder.", name)
        return [found.cleaned(index) for index in range(len(corpora))]

    def _describe(self, found: Inspection, weights: list[float]) -> None:
        targets: dict[str, tuple[str, Corpus]] = {}  # The first language of each prefix.
        for index, corpus in enumerate(self._training):
            source, target = found.profiles[index].languages
            notes = [f"{found.counts[index]:,} pairs{_prefix_note(corpus)}"]
            if source or target:
                notes.append(f"apparently {source or 'mixed'} to {target or 'mixed'}")
            if weights:
                notes.append(f"drawn for {weights[index] / sum(weights):.1%} of the examples")
            logger.info("Corpus %d is %s: %s.", index + 1, corpus.files.name, ", ".join(notes))
            if target and targets.setdefault(corpus.prefix, (target, corpus))[0] != target:
                language, first = targets[corpus.prefix]
                logger.warning(
                    "The targets of %s seem to be in the language %s, but those of %s in %s. Are "
                    "its sides swapped? If not, give each a --source_prefix such as '<2%s> '.",
                    *(corpus.files.name, target, first.files.name, language, target),
                )

    def _scan(self) -> None:
        super()._scan()
        for index, corpus in enumerate(self._training if self._weights() else []):
            if next(iter(self._training_samples(index)), None) is None:
                raise UserError(
                    f"No pair of {corpus.files.name} is left to train on, since each is in the dev "
                    f"set or the test set{' or is noise' * bool(self.clean)}."
                )

    def _held_out_sets(self) -> list[tuple[str, Samples]]:
        return [(one.prefix, self._held_out_samples(n)) for n, one in enumerate(self._training)]

    def _paths_by_split(self, data_dir: str, shuffled: bool) -> dict[str, list[str]]:
        paths = super()._paths_by_split(data_dir, shuffled)
        if not self._weights():
            return paths
        del paths[DatasetSplit.TRAIN]
        stem = os.path.join(data_dir, self._shard_stem(shuffled))
        counts = {
            shard_names.corpus_tag(n): count for n, count in enumerate(self._counts_by_corpus)
        }
        return {
            tag: shard_names.shard_filepath(f"{stem}-{tag}", shard_count(count))
            for tag, count in counts.items()
        } | paths


def _prefix_note(corpus: Corpus) -> str:
    return f" with the prefix {corpus.prefix!r}" if corpus.prefix else ""


def _with_prefix(samples: Samples, prefix: str) -> Samples:
    return (_changed(one, inputs=prefix + one["inputs"]) for one in samples) if prefix else samples


def _as_sets(sets: list[tuple[str, Samples]]) -> Iterator[dict[str, Any]]:
    """If there are several, each example stores the number of its own, for a score per set."""
    for number, (prefix, samples) in enumerate(sets, start=1):
        for sample in _with_prefix(samples, prefix):
            yield _changed(sample, set=[number]) if len(sets) > 1 else sample


def _changed(sample: Any, **features: Any) -> Sample:
    changed = Sample(sample, **features)
    changed.line, changed.paths = sample.line, sample.paths
    return changed
