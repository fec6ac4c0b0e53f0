"""Finds a data set's raw files in `--tmp_dir`, downloading and unpacking them if need be."""

import hashlib
import os

from t2t.data_generators.datasets import checksums
from t2t.errors import UserError
from t2t.io import files


def maybe_download(directory: str, filename: str, uri: str, sha256: str | None = None) -> str:
    """Returns the path of `filename` in `directory`, fetched from a URL or a path if absent."""
    from t2t.io import download

    path = os.path.join(directory, filename)
    if download.is_url(uri):
        if filename.endswith(os.path.basename(uri)):  # Under another name, it may be unpacked.
            sha256 = sha256 or checksums.SHA256.get(uri.partition("://")[2])
        return download.fetch(uri, path, sha256)
    if not files.exists(path):
        files.copy(files.user_path(uri.removeprefix("file://")), path)
    return path


def locate(tmp_dir: str, url: str, pattern: str, archive_name: str | None = None) -> list[str]:
    """Returns the files that a name or a glob pattern stands for in the source at `url`.

    Files that lie in `tmp_dir` under that name, gzipped or not, come first. An empty `url` allows
    only those.
    """
    if found := _matches(tmp_dir, pattern):
        return found
    if not url:
        raise UserError(f"Cannot find {os.path.join(tmp_dir, pattern)}. Check --tmp_dir.")
    source = maybe_download(tmp_dir, archive_name or os.path.basename(url), url)
    if found := _matches(tmp_dir, pattern) or _matches(_unpacked(source), pattern):
        return found
    raise UserError(f"{source} holds no {pattern}.")


def origins(tmp_dir: str, url: str, pattern: str, archive_name: str | None = None) -> list[str]:
    """Returns what `locate` would start from, files or an archive, without fetching anything."""
    archive = os.path.join(tmp_dir, archive_name or os.path.basename(url))
    return _matches(tmp_dir, pattern) or [archive]


def loose_or(tmp_dir: str, member: str) -> str:
    """Returns an archive member's bare name if such a file lies in `tmp_dir`, else `member`."""
    name = os.path.basename(member)
    return name if _matches(tmp_dir, name) and not _matches(tmp_dir, member) else member


def default_tmp_dir() -> str:
    """Returns a folder of this user's own, since datagen trusts the files that it finds there."""
    return files.cache_dir("datagen")


def writable(tmp_dir: str) -> str:
    """Returns `tmp_dir` or, if it is read-only, a folder in the user's cache to use instead."""
    files.make_dirs(tmp_dir)
    return tmp_dir if files.is_writable(tmp_dir) else _in_cache(tmp_dir)


def _in_cache(tmp_dir: str) -> str:
    return files.cache_dir("tmp", _digest(files.absolute(tmp_dir)))


def _matches(folder: str, pattern: str) -> list[str]:
    for variant in (pattern, f"{pattern}.gz"):
        if files.is_file(path := os.path.join(folder, variant)):
            return [path]
        if found := list(filter(files.is_file, files.glob(variant, folder))):
            return found
    return []


def _unpacked(archive: str) -> str:
    """Returns a folder with the archive's files. A changed archive gets a new one."""
    from t2t.io import archives

    tmp_dir, name = os.path.split(archive)
    # A bucket cannot rename a folder atomically, so a partial one would look complete.
    home = _in_cache(tmp_dir) if files.is_remote(tmp_dir) else writable(tmp_dir)
    parent = os.path.join(home, f"{name}.unpacked")
    folder = os.path.join(parent, _digest(f"{files.size(archive)} {files.modified_time(archive)}"))
    if not files.is_dir(folder):
        files.remove(parent)
        archives.unpack(archive, folder)
    return folder


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:12]
