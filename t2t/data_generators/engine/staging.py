"""Replaces a problem's files in a data folder all together, and only files that t2t wrote."""

import contextlib
import os
import pathlib
import shutil
from collections.abc import Collection, Iterator
from typing import Any

from t2t.data_generators.engine import shard_names
from t2t.data_generators.engine.manifest import DROPPED_SUFFIX, Manifest
from t2t.errors import UserError
from t2t.io import files

_MAX_BYTES_COPIED = 1 << 28
_LEVELS_AROUND = 3


def describe(path: str) -> dict[str, Any]:
    return {"size": files.size(path), "sha256": files.sha256(path)}


def own_files(manifest: Manifest | None, data_dir: str) -> tuple[set[str], set[str]]:
    """Returns the names of the files that are as datagen wrote them, and of all that it owns.

    A vocabulary that was edited or replaced is the user's. A damaged shard still counts as
    datagen's, unless no shard is intact, which means that another program has refilled the folder.
    """
    if manifest is None:
        return set(), set()
    written = manifest.written
    present = written.keys() & files.sizes(data_dir)
    if not manifest.complete:
        return set(), present
    intact = {name for name in present if describe(os.path.join(data_dir, name)) == written[name]}
    shards = set(filter(shard_names.SHARD_NAME.fullmatch, present))
    reports = {name for name in present if name.endswith(DROPPED_SUFFIX)}
    return intact, intact | reports | (shards if shards & intact else set())


@contextlib.contextmanager
def staging_dir(
    data_dir: str,
    dataset: str,
    hidden: Collection[str],
    is_shared: bool = False,
    copies: bool = False,
    with_surroundings: bool = False,
) -> Iterator[str]:
    """Yields a scratch folder that looks like `data_dir` without the `hidden` files.

    For a bucket it is local, so that a problem may use `open`, unless other machines share it.
    With `copies`, a problem that rewrites a small file leaves the original as it is. With
    `with_surroundings`, the folders above it look like those above `data_dir` too.
    """
    leftovers = (f"{dataset}{shard_names.UNSHUFFLED_SUFFIX}-", f"{dataset}.manifest.json")
    with contextlib.ExitStack() as stack:
        files.remove(folder := os.path.join(data_dir, f".{dataset}.staging"))
        names = [
            name
            for name in _names(data_dir) - set(hidden)
            if not name.startswith(leftovers) and not name.endswith(shard_names.INCOMPLETE_SUFFIX)
        ]
        if files.is_remote(data_dir) and not is_shared:
            folder = stack.enter_context(files.scratch(data_dir))
        else:
            files.make_dirs(folder)
            stack.callback(files.remove, folder)
            if with_surroundings and not files.is_remote(data_dir):
                folder = stack.enter_context(_surroundings(folder, data_dir))
        try:
            _mirror(names, data_dir, folder, copies)
            yield folder
        except UserError as error:
            error.args = (str(error).replace(folder, data_dir),)
            raise


@contextlib.contextmanager
def _surroundings(root: str, data_dir: str) -> Iterator[str]:
    """Yields a folder under `root` from which paths such as `../raw` lead where they should.

    Each level links to the entries of the real one, and what a problem adds there is moved to it.
    A folder beside `data_dir` would do as well, but might be read-only or on another disk.
    """
    real = pathlib.Path(files.absolute(data_dir))
    folder, levels = pathlib.Path(root), []
    for step in reversed([real, *real.parents][:-1][:_LEVELS_AROUND]):
        with contextlib.suppress(PermissionError):
            for name in _names(str(step.parent)) - {step.name}:
                files.link(step.parent / name, folder / name)
        levels.append((folder, step))
        files.make_dirs(folder := folder / step.name)
    try:
        yield str(folder)
    finally:
        for level, step in levels:
            for entry in list(level.iterdir()):
                if entry.name != step.name and not entry.is_symlink():
                    shutil.move(entry, step.parent / entry.name)


def new_entries(folder: str, data_dir: str, hidden: Collection[str]) -> list[str]:
    """Returns the names of what was written into a staging folder."""
    # A killed worker leaves its half-written file, and a Beam runner carries on without it.
    names = {name for name in _names(folder) if not name.endswith(".partial")}
    return sorted(names - (_names(data_dir) - set(hidden)))


def commit(
    folder: str, data_dir: str, dataset: str, manifest: Manifest, replaced: Collection[str]
) -> None:
    """Moves the new files in. While old and new ones mix, the manifest says so."""
    names = new_entries(folder, data_dir, replaced)
    Manifest(complete=False, written={name: {} for name in [*replaced, *manifest.written]}).write(
        data_dir, dataset
    )
    for name in replaced:
        files.remove(os.path.join(data_dir, name))
    for name in names:
        files.rename(os.path.join(folder, name), os.path.join(data_dir, name))
    manifest.write(data_dir, dataset)


def _names(folder: str) -> set[str]:
    return set(map(os.path.basename, files.list_dir(folder)))


def _mirror(names: list[str], data_dir: str, folder: str, copies: bool) -> None:
    """Links each file. Without links it copies the vocabularies, but no shards or corpora."""
    sizes = files.sizes(data_dir)
    for name in names:
        source, target = os.path.join(data_dir, name), os.path.join(folder, name)
        is_small = name in sizes and sizes[name] <= _MAX_BYTES_COPIED
        is_needed = not name.startswith(".") and not shard_names.SHARD_NAME.fullmatch(name)
        is_copyable = is_small and is_needed
        is_linked = not (copies and is_copyable) and files.link(source, target)
        if is_copyable and not is_linked:
            files.copy(source, target)
