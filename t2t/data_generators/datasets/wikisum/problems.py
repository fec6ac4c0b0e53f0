"""The four WikiSum problems. docs/text.md tells how their data is made."""

import os
from typing import Any

import t2t
from t2t import registry
from t2t.data_generators import array_ops, sources, tensors
from t2t.data_generators.datasets.wikisum.citations import stable_hash
from t2t.data_generators.datasets.wikisum.examples import load_vocabulary
from t2t.data_generators.engine import manifest, stages
from t2t.data_generators.modality_type import ModalityType
from t2t.data_generators.problem import Problem
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.io import files
from t2t.metrics.names import Metrics
from t2t.tensors import Features
from t2t.text.pretrained_encoder import EXTENSION, PretrainedEncoder, for_side
from t2t.text.text_encoder import EOS_ID

# The English dump, 20 GB as bzip2, gets Tensor2Tensor's 1,000 shards.
_DUMP_BYTES_PER_SHARD = 20 * 10**6
_MAX_SHARDS = 1000
_TENTHS = {"train": 8, "eval": 1, "test": 1}
_FINETUNING_LENGTH = 256  # In ids, of inputs and of targets.
_MIN_OUTPUT_LENGTH = 100  # Left alone, beam search stops at a third of a lead's length.


class WikisumBase(Problem):
    """The title and the ranked paragraphs of an article's references in, the article out."""

    datagen_options: tuple[str, ...] = ("source", "crawl")

    source: str | None = None
    crawl: str | None = None
    fetch_references = False
    allow_private_addresses = False
    seconds_between_requests: float | None = None
    target_vocab_size = 2**15
    batch_size_means_tokens = True
    takes_pretrained_vocabulary = True
    pretrained_vocabulary: str | None = None  # What --vocab_file names.

    @property
    def vocab_filename(self) -> str:
        return f"vocab.{self.dataset_filename()}.{self.target_vocab_size:d}"

    @property
    def dataset_splits(self) -> list[dict[str, Any]]:
        size = sum(map(files.size, _matching("source", self.source)))
        per_tenth = min(1 + size // (10 * _DUMP_BYTES_PER_SHARD), _MAX_SHARDS // 10)
        return [{"split": split, "shards": tenths * per_tenth} for split, tenths in _TENTHS.items()]

    def source_files(self, tmp_dir: str) -> list[str] | None:
        paths = [path for group in self._dumps_and_crawls() for path in group]
        return None if self.fetch_references else paths  # A rerun tries the failed URLs again.

    def generate_data(self, data_dir: str, tmp_dir: str, task_id: int | None = -1) -> None:
        from t2t.data_generators.datasets.wikisum.corpus import Corpus
        from t2t.io.fetching import Limits

        dumps, crawls = self._dumps_and_crawls()
        data_dir, limits, fetch_dir = files.absolute(data_dir), None, ""
        if self.fetch_references:
            pause = self.seconds_between_requests or Limits.seconds_between_requests
            limits = Limits(pause, allows_private_addresses=self.allow_private_addresses)
            fetch_dir = files.absolute(os.path.join(sources.writable(tmp_dir), "wikisum_fetched"))
        shards = [
            path
            for entry in self.dataset_splits
            for path in self.data_filepaths(entry["split"], data_dir, entry["shards"], True)
        ]
        work = files.absolute(stages.work_dir(data_dir, self.dataset_filename()))
        stamps = [(path, manifest.file_stamp(path)) for path in [*dumps, *crawls]]
        stages.clear_if_stale(
            work, stable_hash(repr([t2t.__version__, stamps, limits, len(shards)]))
        )
        model, size = self.pretrained_vocabulary, self.target_vocab_size
        vocab_path = self._vocab_path(data_dir, is_pretrained=bool(model))
        corpus = Corpus(dumps, crawls, limits, fetch_dir, work, shards, vocab_path, size, model)
        stages.run(corpus.stages(), work)

    def feature_encoders(self, data_dir: str) -> dict[str, Any]:
        path = self._vocab_path(data_dir or "")
        if not files.exists(path):
            raise UserError(
                f"The vocabulary {path} does not exist. Check --data_dir, or run: t2t-datagen "
                f"--problem={self.name} --data_dir={data_dir or 'DIR'} --source=DUMP --crawl=FILES"
            )
        encoder = load_vocabulary(path)
        return {side: for_side(encoder, side) for side in ("inputs", "targets")}

    def hparams(self, defaults: HParams, model_hparams: HParams) -> None:
        defaults.stop_at_eos = True
        defaults.modality = dict.fromkeys(self._encoders, ModalityType.SYMBOL)
        defaults.vocab_size = {side: one.vocab_size for side, one in self._encoders.items()}
        if isinstance(self._encoders["inputs"], PretrainedEncoder):
            _set_finetuning_defaults(defaults, model_hparams)

    def stored_ids(self) -> dict[str, tensors.StoredIds]:
        return tensors.id_lists("inputs", "targets", "section_boundaries")

    def preprocess_example(self, example: Features, mode: str, hparams: HParams) -> Any:
        # Otherwise an article's many sections would count as its length.
        del example["section_boundaries"]
        return super().preprocess_example(example, mode, hparams)

    def eval_metrics(self) -> list[str]:
        decoded = [Metrics.ROUGE_L, Metrics.ROUGE_1, Metrics.ROUGE_2]
        return [*decoded, *super().eval_metrics(), Metrics.ROUGE_2_F, Metrics.ROUGE_L_F]

    def _vocab_path(self, data_dir: str, is_pretrained: bool = False) -> str:
        path = os.path.join(data_dir, f"vocab.{self.dataset_filename()}.{EXTENSION}")
        is_pretrained = is_pretrained or files.exists(path)
        return path if is_pretrained else os.path.join(data_dir, self.vocab_filename)

    def _dumps_and_crawls(self) -> tuple[list[str], list[str]]:
        if not self.source or not (self.crawl or self.fetch_references):
            can_fetch = "fetch_references" in self.datagen_options
            raise UserError(
                f"{self.name} needs --source, a MediaWiki XML dump, and --crawl, WARC or WET files "
                f"with the pages that it cites{', or --fetch_references' if can_fetch else ''}."
            )
        return _matching("source", self.source), _matching("crawl", self.crawl)


class _LeadSection(WikisumBase):
    """Reads the full articles' data, and cuts each target at the first heading."""

    def preprocess_example(self, example: Features, mode: str, hparams: HParams) -> Any:
        lead = example["targets"][: example["section_boundaries"][0]]
        example["targets"] = array_ops.of(lead).append(lead, EOS_ID)
        return super().preprocess_example(example, mode, hparams)


@registry.register_problem
class WikisumCommoncrawl(WikisumBase):
    """References come from a crawl."""


@registry.register_problem
class WikisumWeb(WikisumBase):
    """References come from the web, from a crawl, or from both."""

    datagen_options = (
        *WikisumBase.datagen_options,
        "fetch_references",
        "allow_private_addresses",
        "seconds_between_requests",
    )


@registry.register_problem
class WikisumCommoncrawlLeadSection(_LeadSection, WikisumCommoncrawl):
    def dataset_filename(self) -> str:
        return WikisumCommoncrawl.name


@registry.register_problem
class WikisumWebLeadSection(_LeadSection, WikisumWeb):
    def dataset_filename(self) -> str:
        return WikisumWeb.name


def _set_finetuning_defaults(defaults: HParams, model_hparams: HParams) -> None:
    """Sets the lengths that the user left open, and the search that suits them."""
    lengths = {
        key: model_hparams.get(key) or _FINETUNING_LENGTH
        for key in ("max_input_seq_length", "max_target_seq_length")
    }
    model_hparams.override_from_dict(lengths)
    search = {
        "max_input_size": lengths["max_input_seq_length"],
        "min_length": min(_MIN_OUTPUT_LENGTH, lengths["max_target_seq_length"]),
        "no_repeat_ngram_size": 3,
    }
    defaults.add_hparam("decode_hparams", search)


def _matching(flag: str, pattern: str | None) -> list[str]:
    """Returns the file of that name, those in and below that folder, or those that match."""
    if not pattern:
        return []
    if files.is_file(pattern):
        return [files.absolute(pattern)]
    found = files.glob("**", pattern) if files.is_dir(pattern) else files.glob(pattern)
    if paths := list(filter(files.is_file, found)):
        return list(map(files.absolute, paths))
    raise UserError(f"--{flag}={pattern} matches no file.")
