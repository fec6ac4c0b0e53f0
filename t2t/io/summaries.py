"""Writes TensorBoard event files with its `RecordWriter`.

Its `EventFileWriter` would import TensorFlow, log in to buckets in TensorFlow's way, and stop for
good at a full disk.
"""

import contextlib
import io
import logging
import os
import socket
import threading
import time
import uuid
from collections.abc import Mapping, Sequence
from typing import Any, Self

from tensorboard.compat.proto import event_pb2, summary_pb2, types_pb2

from t2t.errors import T2TError
from t2t.io import files, full_disk

logger = logging.getLogger(__name__)

SECONDS_BETWEEN_UPLOADS = 30.0


class SummaryWriter:
    """Adds one event file to `folder`.

    A local file gets each event at once, and a bucket within `SECONDS_BETWEEN_UPLOADS`. A full disk
    or an unreachable bucket only causes a warning, unless the events are the command's result.
    """

    def __init__(self, folder: files.PathLike, is_result: bool = False) -> None:
        from tensorboard.summary.writer.record_writer import RecordWriter  # Slow to import.

        # TensorBoard reads a folder's files in the order of their names.
        name = (
            f"events.out.tfevents.{time.time():.6f}.{socket.gethostname()}.{uuid.uuid4().hex[:8]}"
        )
        path = os.path.join(folder, name)
        self._is_result = is_result
        self._records = RecordWriter(_Upload(path) if files.is_remote(path) else _LocalFile(path))
        self._has_version = False
        self._write(None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def scalars(
        self, values: Mapping[str, float], step: int, wall_time: float | None = None
    ) -> None:
        """Records numbers by tag. `wall_time`, in seconds since 1970, defaults to now."""
        summary = summary_pb2.Summary()
        for tag, value in values.items():
            summary.value.add(tag=tag, simple_value=float(value))
        self._add(summary, step, wall_time)

    def text(self, tag: str, text: str, step: int) -> None:
        """Records a text, which TensorBoard shows as Markdown."""
        summary = summary_pb2.Summary()
        value = summary.value.add(tag=tag)
        value.metadata.plugin_data.plugin_name = "text"
        value.tensor.dtype = types_pb2.DT_STRING
        value.tensor.string_val.append(text.encode("utf-8", "replace"))
        self._add(summary, step)

    def image(self, tag: str, pixels: Any, step: int) -> None:
        """Records an image: [height, width, channels], from 0 to 255."""
        from t2t.io import images

        self._image(tag, images.to_png(pixels), pixels.shape, step)

    def gif(self, tag: str, content: bytes, step: int) -> None:
        """Records the bytes of a GIF, which TensorBoard plays among the images."""
        from t2t.io import images

        self._image(tag, content, images.shape_of(content), step)

    def close(self) -> None:
        with self._writing():
            self._records.close()

    def _image(self, tag: str, content: bytes, shape: Sequence[int], step: int) -> None:
        summary = summary_pb2.Summary()
        image = summary.value.add(tag=tag).image
        image.height, image.width, image.colorspace = shape
        image.encoded_image_string = content
        self._add(summary, step)

    def _add(self, summary: Any, step: int, wall_time: float | None = None) -> None:
        wall_time = time.time() if wall_time is None else wall_time
        self._write(event_pb2.Event(wall_time=wall_time, step=int(step), summary=summary))

    def _write(self, event: Any) -> None:
        with self._writing():
            if not self._has_version:  # It must come first, even if the disk was full at the start.
                version = event_pb2.Event(wall_time=time.time(), file_version="brain.Event:2")
                self._records.write(version.SerializeToString())
                self._has_version = True
            if event is not None:
                self._records.write(event.SerializeToString())

    def _writing(self) -> contextlib.AbstractContextManager[None]:
        if self._is_result:
            return contextlib.nullcontext()
        return full_disk.tolerated("TensorBoard's events")


class _LocalFile:
    """Keeps no part of a failed write, since TensorBoard would stop reading there."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._file: io.FileIO | None = None

    def write(self, record: bytes) -> None:
        if self._file is None:
            files.make_dirs(os.path.dirname(self._path))
            self._file = io.FileIO(self._path, "x")
        end = self._file.tell()
        try:
            while record:
                record = record[self._file.write(record) :]
        except OSError:
            self._file.truncate(self._file.seek(end))
            raise

    def close(self) -> None:
        if self._file:
            self._file.close()


class _Upload:
    """An object cannot grow, so a thread replaces it regularly. Only `close` raises a failure."""

    def __init__(self, url: str) -> None:
        files.make_dirs(url)
        self._url = url
        self._records: list[bytes] = []
        self._num_uploaded = 0
        self._is_failing = False
        self._closed = threading.Event()
        self._uploader = threading.Thread(target=self._keep_uploading, daemon=True)
        self._uploader.start()

    def write(self, record: bytes) -> None:
        self._records.append(record)

    def close(self) -> None:
        self._closed.set()
        self._uploader.join()
        self._upload()

    def _keep_uploading(self) -> None:
        while not self._closed.wait(SECONDS_BETWEEN_UPLOADS):
            try:
                self._upload()
            except (T2TError, OSError) as error:
                if not self._is_failing:
                    logger.warning("%s The upload is tried again later.", error)
                self._is_failing = True

    def _upload(self) -> None:
        records = self._records[:]
        if len(records) > self._num_uploaded:
            with files.atomic_write(self._url) as file:
                file.writelines(records)
        self._num_uploaded, self._is_failing = len(records), False
