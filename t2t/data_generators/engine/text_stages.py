"""A text problem's datagen in stages, with the same bytes in its shards as one process gives.

`generate_samples` is one stream, so one job reads it and splits it by shard. One job per shard
then encodes, shuffles and packs.
"""

import functools
import itertools
import os
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any

from t2t.data_generators.engine import session, shard_names, shard_writing, stages, text_encoding
from t2t.io import buckets, example, files, tfrecord
from t2t.io.progress import track


def generate(
    examples_of: Callable[[str], shard_writing.Examples],
    paths_by_split: Mapping[str, Sequence[str]],
    pack: shard_writing.RecordsFn | None,
    work: str,
) -> None:
    """Spreads each split's examples over its paths. Those named `-unshuffled` are shuffled."""
    if not session.current().tasks:
        files.remove(work)  # Nothing tells whether the samples are still the same.
    samples_file = os.path.join(work, "samples")
    paths = list(itertools.chain.from_iterable(paths_by_split.values()))
    read = stages.Stage(
        "Reading",
        lambda _: buckets.write(_by_shard(examples_of, paths_by_split), samples_file),
        [samples_file],
    )
    write = stages.Stage(
        "Writing shards",
        functools.partial(_write_shard, samples_file, paths, pack),
        list(map(shard_names.shuffled_name, paths)),
    )
    stages.run([read, write], work)


def _by_shard(
    examples_of: Callable[[str], shard_writing.Examples],
    paths_by_split: Mapping[str, Sequence[str]],
) -> Iterator[tuple[Hashable, Any]]:
    for split, paths in paths_by_split.items():
        if not paths:
            continue
        names = [os.path.basename(path) for path in paths]
        examples = examples_of(split)
        # If the problem changes the examples after encoding them, the encoding cannot wait.
        if isinstance(examples, text_encoding.Encoding) and examples.can_be_moved():
            yield from ((f"{name} sides", dict(examples.sides)) for name in names)
            examples = examples.samples
        samples = (dict(sample) for sample in examples if sample is not None)
        yield from zip(itertools.cycle(names), track(samples, f"Reading the {split} split"))


def _write_shard(
    samples_file: str, paths: Sequence[str], pack: shard_writing.RecordsFn | None, index: int
) -> None:
    name = os.path.basename(paths[index])
    examples = buckets.read([samples_file], name)
    for sides in buckets.read([samples_file], f"{name} sides"):
        examples = text_encoding.encode_samples(examples, sides)
    records = map(example.serialize, examples)
    target = shard_names.shuffled_name(paths[index])
    if target == paths[index]:
        tfrecord.write_records(records, target)
    else:
        shard_writing.write_shuffled(records, target, os.path.dirname(samples_file), pack)
