"""Clips as arrays of bytes, [frames, height, width, channels], from files and to GIFs."""

import collections
import itertools
import os
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import GifImagePlugin, Image, ImageSequence

from t2t.errors import UserError, import_extra
from t2t.io import clip_arrays, files, images
from t2t.io.images import BadImageError
from t2t.io.pixel_ranges import Extent, PixelRange

EXTENSIONS = (
    ".3gp", ".avi", ".flv", ".gif", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".ogv",
    ".webm", ".wmv", *clip_arrays.EXTENSIONS,
)  # fmt: skip
MAX_FRAMES = 1_000_000  # Of one clip: nine hours at 30 per second.
MAX_BYTES_HELD = 1 << 31
_IMAGE_SIGNATURE = re.compile(rb"GIF8|\x89PNG|\xff\xd8|.{8}WEBP", re.DOTALL)
# FFmpeg also knows playlists, by which a file would make it open other files and addresses.
_FFMPEG_OPTIONS = {
    "format_whitelist": "asf,avi,flv,matroska,mov,mpeg,mpegts,mpegvideo,ogg",
    "protocol_whitelist": "none",
}

Size = tuple[int, int]


def clips_at(source: str, skipped: collections.Counter[str] | None = None) -> list[str]:
    """Returns the files of clips and the folders of frames at `source`, at any depth."""
    if not files.exists(source):
        raise UserError(f"{source} does not exist. Give a clip, or a folder of clips.")
    if not files.is_dir(source):
        return [source]
    paths = images.visible_files(source)
    clips = [path for path in paths if path.lower().endswith(EXTENSIONS)]
    frames = collections.Counter(map(os.path.dirname, filter(is_frame, paths)))
    clips_per_folder = collections.Counter(map(os.path.dirname, clips))
    # A folder with about one image per clip holds posters, not frames.
    folders = [folder for folder, count in frames.items() if count > clips_per_folder[folder] + 1]
    if skipped is not None:
        used = len(clips) + sum(frames[folder] for folder in folders)
        skipped["files that are no clips"] += len(paths) - used
    if not clips and not folders:
        raise UserError(
            f"{source} holds no clips: files with an ending such as .mp4, .gif or .npz, or "
            "folders of frames."
        )
    return sorted([*clips, *folders], key=natural_order)


def to_gif(frames: np.ndarray, frames_per_second: float) -> bytes:
    """Returns a GIF that loops. A frame of at most 256 colours is kept exactly."""
    if np.ndim(frames) != 4 or not np.size(frames) or not frames_per_second > 0:
        raise UserError(
            "A GIF needs an array of [frames, height, width, channels] and a frame rate above 0, "
            f"not {list(np.shape(frames))} and {frames_per_second}."
        )
    # A GIF counts in steps of 10 ms, and browsers slow down frames of less than 20 ms.
    milliseconds = 10 * min(max(round(100 / frames_per_second), 2), 65535)
    pil_frames = [images.from_pixels(frame).convert("RGB").quantize() for frame in frames]
    # Pillow's `save` would merge frames that are the same.
    parts, _ = GifImagePlugin.getheader(pil_frames[0].copy(), info={"loop": 0})
    for image in pil_frames:
        parts += GifImagePlugin.getdata(image, duration=milliseconds, include_color_table=True)
    return b"".join([*parts, b";"])


