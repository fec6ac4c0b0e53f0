"""Language models of Wikipedia, from Tensor2Tensor's text files or from MediaWiki's dumps."""

import itertools
from collections.abc import Sequence
from typing import Any

from t2t import registry
from t2t.data_generators import sources, vocabularies
from t2t.data_generators.datasets.wiki_text import (
    concat_generator,
    dump_generator,
    mix_generators,
    random_deinterleave,
)
from t2t.data_generators.own_files import own_vocabularies
from t2t.data_generators.problem import DatasetSplit
from t2t.data_generators.text2text import Samples, Text2SelfProblem, splits
from t2t.errors import T2TError, UserError
from t2t.io import files
from t2t.metrics.names import Metrics

# Without `confirm`, Drive answers a request for a large file with a page about viruses.
DRIVE_URL = "https://drive.usercontent.google.com/download?export=download&confirm=t&id="
_DRIVE_IDS = {
    "dewiki_train": "1FzEwoPonw9xlwX34vLPFInUF8F4X5yJy",
    "dewiki_eval": "1EKwRRPHyWny0RJ-aqSGMcNfjAlzFl51B",
    "dewiki_test": "1Kr13Y7y_OD3JtUM9riXpFQP9UiHDkcFY",
    "enwiki_train": "1-l02fI15ieMIZk8EnXhzhsvuEYRoznZ8",
    "enwiki_eval": "1odhDxWKtAPKXwxRw1KCrmlrVewxdXYq7",
    "enwiki_test": "1i1Bg6XqvdRl1LuOiIWbg7ww8Y02Ip5VK",
    "frwiki_train": "1etUIEZxMQKORwLGkssE5wlfCxxkeo8WV",
    "frwiki_eval": "13qrR5ZnHRgIMdcURVpixKL9gTO23GcPc",
    "frwiki_test": "1mQpHRkAV9KXt68de69RwR8dkDi8EEusV",
    "rowiki_train": "1wUJTEAlQeDcAwFnBxa8PzE-DCiXSU_W7",
    "rowiki_eval": "1uIPy2ZgkyArPy_gnsILENjgv4QQmSKtx",
    "rowiki_test": "1kphjN4jXTbw8HyRYKaRE2zY4D7Fr-p7-",
}
_LIKELIHOOD_METRICS = (Metrics.WORD_PERPLEXITY, Metrics.BITS_PER_CHARACTER)

NamesAndIds = Sequence[tuple[str, str]]


def _names_and_ids(*languages: str) -> list[NamesAndIds]:
    """Returns the files of the train, eval and test splits."""
    return [
        [(f"{code}wiki_{split}.txt.gz", _DRIVE_IDS[f"{code}wiki_{split}"]) for code in languages]
        for split in ("train", "eval", "test")
    ]


@registry.register_problem
class LanguagemodelEnWiki32k(Text2SelfProblem):
    """Untokenized text, with lines joined. A language's dump is used if its files are absent."""

    train_names_ids, eval_names_ids, test_names_ids = _names_and_ids("en")
    approx_vocab_size = 32_000
    max_samples_for_vocab = 128_000
    combine_characters_threshold = 4096  # An example has fewer characters than this.
    is_generate_per_split = True

    @property
    def dataset_splits(self) -> list[dict[str, Any]]:
        return splits(train=100, eval=1, test=1)

    def source_files(self, tmp_dir: str) -> list[str]:
        names = [name for name, _ in itertools.chain(*self._names_ids.values())]
        paths = (_dumps(tmp_dir, name) or _text_file(tmp_dir, name) for name in names)
        return list(dict.fromkeys(itertools.chain(*paths)))

    def generate_samples(self, data_dir: str, tmp_dir: str, dataset_split: str) -> Samples:
        limit = self.combine_characters_threshold
        return mix_generators(
            dump_generator(dumps, dataset_split, limit)
            if (dumps := _dumps(tmp_dir, name))
            else concat_generator(_fetched(tmp_dir, name, drive_id), limit)
            for name, drive_id in self._names_ids[dataset_split]
        )

    def eval_metrics(self) -> list[str]:
        return [*super().eval_metrics(), *(() if self.has_inputs else _LIKELIHOOD_METRICS)]

    @property
    def _names_ids(self) -> dict[str, NamesAndIds]:
        return {
            DatasetSplit.TRAIN: self.train_names_ids,
            DatasetSplit.EVAL: self.eval_names_ids,
            DatasetSplit.TEST: self.test_names_ids,
        }


@registry.register_problem
class LanguagemodelDeWiki32k(LanguagemodelEnWiki32k):
    train_names_ids, eval_names_ids, test_names_ids = _names_and_ids("de")


@registry.register_problem
class LanguagemodelFrWiki32k(LanguagemodelEnWiki32k):
    train_names_ids, eval_names_ids, test_names_ids = _names_and_ids("fr")


@registry.register_problem
class LanguagemodelRoWiki32k(LanguagemodelEnWiki32k):
    train_names_ids, eval_names_ids, test_names_ids = _names_and_ids("ro")


@registry.register_problem
class LanguagemodelEnWiki64k(LanguagemodelEnWiki32k):
    approx_vocab_size = 64_000


