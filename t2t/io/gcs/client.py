"""The connection to Cloud Storage: credentials, retries, and errors in the user's terms."""

import contextlib
import errno
import functools
import os
import posixpath
import re
import time
from collections.abc import Callable, Iterator
from typing import Any

from t2t.errors import T2TError, UserError, import_extra

SCHEME = "gs://"
RETRY_SECONDS = 120.0
_LOGIN, _KEY_FILE = "T2T_GCS_LOGIN", "GOOGLE_APPLICATION_CREDENTIALS"
_EMULATOR = "STORAGE_EMULATOR_HOST"
_HOW_TO_LOG_IN = (
    f"Run `gcloud auth application-default login`, or set {_KEY_FILE} to a key file. On a machine "
    f"of Google Cloud, set {_LOGIN}=machine; for a public bucket, {_LOGIN}=anonymous."
)


class Unreachable(T2TError):
    """Cloud Storage failed or did not answer, even when asked again."""


class Changed(T2TError):
    """An object is not of the generation that a request counted on."""


def split(url: str) -> tuple[str, str]:
    """Returns the bucket and the object's name, without doubled or final slashes."""
    bucket, _, name = url.removeprefix(SCHEME).partition("/")
    if not re.fullmatch(r"[a-z0-9][a-z0-9._-]*[a-z0-9]", bucket):
        raise UserError(f"{url} names no bucket. Write gs://BUCKET/PATH, the bucket in lower case.")
    return bucket, posixpath.normpath(f"/{name}").lstrip("/")


def normalized(url: str) -> str:
    return SCHEME + "/".join(filter(None, split(url)))


@contextlib.contextmanager
def request(verb: str, url: str) -> Iterator[tuple[Any, str]]:
    """Yields the library's bucket and the object's name. What is not found is an `OSError`."""
    bucket, name = split(url)
    import_extra("google.cloud.storage", "gcs")
    import requests
    import urllib3
    from google.api_core import exceptions
    from google.auth.exceptions import GoogleAuthError, TransportError
    from google.cloud.storage.exceptions import DataCorruption

    try:
        # A forked process must not share its parent's connections.
        settings = map(os.environ.get, (_LOGIN, _KEY_FILE, _EMULATOR))
        yield _connect(os.getpid(), *settings).bucket(bucket), name
    except exceptions.NotFound as error:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), url) from error
    except exceptions.PreconditionFailed as error:
        raise Changed(f"{url} was changed by another program meanwhile.") from error
    except exceptions.Forbidden as error:
        raise UserError(
            f"No permission to {verb} {url}: {_reason(error)}.\nThe role Storage Object Viewer on "
            "the bucket allows reading, and Storage Object User writing too."
        ) from error
    except exceptions.BadRequest as error:
        raise UserError(f"Cannot {verb} {url}: {_reason(error)}.") from error
    except (
        exceptions.GoogleAPIError,
        requests.RequestException,
        urllib3.exceptions.HTTPError,
        DataCorruption,
        TransportError,
    ) as error:
        raise Unreachable(f"Cannot {verb} {url}: {_reason(error)}.") from error
    except (GoogleAuthError, exceptions.Unauthorized) as error:
        raise UserError(
            f"The credentials for {url} do not work: {_reason(error)}.\n{_HOW_TO_LOG_IN}"
        ) from error


def patience() -> Any:
    """The policy for a request's retries. All of t2t's requests are safe to repeat."""
    from google.cloud.storage.retry import DEFAULT_RETRY

    return DEFAULT_RETRY.with_timeout(RETRY_SECONDS)


def patience_while(position: Callable[[], int]) -> Any:
    """The policy for a download, whose time starts anew whenever `position` has advanced."""
    usual, furthest, since = patience(), 0, time.monotonic()

    def should_retry(error: Exception) -> bool:
        nonlocal furthest, since
        if position() > furthest:
            furthest, since = position(), time.monotonic()
        # The library has no public name for the errors that it takes to be transient.
        return usual._predicate(error) and time.monotonic() - since < RETRY_SECONDS

    # The pauses never shrink again, so they are kept short.
    pause = RETRY_SECONDS / 24
    return usual.with_timeout(None).with_predicate(should_retry).with_delay(pause / 5, pause)


@functools.cache
def _connect(pid: int, login: str | None, key_file: str | None, emulator: str | None) -> Any:
    from google.cloud import storage

    return storage.Client(project=None, credentials=_credentials(login, key_file, emulator))


def _credentials(login: str | None, key_file: str | None, emulator: str | None) -> Any:
    """Google's own search ends with probing the metadata server. Here that must be asked for."""
    import google.auth
    from google.auth import compute_engine, credentials

    if login not in (None, "", "anonymous", "machine"):
        raise UserError(f"{_LOGIN} must be machine or anonymous, not {login!r}.")
    if login == "anonymous" or emulator:
        return credentials.AnonymousCredentials()
    if login == "machine":
        return compute_engine.Credentials()
    if key_file and not os.path.isfile(key_file):
        raise UserError(f"{_KEY_FILE} names {key_file}, which is not a file.")
    if not key_file and not os.path.isfile(_gcloud_login_file()):
        raise UserError(f"gs:// paths need credentials, and there are none.\n{_HOW_TO_LOG_IN}")
    return google.auth.default()[0]  # It stops at either file.


def _gcloud_login_file() -> str:
    home = os.environ.get("APPDATA", "") if os.name == "nt" else os.path.expanduser("~/.config")
    folder = os.environ.get("CLOUDSDK_CONFIG", os.path.join(home, "gcloud"))
    return os.path.join(folder, "application_default_credentials.json")


def _reason(error: Exception) -> str:
    cause = getattr(error, "cause", None) or error
    text = getattr(cause, "message", None) or str(cause.args[0] if cause.args else cause)
    return re.sub(r"^[A-Z]+ http\S+: ", "", text).strip().partition("\n")[0].rstrip(".")
