"""Vertex AI, and Cloud ML Engine before it: TF Serving's REST form, behind Google's sign-in."""

import os
import re
import urllib.parse
from collections.abc import Iterator
from typing import Any

from t2t.errors import UserError, import_extra
from t2t.serving.client import rest_transport
from t2t.serving.client.errors import RefusedError, ServerError
from t2t.serving.client.rest_transport import RestTransport
from t2t.serving.client.transport import IMAGE_SIGNATURE, MOST_INSTANCES, Instances, check_encrypted

MOST_BYTES = 1_500_000  # In one request. The services allow 1.5 x 2^20.
ML_ENGINE_SERVER = "https://ml.googleapis.com"

_ENDPOINT = re.compile(r"projects/[\w.:-]+/locations/([a-z0-9-]+)/endpoints/[\w-]+", re.ASCII)
_GOOGLES_HOSTS = (".googleapis.com", ".vertexai.goog")
_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]


class GoogleTransport(RestTransport):
    """`credentials` are google-auth's or oauth2client's, an access token, or None."""

    def __init__(
        self,
        resource: str,
        server: str,
        timeout_secs: float,
        retries: int,
        credentials: Any,
        ca_file: str | None,
    ) -> None:
        server = server if "://" in server else f"https://{server}"
        token = credentials if isinstance(credentials, str) else None
        super().__init__(resource, server, timeout_secs, retries, token, ca_file)
        if credentials is not None:
            check_encrypted(self.host, server.lower().startswith("https:"))
        # The user's own Google account is never offered, unasked, to someone else's server.
        if (
            credentials is None
            and server.startswith("https:")
            and self.host.endswith(_GOOGLES_HOSTS)
        ):
            credentials = _default_credentials()
        self._credentials = None if token else credentials

    def batches(self, instances: Instances) -> Iterator[Instances]:
        room = MOST_BYTES - len(self.body([], IMAGE_SIGNATURE))  # The longest name.
        start, used = 0, 0
        for index, value in enumerate(instances):
            size = len(rest_transport.to_json(rest_transport.instance(value))) + len(",")
            if size > room:
                raise RefusedError(
                    self.server,
                    "INVALID_ARGUMENT",
                    f"Input {index + 1} alone takes {size:,} bytes, and a request may have "
                    f"{MOST_BYTES:,}. Nothing was sent.",
                )
            if used + size > room or index - start == MOST_INSTANCES:
                yield instances[start:index]
                start, used = index, 0
            used += size
        if instances:
            yield instances[start:]

    def authorization(self, url: str) -> dict[str, str]:
        if self._credentials is None:
            return super().authorization(url)
        if hasattr(self._credentials, "get_access_token"):  # oauth2client's, as old code has.
            return {"Authorization": f"Bearer {self._credentials.get_access_token().access_token}"}
        exceptions = import_extra("google.auth.exceptions", "vertex")
        fetcher = import_extra("google.auth.transport.requests", "vertex").Request()
        headers: dict[str, str] = {}
        try:
            self._credentials.before_request(fetcher, "POST", url, headers)
        except exceptions.GoogleAuthError as cause:
            is_passing = isinstance(cause, exceptions.TransportError) or cause.retryable
            kind, status = (
                (ServerError, "UNAVAILABLE") if is_passing else (RefusedError, "UNAUTHENTICATED")
            )
            error = kind(self.server, status, f"Cannot sign in to Google: {cause}")
            error.is_retryable = is_passing
            raise error from cause
        return headers


class VertexTransport(GoogleTransport):
    def method(self, signature: str | None) -> str:
        # Vertex's `predict` has no field for a signature. `rawPredict` hands on any body.
        return "rawPredict" if signature else "predict"


def vertex_server(endpoint: str) -> str:
    """Checks the name of an endpoint, and returns the address of its region."""
    if not (named := _ENDPOINT.fullmatch(endpoint)):
        raise UserError(
            f"{endpoint!r} is not a Vertex AI endpoint. Its name has the form "
            "projects/PROJECT/locations/REGION/endpoints/ID."
        )
    region = "" if named[1] == "global" else f"{named[1]}-"
    return f"https://{region}aiplatform.googleapis.com"


def ml_engine_resource(model: str, version: str | None, project: str | None) -> str:
    project = project or os.environ.get("GOOGLE_CLOUD_PROJECT")
    if not project:
        raise UserError("Name the Google Cloud project, in the variable GOOGLE_CLOUD_PROJECT.")
    parts = ["projects", project, "models", model, *(["versions", version] if version else [])]
    return "/".join(urllib.parse.quote(str(part), safe=":") for part in parts)


def _default_credentials() -> Any:
    auth = import_extra("google.auth", "vertex")
    try:
        return auth.default(scopes=_SCOPES)[0]
    except auth.exceptions.DefaultCredentialsError as error:
        raise UserError(
            "No Google credentials were found. Run `gcloud auth application-default login`, set "
            f"GOOGLE_APPLICATION_CREDENTIALS, or give an access token. {error}"
        ) from error
