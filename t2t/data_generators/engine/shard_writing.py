"""Writes examples into shards and shuffles them, in bounded memory."""

import collections
import contextlib
import itertools
import logging
import os
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from t2t.data_generators.engine import session, shard_digests, shard_names
from t2t.errors import UserError
from t2t.io import example, files, tfrecord
from t2t.io.progress import Progress, track

logger = logging.getLogger(__name__)

Examples = Iterable[Mapping[str, Any] | None]
RecordsFn = Callable[[list[bytes]], Iterable[bytes]]

# As Python objects, the records of a shard take up to three times its size.
MAX_BYTES_SHUFFLED_IN_MEMORY = 1 << 27
_BUFFER_BYTES = 1 << 25


def outputs_exist(filenames: Iterable[str]) -> str | None:
    """Returns the first of these shards that exists in its final, shuffled form."""
    return next(filter(files.exists, map(shard_names.shuffled_name, filenames)), None)


def generate_files(
    generator: Examples,
    output_filenames: Sequence[str],
    max_cases: int | None = None,
    cycle_every_n: int = 1,
    *,
    stays_with_previous: Callable[[Mapping[str, Any]], bool] | None = None,
) -> None:
    """Writes examples to the files in turn, `cycle_every_n` at a time.

    `stays_with_previous` keeps an example in the file of the one before, as within a clip.
    """
    examples = itertools.islice((one for one in generator if one is not None), max_cases or None)
    if outputs_exist(output_filenames):
        if not session.current().resumes:
            _check_existing(list(map(shard_names.shuffled_name, output_filenames)), examples)
            return
        if not _any_missing(output_filenames):
            return
    if not output_filenames:
        return
    # The first example may build the vocabulary, which has a progress bar of its own.
    first = list(itertools.islice(examples, 1))
    written, routed = itertools.tee(itertools.chain(first, examples))
    records = map(example.serialize, written)
    turns = _turns(routed, cycle_every_n, stays_with_previous)
    shard_indices = (turn % len(output_filenames) for turn in turns)
    stem = os.path.basename(shard_names.shuffled_name(output_filenames[0])).rsplit("-", 3)[0]
    with _unfinished(output_filenames) as unfinished:
        _distribute(track(records, f"Writing {stem}"), shard_indices, unfinished)
        for source, target in zip(unfinished, output_filenames, strict=True):
            files.rename(source, target)


def generate_files_distributed(
    generator: Examples,
    output_name: str,
    output_dir: str,
    num_shards: int = 1,
    max_cases: int | None = None,
    task_id: int = 0,
) -> str:
    """Writes shard number `task_id` alone, and returns its path."""
    if not 0 <= task_id < num_shards:
        raise UserError(f"task_id must be from 0 to {num_shards - 1}, not {task_id}.")
    path = os.path.join(output_dir, shard_names.sharded_name(output_name, task_id, num_shards))
    generate_files(generator, [path], max_cases)
    return path


def shuffle_dataset(filenames: Sequence[str], extra_fn: RecordsFn | None = None) -> None:
    """Shuffles each file within itself and drops `-unshuffled` from its name.

    `extra_fn` rewrites the shuffled records. It gets a very large shard in several parts.
    """
    pending = [path for path in filenames if not outputs_exist([path])]
    if not pending:
        return
    with Progress("Shuffling", len(pending), "shards") as progress:
        for path in pending:
            _shuffle(path, shard_names.shuffled_name(path), extra_fn)
            files.remove(path)
            progress.advance()


def write_shuffled(
    records: Iterable[bytes], target: str, scratch: str, extra_fn: RecordsFn | None = None
) -> None:
    """Writes one shard, as `generate_files` and then `shuffle_dataset` would."""
    with files.scratch(scratch) as folder:
        unshuffled = os.path.join(folder, "unshuffled")
        _distribute(records, itertools.repeat(0), [unshuffled])
        _shuffle(unshuffled, target, extra_fn)


