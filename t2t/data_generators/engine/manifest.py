"""The record that datagen keeps beside a problem's shards, and the checks that it allows."""

import dataclasses
import glob
import os
from typing import Any, Self

import t2t
from t2t import registry
from t2t.data_generators.engine import shard_names
from t2t.errors import UserError
from t2t.io import files, tfrecord

FORMAT_VERSION = 1
# Keys of `skipped` that evaluation reads, and so part of the format.
UNKNOWN_LABEL = "with a label that only the dev file has"
UNKNOWN_CLASS = "of a class that only the dev set has"
# A crawl has terabytes, which one machine cannot hash in reasonable time.
_MAX_BYTES_HASHED = 1 << 34
_OPTIONAL_KEYS = {"held_out", "source_prefixes", "corpus_weights", "shard_examples", "noise"}

# The end of the name of --clean's report. No shard depends on it, so users may edit or delete it.
DROPPED_SUFFIX = ".dropped.tsv"


@dataclasses.dataclass(frozen=True)
class WeightedCorpus:
    weight: float
    shards: dict[str, int]  # The number of records, by path.


@dataclasses.dataclass
class Manifest:
    """What one datagen wrote. Folders that Tensor2Tensor wrote have no manifest."""

    # False only while new files replace old ones.
    complete: bool = True
    # Name to {"size": ..., "sha256": ...}, for each file that datagen wrote and may replace.
    written: dict[str, dict[str, Any]] = dataclasses.field(default_factory=dict)
    # Name to SHA-256 of the vocabularies that the shards depend on, whoever wrote them.
    vocabularies: dict[str, str] = dataclasses.field(default_factory=dict)
    # Name and SHA-256 of each source file, or None if the problem does not list them.
    sources: list[list[str]] | None = None
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)
    examples: dict[str, int] = dataclasses.field(default_factory=dict)
    skipped: dict[str, int] = dataclasses.field(default_factory=dict)
    # Optional. The hashes by which `dev_sets.HeldOut` keeps a held-out dev set as data is added.
    held_out: dict[str, str] = dataclasses.field(default_factory=dict)
    # Optional. What stands before the source texts of each corpus, or nothing if none has a prefix.
    source_prefixes: list[str] = dataclasses.field(default_factory=list)
    # Optional. With weights, each corpus has its own training shards, whose examples are counted.
    corpus_weights: list[float] = dataclasses.field(default_factory=list)
    shard_examples: dict[str, int] = dataclasses.field(default_factory=dict)
    # Optional. How many training pairs are noise of each kind, whether or not they were dropped.
    noise: dict[str, int] = dataclasses.field(default_factory=dict)

    @property
    def is_from_tasks(self) -> bool:
        """Tasks record their sources and flags but no files, since each writes only some."""
        return self.complete and not self.written

    @property
    def version(self) -> str | None:
        """The version of t2t that wrote the data."""
        return self.settings.get("t2t")

    def changes(self, problem: Any, seed: int) -> list[str]:
        """Returns the names of the flags that have other values now."""
        now = datagen_settings(problem, seed)
        now.setdefault("vocab_file", None)
        return [name for name in now if name != "t2t" and self.settings.get(name) != now[name]]

    @staticmethod
    def path(data_dir: str, dataset: str) -> str:
        return os.path.join(data_dir, f"{dataset}.manifest.json")

    @classmethod
    def read(cls, data_dir: str, dataset: str) -> Self | None:
        path = cls.path(data_dir, dataset)
        if not files.exists(path):
            return None
        stored = files.read_json(path)
        version = stored.pop("format_version", None) if isinstance(stored, dict) else None
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise UserError(f"{path} has format {version}, from a newer t2t. Upgrade t2t.")
        names = {field.name for field in dataclasses.fields(cls)}
        if version != FORMAT_VERSION or not names - _OPTIONAL_KEYS <= stored.keys():
            raise UserError(f"{path} is not a manifest of t2t. Generate the data in a new folder.")
        return cls(**{name: stored[name] for name in names & stored.keys()})

    def write(self, data_dir: str, dataset: str) -> None:
        fields = {"format_version": FORMAT_VERSION, **dataclasses.asdict(self)}
        files.write_json(self.path(data_dir, dataset), fields)

    def fault(self, data_dir: str, prefix: str = "") -> str | None:
        """Says what is wrong with the vocabularies or the files whose names start with `prefix`."""
        if not self.complete:
            return "datagen was interrupted"
        sizes = files.sizes(data_dir)
        for name, entry in self.written.items():
            if not name.startswith(prefix) or name.endswith(DROPPED_SUFFIX):
                continue
            if name not in sizes:
                return f"{name} is missing"
            if sizes[name] != entry["size"]:
                return f"{name} has {sizes[name]:,} bytes, not {entry['size']:,}"
        for name, checksum in self.vocabularies.items():
            path = os.path.join(data_dir, name)
            if files.exists(path) and files.sha256(path) != checksum:
                return f"{name} changed after the examples were encoded with it"
        return None


