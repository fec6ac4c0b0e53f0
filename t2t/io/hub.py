"""The files of a pretrained model: in a folder, or on the Hugging Face Hub under hf://."""

import os
import re

from t2t.errors import T2TError, UserError, import_extra
from t2t.io import files

SCHEME = "hf://"
# A revision is a name in git, so it may have slashes, as a pull request's refs/pr/1 does.
_ADDRESS = re.compile(
    r"hf://(?P<repository>\w[\w.-]*(?:/\w[\w.-]*)?)"
    r"(?:@(?P<revision>\w[\w.+-]*(?:/\w[\w.+-]*)*))?/?",
    re.ASCII,
)


def is_address(source: str) -> bool:
    return source.startswith(SCHEME)


def user_path(source: str) -> str:
    """Like `files.user_path`, for a flag that also takes hf://."""
    if not is_address(source):
        return files.user_path(source)
    _parse(source)
    return source.removesuffix("/")


def find(source: str, name: str, *, is_rare: bool = False) -> str | None:
    """Returns the path of one of the model's files, or None if it has no such file.

    The Hub's client downloads it once, into its own cache, and obeys its HF_* variables. A file
    that `is_rare` is taken to be absent if neither the Hub nor the cache can tell.
    """
    if not is_address(source):
        path = os.path.join(source, name)
        return path if files.is_file(path) else None
    repository, revision = _parse(source)
    client = import_extra("huggingface_hub", "bert")
    errors = import_extra("huggingface_hub.errors", "bert")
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


def _parse(source: str) -> tuple[str, str | None]:
    address = _ADDRESS.fullmatch(source.replace("%2F", "/"))  # The Hub's own addresses escape it.
    if not address or ".." in source:
        raise UserError(f"{source} is not of the form hf://OWNER/NAME or hf://OWNER/NAME@REVISION.")
    return address["repository"], address["revision"]
