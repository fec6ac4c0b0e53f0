"""The helpers that a problem's own `generate_data` calls, in the module where users expect them."""

import gzip
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from t2t.data_generators import tensors
from t2t.data_generators.corpora import generate_lines_for_vocab
from t2t.data_generators.engine.packing import pack_examples
from t2t.data_generators.engine.shard_names import (
    UNSHUFFLED_SUFFIX,
    combined_data_filenames,
    dev_data_filenames,
    shard_filepath,
    sharded_name,
    test_data_filenames,
    train_data_filenames,
)
from t2t.data_generators.engine.shard_writing import (
    generate_dataset_and_shuffle,
    generate_files,
    generate_files_distributed,
    outputs_exist,
    shuffle_dataset,
)
from t2t.data_generators.sources import maybe_download
from t2t.data_generators.text_files import txt_line_iterator
from t2t.data_generators.vocabularies import get_or_generate_vocab_inner
from t2t.errors import UserError
from t2t.io import files, tfrecord
from t2t.io.example import to_example
from t2t.text.subword_encoder import SubwordTextEncoder

__all__ = [
    "UNSHUFFLED_SUFFIX",
    "combined_data_filenames",
    "dev_data_filenames",
    "generate_dataset_and_shuffle",
    "generate_files",
    "generate_files_distributed",
    "generate_lines_for_vocab",
    "get_or_generate_tabbed_vocab",
    "get_or_generate_txt_vocab",
    "get_or_generate_vocab",
    "get_or_generate_vocab_inner",
    "gunzip_file",
    "make_tmp_dir",
    "maybe_download",
    "maybe_download_from_drive",
    "outputs_exist",
    "pack_examples",
    "read_records",
    "shard_filepath",
    "sharded_name",
    "shuffle_dataset",
    "test_data_filenames",
    "tfrecord_iterator",
    "to_example",
    "train_data_filenames",
    "write_records",
]


def get_or_generate_vocab(
    data_dir: str,
    tmp_dir: str,
    vocab_filename: str,
    vocab_size: int,
    sources: Iterable[Sequence[Any]],
    file_byte_budget: float = 1e6,
    max_subtoken_length: int | None = None,
) -> SubwordTextEncoder:
    texts = generate_lines_for_vocab(tmp_dir, sources, file_byte_budget)
    return get_or_generate_vocab_inner(
        data_dir, vocab_filename, vocab_size, texts, max_subtoken_length
    )


def get_or_generate_tabbed_vocab(
    data_dir: str,
    tmp_dir: str,
    source_filename: str,
    index: int,
    vocab_filename: str,
    vocab_size: int,
) -> SubwordTextEncoder:
    """Learns from what stands before (`index` 0) or after (1) the first tab of each line."""
    rows = txt_line_iterator(os.path.join(tmp_dir, source_filename))
    texts = (row.split("\t", 1)[index].strip() for row in rows if "\t" in row)
    return get_or_generate_vocab_inner(data_dir, vocab_filename, vocab_size, texts)


def get_or_generate_txt_vocab(
    data_dir: str, vocab_filename: str, vocab_size: int, filepatterns: str | Sequence[str]
) -> SubwordTextEncoder:
    def texts() -> Iterator[str]:
        for pattern in [filepatterns] if isinstance(filepatterns, str) else filepatterns:
            if not (paths := files.glob(pattern)):
                raise UserError(f"No file matches {pattern}, so no vocabulary can be built.")
            for path in paths:
                yield from txt_line_iterator(path)

    return get_or_generate_vocab_inner(data_dir, vocab_filename, vocab_size, texts())


def read_records(filename: str) -> list[bytes]:
    return list(tfrecord.read_records(filename))


def write_records(records: Iterable[bytes], out_filename: str) -> None:
    tfrecord.write_records(records, out_filename)


def tfrecord_iterator(
    filenames: Iterable[str], gzipped: bool = False, example_spec: Any = None
) -> Iterator[Any]:
    """Yields records or, given a reading spec, their parsed features. Imports TensorFlow."""
    import tensorflow as tf

    records = tensors.records(list(filenames), "GZIP" if gzipped else None)
    if example_spec:
        records = records.map(lambda record: tf.io.parse_single_example(record, example_spec))
    yield from records.as_numpy_iterator()


def maybe_download_from_drive(directory: str, filename: str, url: str) -> str:
    """A plain download. Where Drive answers with a page, the error says where to put the file."""
    return maybe_download(directory, filename, url)


def gunzip_file(gz_path: str, new_path: str) -> None:
    """Unpacks a gzip file, unless `new_path` exists."""
    if files.exists(new_path):
        return
    with files.open_binary(gz_path) as packed, files.atomic_write(new_path) as unpacked:
        shutil.copyfileobj(gzip.GzipFile(fileobj=packed), unpacked)


def make_tmp_dir(suffix: str = "", prefix: str = "tmp", dir: str | None = None) -> str:
    if dir is not None and files.is_remote(dir):
        return os.path.join(dir, f"{prefix}{uuid.uuid4().hex[:8]}{suffix}")
    if dir is not None:
        files.make_dirs(dir)
    return tempfile.mkdtemp(suffix, prefix, dir)
