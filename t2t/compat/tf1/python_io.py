"""`tf.python_io`. TensorFlow is loaded only for compressed records."""

import importlib
from collections.abc import Iterator
from typing import Any, Self

from t2t.compat.tf1.gfile import GFile
from t2t.io import files, tfrecord


def _real() -> Any:
    return importlib.import_module("tensorflow").compat.v1.python_io


def tf_record_iterator(path: str, options: Any = None) -> Iterator[bytes]:
    path = files.user_path(path)
    if options:
        return _real().tf_record_iterator(files.local_copy(path), options)
    return tfrecord.read_records(path)


class TFRecordWriter:
    def __new__(cls, path: str, options: Any = None) -> Any:
        if options:
            return _real().TFRecordWriter(files.local_path(path), options)
        return super().__new__(cls)

    def __init__(self, path: str, options: Any = None) -> None:
        self._file = GFile(path, "wb")

    def write(self, record: bytes) -> None:
        self._file.write(tfrecord.frame(record))

    def flush(self) -> None:
        self._file.flush()

    def close(self) -> None:
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
