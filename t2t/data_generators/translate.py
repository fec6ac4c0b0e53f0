"""`TranslateProblem`: translation from a table of corpora, each a URL and the files in it."""

import itertools
import logging
import operator
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from t2t.data_generators import corpora, sources, tensors, text_files
from t2t.data_generators.corpora import Corpus
from t2t.data_generators.engine.text_encoding import encode_samples
from t2t.data_generators.problem import DatasetSplit
from t2t.data_generators.text2text import Samples, Text2TextProblem, VocabType
from t2t.errors import UserError
from t2t.io import files
from t2t.io.progress import track

logger = logging.getLogger(__name__)


class TranslateProblem(Text2TextProblem):
    """Define `source_data_files`. With an empty URL, the files are looked for in `--tmp_dir`."""

    is_generate_per_split = True
    # Which of "txt", "tsv" and "tmx" pass through the cleaning filters, for training.
    datatypes_to_clean: Sequence[str] | None = None

    def source_data_files(self, dataset_split: str) -> list[Corpus]:
        raise self._missing_hook("source_data_files")

    def vocab_data_files(self) -> list[Corpus]:
        """The corpora of which about one megabyte per file goes into the vocabulary."""
        return self.source_data_files(DatasetSplit.TRAIN)

    @property
    def decode_hooks(self) -> list[Callable[..., Any]]:
        return [compute_bleu_summaries]

    def source_files(self, tmp_dir: str) -> list[str]:
        paths = []
        for split in (entry["split"] for entry in self.dataset_splits):
            paths += _origins(tmp_dir, self._corpora(tmp_dir, split))
            paths += _foreign_files(os.path.join(tmp_dir, self._compiled_name(split)))
        return paths

    def generate_samples(
        self,
        data_dir: str,
        tmp_dir: str,
        dataset_split: str,
        custom_iterator: Callable[[str, str], Samples] = text_files.text2text_txt_iterator,
    ) -> Samples:
        stem = self._compile(tmp_dir, dataset_split)
        return custom_iterator(f"{stem}.lang1", f"{stem}.lang2")

    def generate_text_for_vocab(self, data_dir: str, tmp_dir: str) -> Iterable[str]:
        return corpora.generate_lines_for_vocab(tmp_dir, self.vocab_data_files())

    def _corpora(self, tmp_dir: str, split: str) -> list[Corpus]:
        return self.source_data_files(split)

    def _compile(self, tmp_dir: str, split: str) -> str:
        is_training = split == DatasetSplit.TRAIN
        return compile_data(
            tmp_dir,
            self._corpora(tmp_dir, split),
            self._compiled_name(split),
            self.datatypes_to_clean if is_training else None,
        )

    def _compiled_name(self, split: str) -> str:
        return f"{self.name}-compiled-{'train' if split == DatasetSplit.TRAIN else 'dev'}"


class TabledProblem(TranslateProblem):
    """A built-in language pair, which gives its corpora as two tables."""

    _train_corpora: Sequence[Corpus]
    _dev_corpora: Sequence[Corpus]
    additional_training_datasets: Sequence[Corpus] = ()

    def source_data_files(self, dataset_split: str) -> list[Corpus]:
        if dataset_split != DatasetSplit.TRAIN:
            return list(self._dev_corpora)
        return [*self._train_corpora, *self.additional_training_datasets]


class TranslateDistillProblem(TranslateProblem):
    """Trains on a teacher's translations, with its vocabulary, which must be in the data folder.

    `source_data_files` returns a folder, or the start of a path, with three aligned files:
    `inputs`, `gold` and `prediction`. All three are stored, and a model is given the last.
    """

    def source_files(self, tmp_dir: str) -> list[str]:
        return [path for entry in self.dataset_splits for path in self._files(entry["split"])]

    def generate_samples(  # type: ignore[override]
        self, data_dir: str, tmp_dir: str, dataset_split: str
    ) -> Samples:
        return text_files.text2text_distill_iterator(*self._files(dataset_split))

    def get_or_create_vocab(self, data_dir: str, tmp_dir: Any, force_get: bool = False) -> Any:
        path = os.path.join(data_dir or "", self.vocab_filename)
        if not force_get and self.vocab_type != VocabType.CHARACTER and not files.exists(path):
            raise UserError(f"{self.name} learns no vocabulary. Copy the teacher's to {path}")
        return super().get_or_create_vocab(data_dir, tmp_dir, force_get=True)

    def generate_encoded_samples(self, data_dir: str, tmp_dir: str, dataset_split: str) -> Samples:
        encoder = self.get_or_create_vocab(data_dir, tmp_dir)
        sides = dict.fromkeys(["inputs", "targets", "dist_targets"], (encoder, ""))
        return encode_samples(self.generate_samples(data_dir, tmp_dir, dataset_split), sides)

    def stored_ids(self) -> dict[str, tensors.StoredIds]:
        return tensors.id_lists("inputs") | {"targets": tensors.StoredIds("dist_targets")}

    def _files(self, split: str) -> list[str]:
        start: Any = self.source_data_files(split)
        if not isinstance(start, str | os.PathLike):
            raise UserError(f"source_data_files of {self.name} must return a path, not {start!r}.")
        start = os.path.join(start, "") if files.is_dir(start) else os.fspath(start)
        return [start + name for name in ("inputs", "gold", "prediction")]


