"""Keeps a second trainer out of a run folder, and a trainer out of one that it has lost."""

import contextlib
import os
from collections.abc import Iterator

from t2t.checkpoints import vocabularies
from t2t.errors import UserError
from t2t.io import files, locks

_LOCK_FILE = ".trainer.lock"
# Not every hidden file is a trainer's: a decoder may be writing its output here.
_WRITTEN = (
    "model.ckpt-*.safetensors",
    "best.json",
    "evaluations.json",
    "selection.json",
    "run.json",
    "hparams*.json",
    "flags*.txt",
    "*config.gin",
    os.path.join(vocabularies.FOLDER, "*"),
)

_held: dict[str, os.stat_result] = {}  # The lock file of each local folder that is held.


@contextlib.contextmanager
def hold(folder: str) -> Iterator[None]:
    """Holds the folder for this process, and removes the partial files of killed trainers."""
    with contextlib.ExitStack() as stack:
        if not files.is_dir(folder):
            files.make_dirs(folder)
            stack.callback(files.remove_if_empty, folder)
        lock_path = os.path.join(folder, _LOCK_FILE)
        try:
            stack.enter_context(locks.exclusive(lock_path))
        except locks.Taken as holder:
            raise UserError(
                f"Another trainer is using {folder}: {holder}. "
                "Stop it, or choose another --output_dir."
            ) from None
        if not files.is_remote(folder):  # In a bucket, the lease stops the trainer's writes.
            # While the file is open, no new one can get its inode.
            _held[folder] = os.fstat(stack.enter_context(files.open_binary(lock_path)).fileno())
            stack.callback(_held.pop, folder, None)
        for pattern in _WRITTEN:
            inner, name = os.path.split(pattern)
            for path in files.list_dir(os.path.join(folder, inner), f".{name}.????????.partial*"):
                files.remove(path)
        yield


def confirm(folder: str) -> None:
    """Raises if the folder at this path is no longer the one that this process holds."""
    if folder not in _held:
        return
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
        if os.path.samestat(_held[folder], os.stat(os.path.join(folder, _LOCK_FILE))):
            return
    raise UserError(
        f"{folder} was removed or moved during training, so this trainer stops and writes nothing "
        "more. If it was moved, resume with the new --output_dir."
    )
