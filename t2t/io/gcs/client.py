"""The connection to Cloud Storage through gcsfs: credentials, and errors in the user's terms."""

import contextlib
import errno
import functools
import logging
import os
import posixpath
import re
import time
from collections.abc import Callable
from typing import Any, TypeVar

from t2t.errors import T2TError, UserError, import_extra

T = TypeVar("T")

SCHEME = "gs://"
# gcsfs gives up after about 30 s. Repeating its attempts for this long makes two minutes in all.
RETRY_SECONDS = 90.0
_LOGIN, _KEY_FILE = "T2T_GCS_LOGIN", "GOOGLE_APPLICATION_CREDENTIALS"
_EMULATOR = "STORAGE_EMULATOR_HOST"
_SCOPE = "https://www.googleapis.com/auth/devstorage.full_control"
_HOW_TO_LOG_IN = (
    f"Run `gcloud auth application-default login`, or set {_KEY_FILE} to a key file. On a machine "
    f"of Google Cloud, set {_LOGIN}=machine; for a public bucket, {_LOGIN}=anonymous."
)


class Unreachable(T2TError):
    """Cloud Storage failed or did not answer, even after retries."""


class _Forbidden(UserError):
    """The credentials work, but lack a permission."""


def split(url: str) -> tuple[str, str]:
    """Returns the bucket and the object's name, without doubled or final slashes."""
    bucket, _, name = url.removeprefix(SCHEME).partition("/")
    if not re.fullmatch(r"[a-z0-9][a-z0-9._-]*[a-z0-9]", bucket):
        raise UserError(f"{url} names no bucket. Write gs://BUCKET/PATH, the bucket in lower case.")
    return bucket, posixpath.normpath(f"/{name}").lstrip("/")


def normalized(url: str) -> str:
    return SCHEME + "/".join(filter(None, split(url)))


def call(verb: str, url: str, request: Callable[[Any, str], T]) -> T:
    """Returns `request(file_system, normalized_url)`, which must be safe to repeat.

    A missing object raises `FileNotFoundError`, and a failed precondition `FileExistsError`.
    """
    # A forked process must not share its parent's connections.
    file_system = _connect(os.getpid(), *map(os.environ.get, (_LOGIN, _KEY_FILE, _EMULATOR)))
    deadline = None
    while True:
        try:
            return request(file_system, normalized(url))
        except Exception as error:
            translated = _translate(error, verb, url)
            if translated is None:
                raise
            deadline = deadline or time.monotonic() + RETRY_SECONDS
            if not isinstance(translated, Unreachable) or time.monotonic() >= deadline:
                raise translated from error
        time.sleep(1)


@functools.cache
def check_bucket(bucket: str) -> None:
    """Raises if the bucket does not exist."""
    with contextlib.suppress(_Forbidden):  # A user may have access to only some of its folders.
        call("list", SCHEME + bucket, lambda fs, path: fs.ls(path, max_results=1))


def _translate(error: Exception, verb: str, url: str) -> Exception | None:
    """Returns t2t's error for one of gcsfs, or None for any other, such as a full local disk."""
    from gcsfs import retry
    from google.auth.exceptions import GoogleAuthError, TransportError

    message = str(error) or type(error).__name__
    reason = message.strip().rpartition("\n")[2].rstrip(".")
    if isinstance(error, FileNotFoundError) and not error.errno:
        bucket, name = split(url)
        if not name:
            return UserError(f"There is no bucket {SCHEME}{bucket}.")
        check_bucket(bucket)
        return FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), url)
    if message.startswith("Forbidden"):
        return _Forbidden(
            f"No permission to {verb} {url}: {reason}.\nThe role Storage Object Viewer on the "
            "bucket allows reading, and Storage Object User writing too."
        )
    if isinstance(error, retry.HttpError) and error.code == 401:
        return UserError(f"The credentials for {url} do not work: {reason}.\n{_HOW_TO_LOG_IN}")
    if retry.is_retriable(error) or isinstance(error, TimeoutError | TransportError):
        return Unreachable(f"Cannot {verb} {url}: {reason}.")
    if isinstance(error, retry.HttpError | GoogleAuthError | ValueError):
        return UserError(f"Cannot {verb} {url}: {reason}.")
    return None


@functools.cache
def _connect(pid: int, login: str | None, key_file: str | None, emulator: str | None) -> Any:
    # gcsfs can probe the metadata server in three ways, and each is ruled out here: its telemetry,
    # its search for a token, and the gRPC clients of the subclass that `gcsfs` itself exports.
    os.environ["GCSFS_NO_TELEMETRY"] = "1"
    core = import_extra("gcsfs.core", "gcs")
    import aiohttp

    logging.getLogger("gcsfs").setLevel(logging.CRITICAL)  # It logs the errors that it raises.
    return core.GCSFileSystem(
        token=_token(login, key_file, emulator),
        use_listings_cache=False,  # Other processes write to the same folders.
        skip_instance_cache=True,
        requests_timeout=aiohttp.ClientTimeout(sock_connect=30, sock_read=60),
        # Obey proxy settings, and pass on a gzip-encoded object as it is stored.
        session_kwargs={
            "trust_env": True,
            "auto_decompress": False,
            "headers": {"Accept-Encoding": "identity"},
        },
    )


def _token(login: str | None, key_file: str | None, emulator: str | None) -> Any:
    """Returns explicit credentials. Only T2T_GCS_LOGIN=machine leads to the metadata server."""
    import google.auth
    from google.auth import compute_engine, exceptions

    if login not in (None, "", "anonymous", "machine"):
        raise UserError(f"{_LOGIN} must be machine or anonymous, not {login!r}.")
    if login == "anonymous" or emulator:
        return "anon"
    if login == "machine":
        return compute_engine.Credentials()
    if key_file and not os.path.isfile(key_file):
        raise UserError(f"{_KEY_FILE} names {key_file}, which is not a file.")
    if not key_file and not os.path.isfile(_gcloud_login_file()):
        raise UserError(f"gs:// paths need credentials, and there are none.\n{_HOW_TO_LOG_IN}")
    try:
        return google.auth.default([_SCOPE])[0]  # Its search stops at either file.
    except exceptions.GoogleAuthError as error:
        reason = str(error.args[0]).rstrip(".")
        raise UserError(f"The credentials do not work: {reason}.\n{_HOW_TO_LOG_IN}") from error


def _gcloud_login_file() -> str:
    home = os.environ.get("APPDATA", "") if os.name == "nt" else os.path.expanduser("~/.config")
    folder = os.environ.get("CLOUDSDK_CONFIG", os.path.join(home, "gcloud"))
    return os.path.join(folder, "application_default_credentials.json")
