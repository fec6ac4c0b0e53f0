"""Vertex AI, and Cloud ML Engine before it: TF Serving's REST form, behind Google's sign-in."""

import dataclasses
import os
import re
import urllib.parse
from collections.abc import Iterator
from typing import Any

from t2t.errors import UserError, import_extra
from t2t.serving.client import rest_transport
from t2t.serving.client.rest_transport import RestTransport
from t2t.serving.client.transport import MAX_INSTANCES, Instances, check_encrypted
from t2t.serving.protocol import IMAGE_SIGNATURE

_MAX_BYTES = 1_500_000  # Per request. Both services allow 1.5 x 2^20.
ML_ENGINE_SERVER = "https://ml.googleapis.com"

_ENDPOINT = re.compile(r"projects/[\w.:-]+/locations/([a-z0-9-]+)/endpoints/[\w-]+", re.ASCII)
_GOOGLE_HOSTS = (".googleapis.com", ".vertexai.goog")
_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]


@dataclasses.dataclass(eq=False, repr=False)
class GoogleTransport(RestTransport):
    credentials: Any = None  # google-auth's or oauth2client's, or an access token.

    def __post_init__(self) -> None:
        if "://" not in self.server:
            self.server = f"https://{self.server}"
        if isinstance(self.credentials, str):
            self.token, self.credentials = self.credentials, None
        super().__post_init__()
        if self.credentials is not None:
            check_encrypted(self.host, self.is_tls)
        elif not self.token and self.is_tls and self.host.endswith(_GOOGLE_HOSTS):
            self.credentials = _default_credentials()  # No other host gets the user's account.

    def batches(self, instances: Instances) -> Iterator[Instances]:
        room = _MAX_BYTES - len(self.body([], IMAGE_SIGNATURE))  # The longest signature name.
        start, used = 0, 0
        for index, value in enumerate(instances):
            size = len(rest_transport.to_json(rest_transport.instance(value))) + len(",")
            if size > room:
                raise self.error(
                    "INVALID_ARGUMENT",
                    f"Input {index + 1} alone takes {size:,} bytes, and a request may have "
                    f"{_MAX_BYTES:,}. Nothing was sent.",
                )
            if used + size > room or index - start == MAX_INSTANCES:
                yield instances[start:index]
                start, used = index, 0
            used += size
        if instances:
            yield instances[start:]

    def authorization(self, url: str) -> dict[str, str]:
        if self.credentials is None:
            return super().authorization(url)
        if hasattr(self.credentials, "get_access_token"):  # Old code passes oauth2client's.
            return {"Authorization": f"Bearer {self.credentials.get_access_token().access_token}"}
        exceptions = import_extra("google.auth.exceptions", "vertex")
        fetcher = import_extra("google.auth.transport.requests", "vertex").Request()
        headers: dict[str, str] = {}
        try:
            self.credentials.before_request(fetcher, "POST", url, headers)
        except exceptions.GoogleAuthError as error:
            is_transient = isinstance(error, exceptions.TransportError) or error.retryable
            status = "UNAVAILABLE" if is_transient else "UNAUTHENTICATED"
            raise self.error(status, f"Cannot sign in to Google: {error}", is_transient) from error
        return headers


class VertexTransport(GoogleTransport):
    def method(self, signature: str | None) -> str:
        # Vertex's `predict` has no field for a signature. `rawPredict` forwards any body.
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
