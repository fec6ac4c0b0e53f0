"""Writes a SavedModel for a process that runs on JAX. `exports.write` starts it.

It reads its job as JSON from standard input, and writes the outcome to a file that the job names.
"""

import importlib
import json
import sys
from typing import Any

from t2t import runtime, settings
from t2t.checkpoints.checkpoint import Checkpoint
from t2t.checkpoints.experiment import open_run
from t2t.checkpoints.run_folder import Names
from t2t.compat.usr_dir import import_usr_dir
from t2t.errors import T2TError, UserError
from t2t.exporting import exports
from t2t.hparams import HParams
from t2t.io import files


def _write(job: dict[str, Any]) -> dict[str, Any]:
    runtime.prepare_process()
    for folder in job["usr_dirs"]:
        import_usr_dir(folder)
    for module in job["modules"]:
        importlib.import_module(module)
    settings.load_gin([], [job["gin"]])
    with settings.in_place_of_gin_hparams({}):  # The folder's hparams have had gin's applied.
        experiment = open_run(job["folder"], Names())
    chosen, options = Checkpoint(*job["checkpoint"]), HParams(**job["options"])
    return exports.write_saved_model(experiment, chosen, options, job["folder"])


if __name__ == "__main__":
    given = json.load(sys.stdin)
    try:
        outcome: dict[str, Any] = {"manifest": _write(given)}
    except UserError as error:
        outcome = {"user_error": str(error)}
    except (T2TError, OSError) as error:
        outcome = {"error": str(error)}
    files.write_json(given["outcome"], outcome)