def read_clips(path: str, size: Size | None = None, channels: int = 3) -> Iterator[np.ndarray]:
    """Yields the clips of a file, or the one clip in a folder of frames.

    Frames are scaled and cropped in the middle to `size`, or else to that of the first.
    """
    for clip in stream_clips(path, size, channels):
        first = next(clip)
        frames = [first, *itertools.islice(clip, MAX_BYTES_HELD // first.nbytes)]
        if len(frames) * first.nbytes > MAX_BYTES_HELD:
            raise BadImageError(f"{path} has more than {MAX_BYTES_HELD:,} bytes of pixels.")
        yield np.stack(frames)


def stream_clips(
    path: str, size: Size | None, channels: int, pixel_range: PixelRange | None = None
) -> Iterator[Iterator[np.ndarray]]:
    """Like `read_clips`, but a clip's frames are read one by one."""
    for pil_frames in _images(path, size, pixel_range):
        yield _fitted(path, pil_frames, size, channels)


def shape_of(path: str) -> images.Shape:
    """Returns the first frame's shape. Only arrays and folders of frames can have one channel."""
    if files.is_dir(path) and (frames := _frames_in(path)):
        return images.shape_of(frames[0])
    if not files.is_dir(path) and _is_array(path):
        return clip_arrays.first_shape(path)
    for first in next(_images(path, None)):
        return first.height, first.width, 1 if first.mode == "L" else 3
    raise BadImageError(f"{path} holds no frames.")


def extents(path: str) -> list[Extent | None]:
    """Returns the extents of a folder's frames or of an array. None stands for 8 bits."""
    if files.is_dir(path):
        return list(map(images.extent, _frames_in(path)))
    return [clip_arrays.extent(path) if _is_array(path) else None]


def natural_order(path: str) -> list[tuple[int, str]]:
    """A key by which `2.png` comes before `10.png`."""
    parts = re.split(r"([0-9]+)", path.lower())
    numbers = [part.lstrip("0") for part in parts]
    return [(len(numbers[i]), numbers[i]) if i % 2 else (0, part) for i, part in enumerate(parts)]


def is_frame(path: str) -> bool:
    """Whether a file is an image. A GIF is not, since it counts as a clip of its own."""
    name = os.path.basename(path).lower()
    return name.endswith(images.EXTENSIONS) and not (name.startswith(".") or name.endswith(".gif"))


def _images(
    path: str, size: Size | None, pixel_range: PixelRange | None = None
) -> Iterator[Iterator[Image.Image]]:
    if files.is_dir(path):
        frames = (images.read(frame, size, 3, pixel_range) for frame in _frames_in(path))
        yield map(images.from_pixels, frames)
    elif _is_array(path):
        yield from (map(images.from_pixels, clip) for clip in clip_arrays.read(path, pixel_range))
    elif _IMAGE_SIGNATURE.match(_start(path)):
        yield _animation_frames(path)
    else:
        yield _movie_frames(path, size)


def _start(path: str) -> bytes:
    with files.open_binary(path) as file:
        return file.read(16)


def _is_array(path: str) -> bool:
    has_signature = _start(path).startswith(clip_arrays.SIGNATURES)
    return has_signature or path.lower().endswith(clip_arrays.EXTENSIONS)


def _frames_in(folder: str) -> list[str]:
    return sorted(filter(is_frame, files.list_dir(folder)), key=natural_order)


def _animation_frames(path: str) -> Iterator[Image.Image]:
    """Programs merge frames that are the same into a longer one, which is repeated here."""
    with images.opened(path) as image:
        stored = itertools.islice(ImageSequence.Iterator(image), MAX_FRAMES + 1)
        durations = [_duration(frame) for frame in stored]
    counts = collections.Counter(durations)
    usual = min(counts, key=lambda duration: (-counts[duration], duration))
    with images.opened(path) as image:
        for frame, duration in zip(ImageSequence.Iterator(image), durations, strict=False):
            repeats = round(duration / usual) if usual else 1
            yield from itertools.repeat(frame.convert("RGBA"), max(repeats, 1))


def _duration(frame: Image.Image) -> float:
    frame.load()  # A WebP frame has no duration until it is loaded.
    return frame.info.get("duration", 0)


def _movie_frames(path: str, size: Size | None) -> Iterator[Image.Image]:
    """Yields upright frames with square pixels, which may be reduced to twice what `size` needs."""
    av = import_extra("av", "video")
    # Before version 19, which dropped the option, a title that is not UTF-8 would be an error.
    lenient = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
    try:
        with (
            files.open_binary(path) as file,
            av.open(file, "r", container_options=_FFMPEG_OPTIONS, **lenient) as container,
        ):
            stream = container.streams.best("video")
            if stream is None or stream.codec_context is None:
                raise BadImageError(f"{path} has no video track that can be decoded.")
            stream.codec_context.options = {"max_pixels": str(images.MAX_PIXELS)}
            for frame in container.decode(stream):
                yield _movie_image(frame, float(stream.sample_aspect_ratio or 1), size)
    except (av.FFmpegError, OSError) as error:
        raise BadImageError(f"{path} is damaged, or is no video: {error.strerror}.") from error


def _movie_image(frame: Any, pixel_width: float, size: Size | None) -> Image.Image:
    width, height = frame.width * min(max(pixel_width, 0.25), 4), frame.height
    scale = min(2 * max(size) / min(width, height), 1) if size else 1
    width, height = max(round(scale * width), 1), max(round(scale * height), 1)
    image = frame.to_image(width=width, height=height, interpolation="AREA")
    return image.rotate(frame.rotation, expand=True) if frame.rotation else image


def _fitted(
    path: str, pil_frames: Iterator[Image.Image], size: Size | None, channels: int
) -> Iterator[np.ndarray]:
    count = 0
    for count, image in enumerate(pil_frames, 1):
        if count > MAX_FRAMES:
            raise BadImageError(f"{path} has more than {MAX_FRAMES:,} frames. Cut it into parts.")
        size = size or (image.height, image.width)
        yield images.fitted(image, size, channels)
    if not count:
        raise BadImageError(f"{path} holds no frames.")