def generate_dataset_and_shuffle(
    train_gen: Examples,
    train_paths: Sequence[str],
    dev_gen: Examples,
    dev_paths: Sequence[str],
    shuffle: bool = True,
) -> None:
    generate_files(train_gen, train_paths)
    generate_files(dev_gen, dev_paths)
    if shuffle:
        shuffle_dataset([*train_paths, *dev_paths])


@contextlib.contextmanager
def _unfinished(paths: Sequence[str]) -> Iterator[list[str]]:
    """Yields a local path for each, since a file in a bucket cannot grow."""
    if any(map(files.is_remote, paths)):
        with files.scratch(next(filter(files.is_remote, paths))) as folder:
            yield [os.path.join(folder, str(index)) for index in range(len(paths))]
        return
    unfinished = [path + shard_names.INCOMPLETE_SUFFIX for path in paths]
    try:
        yield unfinished
    finally:
        for path in unfinished:
            files.remove(path)


def _turns(
    examples: Iterable[Any], size: int, stays: Callable[[Any], bool] | None
) -> Iterator[int]:
    turn = latest = 0
    for index, one in enumerate(examples):
        if not (stays and stays(one)) and index // size > latest:
            turn, latest = turn + 1, index // size
        yield turn


def _check_existing(paths: Sequence[str], examples: Examples) -> None:
    """Shards are never overwritten, so they must be the ones that would be written."""
    existing = list(filter(files.exists, paths))
    is_current = existing == paths and shard_digests.hold_examples(paths, examples)
    if is_current is False:
        raise UserError(
            f"{existing[0]} exists, and its shards do not hold the examples that the problem "
            "gives now. Delete them, or write to another folder."
        )
    if is_current:
        logger.info("%s and its other shards are up to date.", existing[0])
    else:
        logger.warning("%s exists, so its examples are not generated again.", existing[0])


def _any_missing(paths: Sequence[str]) -> bool:
    return not all(files.exists(path) or outputs_exist([path]) for path in paths)


def _shuffle(source: str, target: str, extra_fn: RecordsFn | None) -> None:
    order = random.Random(f"{session.current().seed} {os.path.basename(target)}")
    parts: Iterable[Iterable[bytes]] = _shuffled_parts(source, order)
    if extra_fn:
        parts = (extra_fn(list(part)) for part in parts)
    tfrecord.write_records(itertools.chain.from_iterable(parts), target)


def _shuffled_parts(path: str, order: random.Random) -> Iterator[list[bytes]]:
    """Yields lists that together are a uniform shuffle: records go to random buckets first."""
    size = files.size(path)
    if size <= MAX_BYTES_SHUFFLED_IN_MEMORY:
        yield _shuffled(path, order)
        return
    count = 2 * (size // MAX_BYTES_SHUFFLED_IN_MEMORY + 1)
    with files.scratch(os.path.dirname(path)) as folder:
        buckets = [os.path.join(folder, str(index)) for index in range(count)]
        _distribute(
            tfrecord.read_records(path), iter(lambda: order.randrange(count), None), buckets
        )
        for bucket in buckets:
            yield _shuffled(bucket, order)
            files.remove(bucket)


def _shuffled(path: str, order: random.Random) -> list[bytes]:
    records = list(tfrecord.read_records(path))
    order.shuffle(records)
    return records


def _distribute(
    records: Iterable[bytes], shard_indices: Iterable[int], paths: Sequence[str]
) -> None:
    """Writes each record to the file with its index. Only one file is open at a time."""
    for path in paths:
        files.make_dirs(os.path.dirname(path))
        open(path, "wb").close()
    buffers: dict[int, bytearray] = collections.defaultdict(bytearray)

    def flush() -> None:
        for index, buffer in buffers.items():
            with open(paths[index], "ab") as file:
                file.write(buffer)
        buffers.clear()

    buffered = 0
    for record, index in zip(records, shard_indices, strict=False):
        framed = tfrecord.frame(record)
        buffers[index] += framed
        buffered += len(framed)
        if buffered > _BUFFER_BYTES:
            flush()
            buffered = 0
    flush()
