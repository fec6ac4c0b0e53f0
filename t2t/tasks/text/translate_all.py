"""Translates one file with every checkpoint of a run."""

import logging
import os
import re
import shlex
import subprocess
from collections.abc import Callable, Mapping, Sequence

from t2t.checkpoints import checkpoint, store
from t2t.errors import T2TError, UserError
from t2t.io import files

logger = logging.getLogger(__name__)

_CLOCK_SECONDS = 2  # File systems round times.


def record_settings(stem: str, source: str, settings: Mapping[str, object]) -> None:
    """Refuses to add translations to others that came from another source or other settings."""
    folder, name = os.path.split(stem)
    path = os.path.join(folder, f".{name}.json")
    now = {"source": files.sha256(source), **settings}
    before = files.read_json(path) if files.exists(path) else None
    if before == now:
        return
    ours = re.compile(rf"{re.escape(name)}-\d+")
    if any(ours.fullmatch(os.path.basename(one)) for one in files.list_dir(folder or ".")):
        known = before if isinstance(before, dict) else None
        changed = ", ".join(f"--{key}" for key in now if known and known.get(key) != now[key])
        how = f"with another {changed}" if changed else "whose source and settings are not recorded"
        raise UserError(
            f"{folder} holds translations {how}. Choose another --translations_dir, or remove "
            f"the files {name}-STEP."
        )
    files.write_json(path, now)


def translate_all(
    model_dir: str,
    stem: str,
    decoder: Callable[[Sequence[str]], object],
    min_steps: int = 0,
    wait_seconds: float = 0,
) -> None:
    """Has `decoder`, given flags of t2t-decoder, write each missing `<stem>-<step>`."""
    if not wait_seconds:
        checkpoint.choose(model_dir, prefer_best=False)
    for found in store.only_intact(checkpoint.watch(model_dir, wait_seconds, skip_backlog=False)):
        target = f"{stem}-{found.step}"
        if found.step < min_steps:
            continue
        if _is_current(target, found.main_file):
            logger.info("%s exists already.", target)
            continue
        try:
            decoder(
                [
                    f"--checkpoint_path={found.path}",
                    f"--decode_to_file={target}",
                    "--keep_timestamp",
                ]
            )
        except T2TError:
            # The decoder writes what it could, which must not pass for a whole translation.
            if files.exists(target):
                files.rename(target, f"{target}.incomplete")
            raise


def _is_current(target: str, weights: str) -> bool:
    """A translation that is older than its checkpoint came from an earlier training."""
    if not files.exists(target) or not files.exists(weights):
        return files.exists(target)
    return files.modified_time(target) > files.modified_time(weights) - _CLOCK_SECONDS


def run_in_shell(template: str, arguments: Sequence[str]) -> None:
    """Runs the user's own command, with the quoted flags in place of `{params}`."""
    command = template.replace("{params}", shlex.join(arguments))
    logger.info("Running %s", command)
    if status := subprocess.run(command, shell=True).returncode:
        raise T2TError(f"--decoder_command ended with status {status}.")
