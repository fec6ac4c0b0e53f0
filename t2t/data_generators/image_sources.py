"""Reads a large data set of images from its archives or folders, without unpacking anything."""

import contextlib
import functools
import io
import logging
import os
import posixpath
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import IO, NamedTuple

from t2t.data_generators.engine import session
from t2t.data_generators.image_utils import ENCODED, FORMAT, Record
from t2t.errors import UserError
from t2t.io import files

logger = logging.getLogger(__name__)

_MAX_MEMBER_BYTES = 2**31  # A tenth of ImageNet at 64 pixels is one file of 1.6 GB.
_ARCHIVES = (".tar", ".tar.gz", ".zip")


class Member(NamedTuple):
    """A file in a source. It can be read until the next one is yielded."""

    path: str  # That of its source, and then its own.
    read: Callable[[], bytes]

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)


def find(tmp_dir: str, names: Sequence[str]) -> str | None:
    """Returns the first of these files or folders that lies in `tmp_dir`."""
    return next(filter(files.exists, (os.path.join(tmp_dir, name) for name in names)), None)


def fixed_files(sources: Iterable[str | None]) -> list[str] | None:
    """For `Problem.source_files`. A folder has too many files to notice a change by."""
    found = sorted(set(filter(None, sources)))
    return None if any(map(files.is_dir, found)) else found


def members(source: str) -> Iterator[Member]:
    """Yields the visible files of a folder or an archive, or else the file itself."""
    from t2t.io import images

    if files.is_dir(source):
        for path in images.visible_files(source):
            yield Member(path, functools.partial(files.read_bytes, path))
    elif source.endswith(_ARCHIVES):
        with files.open_binary(source) as file:
            yield from _in_archive(file, source)
    else:
        yield Member(source, functools.partial(files.read_bytes, source))


def nested_members(archive: Member) -> Iterator[Member]:
    return _in_archive(io.BytesIO(archive.read()), archive.path)


def read_member(sources: Iterable[str | None], *names: str) -> Member | None:
    """Returns the first file in the sources that has one of these names, already read."""
    for source in filter(None, sources):
        for member in members(source):
            if member.name in names:
                return Member(member.path, functools.partial(bytes, member.read()))
    return None


def image_records(
    found: Iterable[tuple[Member, Record]], source: str, size: tuple[int, int] | None = None
) -> Iterator[Record]:
    """Adds each file's bytes and size to its record. Damaged files are named and skipped."""
    from t2t.io import images

    written = damaged = 0
    for member, record in found:
        content = member.read()
        try:
            with images.opened(content) as image:
                (width, height), kind = image.size, image.format
                image.draft(None, (1, 1))  # A JPEG decodes fastest at an eighth of its size.
                image.load()
        except images.BadImageError as error:
            logger.warning("%s is skipped. %s", member.path, error)
            damaged += 1
            continue
        if kind not in ("JPEG", "MPO", "PNG") or size not in (None, (height, width)):
            wanted = "a JPEG or a PNG" + (f" of {size[0]} by {size[1]} pixels" if size else "")
            raise UserError(f"{member.path} is a {kind} of {height} by {width}, not {wanted}.")
        written += 1
        sizes = {"image/height": [height], "image/width": [width]}
        yield {ENCODED: [content], FORMAT: ["png" if kind == "PNG" else "jpeg"], **sizes, **record}
    if not written:
        raise UserError(f"{source} holds no readable image of this data set.")
    session.report_skipped(source, "damaged images", damaged)


def _in_archive(file: IO[bytes], path: str) -> Iterator[Member]:
    from t2t.io import images

    def read(open_member: Callable[[], IO[bytes] | None], size: int) -> bytes:
        if size > _MAX_MEMBER_BYTES:
            raise UserError(
                f"{path} is refused: a file in it has over {_MAX_MEMBER_BYTES:,} bytes."
            )
        with _reporting_damage(path):
            return (open_member() or io.BytesIO()).read()

    with _reporting_damage(path):
        for name, size, open_member in _entries(file, path.endswith(".zip")):
            parts = posixpath.normpath(name).split("/")
            if not any(part.startswith(images.HIDDEN_PREFIXES) for part in parts):
                yield Member("/".join([path, *parts]), functools.partial(read, open_member, size))


def _entries(
    file: IO[bytes], is_zip: bool
) -> Iterator[tuple[str, int, Callable[[], IO[bytes] | None]]]:
    if is_zip:
        with zipfile.ZipFile(file) as zipped:
            for one in zipped.infolist():
                if not one.is_dir():
                    yield one.filename, one.file_size, functools.partial(zipped.open, one)
        return
    with tarfile.open(fileobj=file) as tar:
        for member in filter(tarfile.TarInfo.isfile, tar):
            yield member.name, member.size, functools.partial(tar.extractfile, member)


@contextlib.contextmanager
def _reporting_damage(path: str) -> Iterator[None]:
    try:
        yield
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise UserError(f"{path} is damaged or incomplete: {error}. Download it again.") from error
