"""Keeps a second trainer out of a run folder."""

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
    "run.json",
    "hparams*.json",
    "flags*.txt",
    "operative_config.gin",
    os.path.join(vocabularies.FOLDER, "*"),
)


@contextlib.contextmanager
def hold(folder: str) -> Iterator[None]:
    """Holds the folder for this process, and clears away what killed trainers were writing."""
    with contextlib.ExitStack() as stack:
        if not files.is_dir(folder):
            files.make_dirs(folder)
            stack.callback(files.remove_if_empty, folder)
        try:
            is_alone = stack.enter_context(locks.exclusive(os.path.join(folder, _LOCK_FILE)))
        except locks.Taken as holder:
            raise UserError(
                f"Another trainer is using {folder}: {holder}. "
                "Stop it, or choose another --output_dir."
            ) from None
        for pattern in _WRITTEN if is_alone else ():
            inner, name = os.path.split(pattern)
            for path in files.list_dir(os.path.join(folder, inner), f".{name}.????????.partial*"):
                files.remove(path)
        yield
