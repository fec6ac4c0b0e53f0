"""Unpacks tar and zip archives into plain files, and never outside the given folder."""

import gzip
import logging
import lzma
import posixpath
import sys
import zipfile
import zlib
from collections.abc import Iterator

from t2t.errors import UserError
from t2t.io import files

if sys.version_info >= (3, 11, 4):
    import tarfile
else:
    from backports import tarfile  # type: ignore[no-redef]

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
    RuntimeError,  # An encrypted zip.
)


def unpack(archive: str, folder: str) -> None:
    """Creates `folder`, whole or not at all, with the files of `archive`.

    A link to another member becomes a copy. Other links and devices are dropped.
    """
    logger.info("Unpacking %s", archive)
    limit = max(_ALWAYS_ALLOWED_BYTES, _MAX_EXPANSION * files.size(archive))

    def check_size(unpacked_bytes: int) -> None:
        if unpacked_bytes > limit:
            raise UserError(
                f"{archive} is refused: it unpacks to more than {limit:,} bytes. "
                "If you trust it, unpack it by hand in the same folder."
            )

    try:
        with files.staged(folder) as staging, files.open_binary(archive) as file:
            files.make_dirs(staging)
            if tarfile.is_tarfile(file):
                with tarfile.open(fileobj=file) as tar:
                    total = 0
                    for member in _regular_files(tar):
                        check_size(total := total + member.size)
                        tar.extract(member, staging, set_attrs=False, filter="data")
            else:
                with zipfile.ZipFile(file) as zipped:
                    check_size(sum(member.file_size for member in zipped.infolist()))
                    zipped.extractall(staging)  # It strips ".." and leading slashes from names.
    except tarfile.OutsideDestinationError as error:
        name = error.tarinfo.name
        raise UserError(f"{archive} is refused: its member {name!r} leaves its folder.") from error
    except _DAMAGE as error:
        raise UserError(
            f"{archive} is damaged, or is not a tar or zip archive. Delete or replace it."
        ) from error


def _regular_files(tar: tarfile.TarFile) -> Iterator[tarfile.TarInfo]:
    """Yields links as copies, since real ones can defeat the filter of older Python versions."""
    by_name = {}
    for member in filter(tarfile.TarInfo.isfile, tar):
        by_name[posixpath.normpath(member.name)] = member
        yield member
    for link in filter(lambda member: member.issym() or member.islnk(), tar):
        start = posixpath.dirname(link.name) if link.issym() else ""
        if target := by_name.get(posixpath.normpath(posixpath.join(start, link.linkname))):
            yield target.replace(name=link.name)