@registry.register_problem
class LanguagemodelDeWiki64k(LanguagemodelDeWiki32k):
    approx_vocab_size = 64_000


@registry.register_problem
class LanguagemodelFrWiki64k(LanguagemodelFrWiki32k):
    approx_vocab_size = 64_000


@registry.register_problem
class LanguagemodelRoWiki64k(LanguagemodelRoWiki32k):
    approx_vocab_size = 64_000


@registry.register_problem
class LanguagemodelEnWiki64kShorter(LanguagemodelEnWiki64k):
    combine_characters_threshold = 3072
    use_vocab_from_other_problem = LanguagemodelEnWiki64k()


@registry.register_problem
class LanguagemodelDeEnFrRoWiki64k(LanguagemodelEnWiki32k):
    """A sample of each language in turn, so that the vocabulary sees all four."""

    train_names_ids, eval_names_ids, test_names_ids = _names_and_ids("de", "fr", "en", "ro")
    approx_vocab_size = 64_000
    max_samples_for_vocab = 256_000


@registry.register_problem
class LanguagemodelDeEnFrRoWiki64kFitbPacked1k(LanguagemodelDeEnFrRoWiki64k):
    """Fill in the blanks: the inputs have an X for each run of words that the targets supply."""

    has_inputs = True
    packed_length = 1024
    inputs_prefix = "wiki fill "
    use_vocab_from_other_problem = LanguagemodelDeEnFrRoWiki64k()

    @property
    def targets_prefix(self) -> str:  # type: ignore[override]
        return self.inputs_prefix

    def generate_samples(self, data_dir: str, tmp_dir: str, dataset_split: str) -> Samples:
        for sample in super().generate_samples(data_dir, tmp_dir, dataset_split):
            inputs, targets = random_deinterleave(sample["targets"])
            yield {"inputs": inputs, "targets": targets}


@registry.register_problem
class LanguagemodelWikiDump(LanguagemodelEnWiki32k):
    """The dump of any wiki, in examples short enough for the usual `max_length` of 256."""

    default_model = "transformer"
    default_hparams_set = "transformer_small_text"
    datagen_options = ("source", "vocab_size")

    source: str | None = None
    vocab_size: int | None = None
    combine_characters_threshold = 512

    @property
    def approx_vocab_size(self) -> int:  # type: ignore[override]
        return self.vocab_size or 2**13

    @property
    def vocab_filename(self) -> str:
        return f"vocab.{self.dataset_filename()}.subwords"

    def get_or_create_vocab(self, data_dir: str, tmp_dir: Any, force_get: bool = False) -> Any:
        if force_get or self.vocab_size or files.exists(f"{data_dir}/{self.vocab_filename}"):
            return super().get_or_create_vocab(data_dir, tmp_dir, force_get)
        texts = list(self.generate_text_for_vocab(data_dir, tmp_dir))
        size = own_vocabularies.default_size(self.approx_vocab_size, len(set().union(*texts)))
        return vocabularies.get_or_generate_vocab_inner(
            data_dir, self.vocab_filename, size, texts, self.max_subtoken_length
        )

    @property
    def dataset_splits(self) -> list[dict[str, Any]]:
        return splits(train=10, eval=1, test=1)

    def source_files(self, tmp_dir: str) -> list[str]:
        if not self.source:
            raise UserError(
                f"{self.name} needs --source, a MediaWiki XML dump or a folder of them."
            )
        paths = _distinct(files.list_dir(self.source, "[!.]*.xml*")) or [self.source]
        if files.exists(paths[0]) and not files.is_file(paths[0]):
            raise UserError(f"{self.source} is neither a regular file nor a folder with *.xml*.")
        return paths

    def generate_samples(self, data_dir: str, tmp_dir: str, dataset_split: str) -> Samples:
        paths = self.source_files(tmp_dir)
        return dump_generator(paths, dataset_split, self.combine_characters_threshold)


def _text_file(tmp_dir: str, name: str) -> list[str]:
    return sources.origins(tmp_dir, "", name.removesuffix(".gz"), name)


def _fetched(tmp_dir: str, name: str, drive_id: str) -> str:
    try:
        return sources.locate(tmp_dir, DRIVE_URL + drive_id, name.removesuffix(".gz"), name)[0]
    except T2TError as error:
        dump = f"{name.partition('_')[0]}-latest-pages-articles.xml.bz2"
        error.args = (f"{error}\nOr put a dump, such as {dump}, into {tmp_dir}.",)
        raise


def _dumps(tmp_dir: str, name: str) -> list[str]:
    """Returns the dumps of the wiki that `name` is from, unless any of its text files is there.

    Splits from both would overlap.
    """
    wiki = name.partition("_")[0]
    if files.list_dir(tmp_dir, f"{wiki}_*.txt*"):
        return []
    return _distinct(files.list_dir(tmp_dir, f"{wiki}[-._]*xml*"))


def _distinct(paths: Sequence[str]) -> list[str]:
    """Where a dump lies beside its compressed copy, keeps only the uncompressed one."""
    by_content: dict[str, str] = {}
    for path in filter(files.is_file, paths):
        by_content.setdefault(path.removesuffix(".bz2").removesuffix(".gz"), path)
    return list(by_content.values())