def source_checksums(problem: Any, tmp_dir: str) -> list[list[str]] | None:
    """Returns `Manifest.sources`. A user's problem gets None, since its code may read anything."""
    paths = problem.source_files(tmp_dir) if registry.is_built_in(type(problem)) else None
    if paths is None:
        return None
    paths = list(filter(files.is_file, paths))
    checksum = files.sha256 if sum(map(files.size, paths)) <= _MAX_BYTES_HASHED else file_stamp
    return [[os.path.basename(path), checksum(path)] for path in paths]


def file_stamp(path: str) -> str:
    return f"{files.size(path)} bytes at {files.modified_time(path)}"


def datagen_settings(problem: Any, seed: int) -> dict[str, Any]:
    options = {name: getattr(problem, name) for name in problem.datagen_options}
    if source := getattr(problem, "pretrained_vocabulary", None):
        options["vocab_file"] = source
    fixed = {"problem": problem.dataset_filename(), "random_seed": seed, "t2t": t2t.__version__}
    return fixed | options


def known_label_share(data_dir: str, dataset: str, split: str) -> float:
    """Returns the share of a split's examples whose label is a class. Only those are stored."""
    manifest = Manifest.read(data_dir, dataset) if shard_names.split_tag(split) == "dev" else None
    if not manifest or not (known := manifest.examples.get("dev")):
        return 1.0
    unknown = sum(manifest.skipped.get(reason, 0) for reason in (UNKNOWN_LABEL, UNKNOWN_CLASS))
    return known / (known + unknown)


def weighted_corpora(data_dir: str, dataset: str) -> list[WeightedCorpus]:
    """Returns the corpora of a data folder, or nothing if they have no weights."""
    manifest, corpora = Manifest.read(data_dir, dataset), []
    if not manifest:
        return []
    for index, weight in enumerate(manifest.corpus_weights):
        stem = f"{dataset}-{shard_names.corpus_tag(index)}"
        if not (paths := find_shards(os.path.join(data_dir, f"{stem}-*"))):
            raise UserError(f"The data in {data_dir} is incomplete: it has no shard of {stem}.")
        known = manifest.shard_examples  # Tasks record no counts.
        shards = {p: known.get(os.path.basename(p)) or tfrecord.count_records(p) for p in paths}
        corpora.append(WeightedCorpus(weight, shards))
    return corpora


def find_shards(pattern: str) -> list[str]:
    """Returns the finished files that match a problem's `filepattern`."""
    folder, name = os.path.split(pattern)
    # A folder named like "data[1]" is meant literally.
    paths = (
        files.list_dir(folder or ".", name) if files.is_dir(folder or ".") else files.glob(pattern)
    )
    return sorted(path for path in paths if not path.endswith(shard_names.INCOMPLETE_SUFFIX))


def checked_shards(
    pattern: str, data_dir: str, dataset: str, split: str, problem: str
) -> list[str]:
    """Returns the shards of one split. Raises `UserError` if there are none, or too few."""
    tag = shard_names.split_tag(split)
    command = f"t2t-datagen --problem={problem} --data_dir={data_dir}"
    paths = find_shards(pattern)
    manifest = Manifest.read(data_dir, dataset)
    fault = manifest.fault(data_dir, f"{dataset}-{tag}") if manifest else None
    if not fault and (missing := shard_names.missing_shards(paths)):
        unfinished = f"{glob.escape(dataset)}{shard_names.UNSHUFFLED_SUFFIX}-{tag}*"
        fault = f"{len(missing)} shards are missing, such as {missing[0]}"
        if not manifest and not files.list_dir(data_dir, unfinished):
            marker = os.path.join(data_dir, f"{dataset}.subset")
            if not files.exists(marker):
                raise UserError(
                    f"The data in {data_dir} is incomplete: {fault}. Copy the rest there or, to "
                    f"use this subset on purpose, create the empty file {marker}"
                )
            fault = None
    if fault and manifest and manifest.is_from_tasks:
        raise UserError(f"The data in {data_dir} is incomplete: {fault}. Run the missing tasks.")
    if fault:
        raise UserError(f"The data in {data_dir} is incomplete: {fault}. Run again: {command}")
    if not paths and manifest and manifest.examples:
        splits = " and ".join(manifest.examples)
        raise UserError(f"{problem} has no {tag} split in {data_dir}, only {splits}.")
    if not paths:
        raise UserError(f"No {tag} data: no file matches {pattern}. Generate it with: {command}")
    return paths
