"""Translates one file with every checkpoint of a run."""

import logging
import os
import shlex
import subprocess
from collections.abc import Callable, Sequence

from t2t.checkpoints import checkpoint, store
from t2t.errors import T2TError
from t2t.io import files

logger = logging.getLogger(__name__)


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
        if files.exists(target):
            logger.info("%s exists already.", target)
        elif found.step >= min_steps:
            files.make_dirs(os.path.dirname(target))
            decoder(
                [
                    f"--checkpoint_path={found.path}",
                    f"--decode_to_file={target}",
                    "--keep_timestamp",
                ]
            )


def run_in_shell(template: str, arguments: Sequence[str]) -> None:
    """Runs the user's own command, with the quoted flags in place of `{params}`."""
    command = template.replace("{params}", shlex.join(arguments))
    logger.info("Running %s", command)
    if status := subprocess.run(command, shell=True).returncode:
        raise T2TError(f"--decoder_command ended with status {status}.")
