"""The files of a pretrained model: in a folder, or on the Hugging Face Hub under hf://."""

import functools
import os
import re
from typing import Any

import numpy as np

from t2t.errors import T2TError, UserError, import_extra
from t2t.io import files

SCHEME = "hf://"
_WEIGHTS = "model.safetensors"
# With any of these, the weights need code that t2t lacks.
_OWN_CODE = ("auto_map", "pruned_heads", "quantization_config")
# A revision is a name in git, so it may have slashes, as a pull request's refs/pr/1 does.
_ADDRESS = re.compile(
    r"hf://(?P<repository>\w[\w.-]*(?:/\w[\w.-]*)?)"
    r"(?:@(?P<revision>\w[\w.+-]*(?:/\w[\w.+-]*)*))?/?",
    re.ASCII,
)


def is_address(source: str) -> bool:
    return source.startswith(SCHEME)


def user_path(source: str) -> str:
    """Like `files.user_path`, for a flag that also takes hf://.

    Each command or call that names an address asks the Hub anew, since a branch may have moved.
    """
    if not is_address(source):
        return files.user_path(source)
    _parse(source)
    _download.cache_clear()
    return source.removesuffix("/")


def find(source: str, name: str, *, is_rare: bool = False) -> str | None:
    """Returns the path of one of the model's files, or None if it has no such file.

    The Hub's client downloads it once, into its own cache, and obeys its HF_* variables. A file
    that `is_rare` is taken to be absent if neither the Hub nor the cache can tell.
    """
    if is_address(source):
        return _download(source, name, is_rare)
    path = os.path.join(source, name)
    return path if files.is_file(path) else None


@functools.cache
def _download(source: str, name: str, is_rare: bool) -> str | None:
    """The client asks the Hub at every call, even for a file that it has."""
    repository, revision = _parse(source)
    client = import_extra("huggingface_hub", "pretrained")
    errors = import_extra("huggingface_hub.errors", "pretrained")
    try:
        return str(client.hf_hub_download(repository, name, revision=revision))
    except errors.RemoteEntryNotFoundError:
        return None
    except (errors.RepositoryNotFoundError, errors.RevisionNotFoundError) as error:
        raise UserError(
            f"The Hugging Face Hub has no {source}, or shows it only with a token (HF_TOKEN)."
        ) from error
    except Exception as error:  # The client passes on whatever its transport raises.
        status = getattr(getattr(error.__cause__, "response", None), "status_code", None)
        if status == 404 or (is_rare and isinstance(error, errors.LocalEntryNotFoundError)):
            return None  # A mirror answers 404 without the Hub's code for a missing file.
        known = client.try_to_load_from_cache(repository, name, revision=revision)
        if known is not None and not isinstance(known, str):
            return None  # The cache remembers that the model lacks it.
        raise T2TError(
            f"Cannot download {name} of {source}: {str(error).strip().partition(chr(10))[0]}\n"
            "Copy the model's files into a folder, and name that instead."
        ) from error


def read_object(source: str, name: str, *, is_rare: bool = False) -> dict[str, Any]:
    """Returns one of the model's JSON files, which is empty if the model lacks it."""
    path = find(source, name, is_rare=is_rare)
    stored = files.read_json(path) if path else {}
    if not isinstance(stored, dict):
        raise UserError(f"{path} must hold one JSON object.")
    return stored


def refuse_own_code(source: str, config: dict[str, Any], kind: str) -> None:
    if own := next(filter(config.get, _OWN_CODE), None):
        raise UserError(f"{source} has {own}, so it is not the plain {kind} that t2t builds.")


def weight_files(source: str) -> list[str]:
    if path := find(source, _WEIGHTS):
        return [path]
    index = read_object(source, f"{_WEIGHTS}.index.json", is_rare=True).get("weight_map")
    names = sorted(set(map(str, index.values()))) if isinstance(index, dict) else []
    if not names:
        raise UserError(
            f"{source} has no {_WEIGHTS}. t2t does not read pytorch_model.bin, a pickle that can "
            "run code. In transformers, load the model and write it with save_pretrained. Or if "
            "the Hub has a pull request that adds the file, name it: hf://OWNER/NAME@refs/pr/N."
        )
    paths = [find(source, name) if name == os.path.basename(name) else None for name in names]
    if None in paths:
        raise UserError(f"{source} lacks {names[paths.index(None)]}, a part of its weights.")
    return list(filter(None, paths))


def read_weights(source: str) -> dict[str, np.ndarray]:
    import ml_dtypes  # noqa: F401  It gives NumPy the type bfloat16.
    import safetensors.numpy

    weights: dict[str, np.ndarray] = {}
    for path in weight_files(source):
        try:
            weights |= safetensors.numpy.load_file(files.local_copy(path))
        except safetensors.SafetensorError as error:
            raise UserError(f"{path} is damaged ({error}). Download or copy it again.") from error
    return weights


def _parse(source: str) -> tuple[str, str | None]:
    address = _ADDRESS.fullmatch(source.replace("%2F", "/"))  # The Hub's own addresses escape it.
    if not address or ".." in source:
        raise UserError(f"{source} is not of the form hf://OWNER/NAME or hf://OWNER/NAME@REVISION.")
    return address["repository"], address["revision"]