def compute_bleu_summaries(hook_args: Any) -> dict[str, float]:
    """A decode hook: uncased BLEU of `decode_to_file` against `decode_reference`, if given."""
    from t2t.metrics.bleu_files import bleu_wrapper

    settings = hook_args.decode_hparams
    reference = getattr(settings, "decode_reference", None)
    translation = getattr(settings, "decode_to_file", None)
    if not reference or not translation:
        return {}
    bleu = 100 * bleu_wrapper(reference, translation)
    logger.info("Uncased BLEU of %s: %.2f", translation, bleu)
    return {"BLEU": bleu}


def compile_data(
    tmp_dir: str,
    datasets: Iterable[Corpus],
    filename: str,
    datatypes_to_clean: Sequence[str] | None = None,
) -> str:
    """Joins corpora into `STEM.lang1` and `STEM.lang2`, and returns STEM.

    The two files are written anew each time, unless something other than t2t put them there.
    Such files replace corpora that are absent, and must agree with those that are present.
    """
    stem, datasets = os.path.join(tmp_dir, filename), list(datasets)
    if not (foreign := _foreign_files(stem)):
        stem = os.path.join(sources.writable(tmp_dir), filename)
        _join_corpora(tmp_dir, datasets, stem, datatypes_to_clean)
        return stem
    if all(map(files.is_file, _origins(tmp_dir, datasets))):
        with files.scratch(sources.writable(tmp_dir)) as folder:
            _join_corpora(tmp_dir, datasets, fresh := f"{folder}/fresh", datatypes_to_clean)
            pairs = itertools.zip_longest(_compiled_pairs(stem), _compiled_pairs(fresh))
            if any(itertools.starmap(operator.ne, pairs)):
                raise UserError(
                    f"{foreign[0]} and .lang2, which t2t did not write, differ from the corpora in "
                    f"{tmp_dir}. Move the two files away to read the corpora, or the reverse."
                )
    logger.info("Using %s and .lang2, which t2t did not write.", foreign[0])
    return stem


def _foreign_files(stem: str) -> list[str]:
    paths = [f"{stem}.lang1", f"{stem}.lang2"]
    return paths if all(map(files.exists, paths)) and not files.exists(f"{stem}.t2t") else []


def _origins(tmp_dir: str, datasets: Iterable[Corpus]) -> list[str]:
    return [
        path
        for url, names, *_ in datasets
        for pattern in corpora.patterns(names)
        for path in sources.origins(tmp_dir, url, pattern)
    ]


def _compiled_pairs(stem: str) -> Iterator[list[list[str]]]:
    samples = text_files.text2text_txt_iterator(f"{stem}.lang1", f"{stem}.lang2")
    pairs = ([text.split() for text in sample.values()] for sample in samples)
    return filter(all, pairs)


def _join_corpora(
    tmp_dir: str, datasets: Iterable[Corpus], stem: str, datatypes_to_clean: Sequence[str] | None
) -> None:
    to_clean = datatypes_to_clean or ()
    if not set(to_clean) <= set(corpora.KINDS):
        raise UserError(f"datatypes_to_clean is {to_clean!r}. Give a list from {corpora.KINDS}.")
    parts = [
        corpora.read_pairs(tmp_dir, url, names, corpora.kind(names) in to_clean)
        for url, names, *_ in datasets
    ]
    files.write_text(f"{stem}.t2t", "t2t compiles the .lang1 and .lang2 files anew for each run.\n")
    with (
        files.atomic_write(f"{stem}.lang1") as first,
        files.atomic_write(f"{stem}.lang2") as second,
    ):
        for pairs in parts:
            for pair in track(pairs, "Reading", unit="pairs"):
                first.write(f"{pair['inputs']}\n".encode())
                second.write(f"{pair['targets']}\n".encode())
