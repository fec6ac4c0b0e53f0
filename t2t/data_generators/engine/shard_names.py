"""How the files of a data folder are named: `NAME-train-00003-of-00100`."""

import os
import re
from collections.abc import Iterable

from t2t.errors import UserError

UNSHUFFLED_SUFFIX = "-unshuffled"
INCOMPLETE_SUFFIX = ".incomplete"
SHARD_NAME = re.compile(r"(?P<stem>.+)-(?P<index>\d{5,})-of-(?P<total>\d{5,})")


class DatasetSplit:
    TRAIN = "train"
    EVAL = "eval"
    TEST = "test"


_TAGS = {"train": "train", "eval": "dev", "dev": "dev", "infer": "dev", "test": "test"}


def split_tag(split: str) -> str:
    """Returns the word that stands for a split, or for a mode, in file names."""
    if split not in _TAGS:
        raise UserError(f"Unknown split {split!r}. The splits are train, eval and test.")
    return _TAGS[split]


def corpus_tag(index: int) -> str:
    """Stands for "train" in the shards of a corpus with a weight: `NAME-train.2-00000-of-00001`."""
    return f"train.{index + 1}"


def sharded_name(base_name: str, shard: int, total_shards: int) -> str:
    return f"{base_name}-{shard:05d}-of-{total_shards:05d}"


def shard_filepath(fname: str, num_shards: int) -> list[str]:
    return [sharded_name(fname, index, num_shards) for index in range(num_shards)]


def train_data_filenames(problem: str, output_dir: str, num_shards: int) -> list[str]:
    return shard_filepath(os.path.join(output_dir, f"{problem}-train"), num_shards)


def dev_data_filenames(problem: str, output_dir: str, num_shards: int) -> list[str]:
    return shard_filepath(os.path.join(output_dir, f"{problem}-dev"), num_shards)


def test_data_filenames(problem: str, output_dir: str, num_shards: int) -> list[str]:
    return shard_filepath(os.path.join(output_dir, f"{problem}-test"), num_shards)


def combined_data_filenames(problem: str, output_dir: str, num_training_shards: int) -> list[str]:
    return [
        *train_data_filenames(problem, output_dir, num_training_shards),
        *dev_data_filenames(problem, output_dir, 1),
        *test_data_filenames(problem, output_dir, 1),
    ]


def shuffled_name(path: str) -> str:
    folder, name = os.path.split(path)
    return os.path.join(folder, name.replace(UNSHUFFLED_SUFFIX, ""))


def missing_shards(paths: Iterable[str]) -> list[str]:
    """Returns the names of the shards that `paths` lacks, judging by their `-of-N` endings."""
    names = {os.path.basename(path) for path in paths}
    sets = {
        (match["stem"], int(match["total"])) for match in map(SHARD_NAME.fullmatch, names) if match
    }
    return sorted({name for stem, total in sets for name in shard_filepath(stem, total)} - names)
