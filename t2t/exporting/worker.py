"""Has another process write a SavedModel, since Keras cannot change its back end."""

import json
import os
import subprocess
import sys
import tempfile
from typing import Any

import gin

from t2t import registry
from t2t.checkpoints.checkpoint import Checkpoint
from t2t.checkpoints.experiment import Experiment
from t2t.errors import T2TError, UserError
from t2t.hparams import HParams
from t2t.io import files


def write_saved_model(
    experiment: Experiment, chosen: Checkpoint, options: HParams, folder: str
) -> dict[str, Any]:
    """Does what `exports.write_saved_model` does. `folder` must hold the run's settings."""
    with tempfile.TemporaryDirectory(prefix="t2t-") as scratch:
        path = os.path.join(scratch, "outcome.json")
        job = {
            "folder": folder,
            "checkpoint": [chosen.step, chosen.is_native, chosen.path],
            "options": options.values(),
            "usr_dirs": [one for name, one in registry.USR_DIRS.items() if name in sys.modules],
            "modules": _own_modules(experiment),
            "gin": gin.config_str(),
            "outcome": path,
        }
        environment = {
            "T2T_BACKEND": "tensorflow",
            "CUDA_VISIBLE_DEVICES": "-1",  # The GPU's memory belongs to this process.
            "PYTHONPATH": os.pathsep.join(map(str, sys.path)),
        }
        status = subprocess.run(
            [sys.executable, "-P", "-m", "t2t.bin.export_worker"],
            input=json.dumps(job).encode(),
            stdout=2,  # What a usr_dir prints is no result of the command.
            env=os.environ | environment,
            check=False,
        ).returncode
        if status:
            raise T2TError(f"The process that writes the SavedModel failed with status {status}.")
        outcome = files.read_json(path)
    if "manifest" in outcome:
        return outcome["manifest"]
    raise (
        UserError(outcome["user_error"]) if "user_error" in outcome else T2TError(outcome["error"])
    )


def _own_modules(experiment: Experiment) -> list[str]:
    """Returns the modules that register the user's own model and problem."""
    model = registry.Registries.models.of_user(experiment.model_name)
    if model and model.__module__ == "__main__":
        raise UserError(
            f"On JAX, another process writes the SavedModel, and it cannot import {model.__name__} "
            "from your script. Move the model to a module or a usr_dir, or run on TensorFlow."
        )
    problem_name = registry.parse_problem_name(experiment.problem_name).base_name
    problem = registry.Registries.problems.of_user(problem_name)
    return sorted({one.__module__ for one in (model, problem) if one} - {"__main__"})
