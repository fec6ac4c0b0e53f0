"""The frames of MP4 and other containers, through PyAV."""

from collections.abc import Iterator
from typing import Any

from PIL import Image

from t2t.errors import import_extra
from t2t.io import files, images
from t2t.io.images import BadImageError

EXTENSIONS = (
    ".3gp", ".avi", ".flv", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".ogv",
    ".webm", ".wmv",
)  # fmt: skip
# FFmpeg also knows playlists, by which a file would make it open other files and addresses.
_OPTIONS = {
    "format_whitelist": "asf,avi,flv,matroska,mov,mpeg,mpegts,mpegvideo,ogg",
    "protocol_whitelist": "none",
}


def read(path: str, size: tuple[int, int] | None) -> Iterator[Image.Image]:
    """Yields upright frames with square pixels, which may be reduced to twice what `size` needs."""
    av = import_extra("av", "video")
    # Before version 19, which dropped the option, a title that is not UTF-8 would be an error.
    lenient = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
    try:
        with (
            files.open_binary(path) as file,
            av.open(file, "r", container_options=_OPTIONS, **lenient) as container,
        ):
            stream = container.streams.best("video")
            if stream is None or stream.codec_context is None:
                raise BadImageError(f"{path} has no video track that can be decoded.")
            stream.codec_context.options = {"max_pixels": str(images.MAX_PIXELS)}
            for frame in container.decode(stream):
                yield _image(frame, float(stream.sample_aspect_ratio or 1), size)
    except (av.FFmpegError, OSError) as error:
        raise BadImageError(f"{path} is damaged, or is no video: {error.strerror}.") from error


def _image(frame: Any, pixel_width: float, size: tuple[int, int] | None) -> Image.Image:
    width, height = frame.width * min(max(pixel_width, 0.25), 4), frame.height
    scale = min(2 * max(size) / min(width, height), 1) if size else 1
    width, height = max(round(scale * width), 1), max(round(scale * height), 1)
    image = frame.to_image(width=width, height=height, interpolation="AREA")
    return image.rotate(frame.rotation, expand=True) if frame.rotation else image
