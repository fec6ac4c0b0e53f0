"""Unpacks tar and zip archives into plain files, and never outside the given folder."""

import contextlib
import gzip
import logging
import lzma
import os
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO

from t2t.errors import UserError
from t2t.io import files

logger = logging.getLogger(__name__)

# Text packs to a third or a tenth of its size, so only a decompression bomb comes near this.
_MAX_EXPANSION = 200
_ALWAYS_ALLOWED_BYTES = 1 << 28
_DAMAGE = (
    tarfile.TarError,
    zipfile.BadZipFile,
    gzip.BadGzipFile,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    RuntimeError,  # An encrypted zip, or a loop of links.
)


def unpack(archive: str, folder: str) -> None:
    """Creates `folder`, whole or not at all, with the files of `archive`.

    A link to another member becomes a copy. Other links, devices and permissions are dropped.
    """
    logger.info("Unpacking %s", archive)
    limit = max(_ALWAYS_ALLOWED_BYTES, _MAX_EXPANSION * files.size(archive))
    written = 0
    try:
        with files.staged(folder) as staging, contextlib.ExitStack() as stack:
            files.make_dirs(staging)
            for name, member in _members(archive, stack):
                path = os.path.abspath(os.path.join(staging, name))
                if not path.startswith(os.path.abspath(staging) + os.sep):
                    raise UserError(f"{archive} is refused: its member {name!r} leaves its folder.")
                files.make_dirs(os.path.dirname(path))
                with member, open(path, "wb") as file:
                    while block := member.read(1 << 20):
                        written += file.write(block)
                        if written > limit:
                            raise UserError(
                                f"{archive} is refused: it unpacks to more than {limit:,} bytes. "
                                "If you trust it, unpack it by hand in the same folder."
                            )
    except _DAMAGE as error:
        raise UserError(
            f"{archive} is damaged, or is not a tar or zip archive. Delete or replace it."
        ) from error


def _members(archive: str, stack: contextlib.ExitStack) -> Iterator[tuple[str, IO[bytes]]]:
    file = stack.enter_context(files.open_binary(archive))
    is_zip = file.read(2) == b"PK"
    file.seek(0)
    is_zip = is_zip and not tarfile.is_tarfile(file)
    file.seek(0)
    if is_zip:
        zipped = stack.enter_context(zipfile.ZipFile(file))
        for entry in zipped.infolist():
            if not entry.is_dir():
                yield entry.filename, zipped.open(entry)
        return
    tar = stack.enter_context(tarfile.open(fileobj=file))  # noqa: SIM115
    for info in tar:
        try:
            member = tar.extractfile(info)
        except KeyError:  # A link to something outside the archive.
            continue
        if member is not None:
            yield info.name, member
