"""Writes TensorBoard event files, without TensorFlow."""

import contextlib
import os
import socket
import time
import uuid
from collections.abc import Mapping, Sequence
from typing import Any, Self

from tensorboard.compat.proto import event_pb2, summary_pb2, types_pb2

from t2t.io import files, full_disk, journal, tfrecord


class SummaryWriter:
    """Adds one event file to `folder`. Each call reaches a local file before it returns.

    A bucket gets it within a while. On a full disk, events are dropped with a warning.
    """

    def __init__(self, folder: files.PathLike, is_result: bool = False) -> None:
        """A full disk or a silent bucket costs only the events, unless they are the result."""
        self._is_result = is_result
        # TensorBoard reads a folder's files in the order of their names.
        name = (
            f"events.out.tfevents.{time.time():.6f}.{socket.gethostname()}.{uuid.uuid4().hex[:8]}"
        )
        self._file = journal.start(os.path.join(folder, name))
        self._unwritten = _record(wall_time=time.time(), file_version="brain.Event:2")
        self._append(b"")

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
        wall_time = time.time() if wall_time is None else wall_time
        self._append(_record(wall_time=wall_time, step=int(step), summary=summary))

    def text(self, tag: str, text: str, step: int) -> None:
        """Records a text, which TensorBoard shows as Markdown."""
        summary = summary_pb2.Summary()
        value = summary.value.add(tag=tag)
        value.metadata.plugin_data.plugin_name = "text"
        value.tensor.dtype = types_pb2.DT_STRING
        value.tensor.string_val.append(text.encode("utf-8", "replace"))
        self._append(_record(wall_time=time.time(), step=int(step), summary=summary))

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
            self._file.close()

    def _image(self, tag: str, content: bytes, shape: Sequence[int], step: int) -> None:
        summary = summary_pb2.Summary()
        image = summary.value.add(tag=tag).image
        image.height, image.width, image.colorspace = shape
        image.encoded_image_string = content
        self._append(_record(wall_time=time.time(), step=int(step), summary=summary))

    def _append(self, record: bytes) -> None:
        with self._writing():
            self._file.append(self._unwritten + record)
            self._unwritten = b""

    def _writing(self) -> contextlib.AbstractContextManager[None]:
        if self._is_result:
            return contextlib.nullcontext()
        return full_disk.tolerated("TensorBoard's events")


def _record(**fields: Any) -> bytes:
    return tfrecord.frame(event_pb2.Event(**fields).SerializeToString())
