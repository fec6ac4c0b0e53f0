"""t2t's own checkpoints: single safetensors files, with checksums in their metadata."""

import contextlib
import hashlib
import json
import os
from collections.abc import Iterator, Mapping

import numpy as np
import safetensors
import safetensors.numpy

from t2t.checkpoints.checkpoint import Snapshot
from t2t.errors import T2TError, UserError
from t2t.io import files
from t2t.io.gcs import lease

FORMAT_VERSION = 1
_WEIGHTS, _STATE = "weights/", "state/"
_KEYS = {"t2t_format", "step", "progress", "weights_sha256", "state_sha256", "header_sha256"}

Tensors = Mapping[str, np.ndarray]


class DamagedCheckpoint(UserError):
    """A checkpoint's file is not as it was written."""

    def __init__(self, path: str, symptom: str) -> None:
        self.finding = f"{path} is damaged ({symptom})."
        super().__init__(f"{self.finding} Remove it, or name another.")


class CannotSave(T2TError):
    """A checkpoint could not be written, as on a full disk. Nothing of it is left."""


def write(path: str, snapshot: Snapshot) -> None:
    weights, state = (
        {name: np.asarray(value, order="C") for name, value in group.items()}
        for group in (snapshot.weights, snapshot.state)
    )
    metadata = {
        "t2t_format": str(FORMAT_VERSION),
        "step": str(snapshot.step),
        "progress": json.dumps(snapshot.progress),
        "weights_sha256": _digest(weights),
        "state_sha256": _digest(state, _layout(state)),
    }
    metadata["header_sha256"] = _header_digest(metadata, weights)
    tensors = {_WEIGHTS + name: value for name, value in weights.items()}
    tensors |= {_STATE + name: value for name, value in state.items()}
    try:
        with files.staged(path) as staging:
            _save(tensors, metadata, staging)
    except lease.Lost:
        raise
    except T2TError as error:
        raise CannotSave(str(error)) from error
    except (safetensors.SafetensorError, OSError) as error:
        reason = getattr(error, "strerror", None) or error
        raise CannotSave(f"Cannot write {path}: {reason}.") from error
    files.sync_folder(os.path.dirname(path))


def read(path: str, with_state: bool) -> Snapshot:
    """Checks all that it returns."""
    with _opened(path) as file:

        def group(prefix: str) -> dict[str, np.ndarray]:
            names = [name for name in file.keys() if name.startswith(prefix)]  # noqa: SIM118
            return {name.removeprefix(prefix): file.get_tensor(name) for name in names}

        metadata, weights = file.metadata(), group(_WEIGHTS)
        state = group(_STATE) if with_state else {}
    found = {"weights_sha256": _digest(weights), "header_sha256": _header_digest(metadata, weights)}
    if with_state:
        found["state_sha256"] = _digest(state, _layout(state))
    for key, digest in found.items():
        if metadata[key] != digest:
            raise DamagedCheckpoint(path, f"the checksum of its {key.split('_')[0]} differs")
    return Snapshot(int(metadata["step"]), weights, state, json.loads(metadata["progress"]))


def weights_digest(path: str) -> str:
    with _opened(path) as file:
        return file.metadata()["weights_sha256"]


def _save(tensors: dict[str, np.ndarray], metadata: dict[str, str], staging: str) -> None:
    # safetensors writes under a name of its own first. In here, that is known as ours after a kill.
    scratch = staging + ".partial"
    try:
        files.make_dirs(scratch)
        safetensors.numpy.save_file(tensors, written := os.path.join(scratch, "file"), metadata)
        files.rename(written, staging)
    finally:
        files.remove(scratch)
    files.make_durable(staging)


@contextlib.contextmanager
def _opened(path: str) -> Iterator[safetensors.safe_open]:
    local = files.local_copy(path)
    files.open_binary(local).close()  # To safetensors, a forbidden file is a missing one.
    try:
        with safetensors.safe_open(local, "numpy") as file:
            _check_keys(path, file.metadata() or {})
            yield file
    except safetensors.SafetensorError as error:
        raise DamagedCheckpoint(path, str(error)) from error


def _check_keys(path: str, metadata: Mapping[str, str]) -> None:
    version = metadata.get("t2t_format", "")
    if not version and "weights_sha256" not in metadata:
        raise UserError(f"{path} is not a checkpoint of t2t.")
    if version.isdecimal() and int(version) > FORMAT_VERSION:
        raise UserError(f"{path} needs a newer t2t.")
    is_whole = metadata.keys() == _KEYS and metadata["step"].isdecimal()
    if version != str(FORMAT_VERSION) or not is_whole:
        raise DamagedCheckpoint(path, "its header is broken")


def _digest(tensors: Tensors, start: str = "") -> str:
    digest = hashlib.sha256(start.encode())
    for name in sorted(tensors):
        digest.update(name.encode())
        digest.update(tensors[name].reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def _layout(tensors: Tensors) -> str:
    return json.dumps([(name, one.dtype.name, one.shape) for name, one in sorted(tensors.items())])


def _header_digest(metadata: Mapping[str, str], weights: Tensors) -> str:
    others = sorted(item for item in metadata.items() if item[0] != "header_sha256")
    return hashlib.sha256((json.dumps(others) + _layout(weights)).encode()).hexdigest()
