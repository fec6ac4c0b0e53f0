"""TF Serving's REST protocol, in its row form. Nothing here imports TensorFlow."""

import base64
import concurrent.futures
import functools
import http.client
import json
import threading
from collections.abc import Callable, Iterator
from typing import Any

import requests

import t2t
from t2t.serving.client import errors
from t2t.serving.client.errors import RefusedError, ServerError
from t2t.serving.client.transport import (
    Instances,
    Prediction,
    Transport,
    check_security,
    parse_address,
)
from t2t.serving.hosts import is_loopback

_STATUSES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    413: "INVALID_ARGUMENT",
    429: "RESOURCE_EXHAUSTED",
    500: "INTERNAL",
    501: "UNIMPLEMENTED",
    502: "UNAVAILABLE",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}
_RETRYABLE = (429, 502, 503)


class RestTransport(Transport):
    """Posts to `<server>/v1/<resource>:predict`."""

    def __init__(
        self,
        resource: str,
        server: str,
        timeout_secs: float,
        retries: int,
        token: str | None,
        ca_file: str | None,
    ) -> None:
        super().__init__(server, timeout_secs, retries)
        address = parse_address(server, ["http", "https"])
        self.host = address.hostname or ""
        check_security(self.host, address.scheme == "https", ca_file, token)
        self._url = f"{address.geturl().rstrip('/')}/v1/{resource}"
        self._token, self._ca_file = token, ca_file
        self._session = requests.Session()
        self._session.trust_env = not is_loopback(self.host)  # No proxy reaches this machine.
        self._session.headers.update(
            {"Content-Type": "application/json", "User-Agent": f"t2t/{t2t.__version__}"}
        )

    def send(self, batch: Instances, signature: str | None, seconds: float) -> list[Prediction]:
        url, body = f"{self._url}:{self.method(signature)}", self.body(batch, signature)
        try:
            response = _within(seconds, functools.partial(self._post, url, body, seconds))
        except (TimeoutError, requests.Timeout):
            raise errors.deadline_exceeded(self.server, self.timeout_secs) from None
        except requests.RequestException as cause:
            *_, root = _causes(cause)
            if type(root) is http.client.BadStatusLine:
                reason = "It does not speak HTTP/1. For a gRPC port, leave out http://."
                raise ServerError(self.server, "UNKNOWN", reason) from cause
            error = ServerError(self.server, "UNAVAILABLE", str(root))
            error.is_retryable = _is_passing(cause)
            raise error from cause
        return self._predictions(response)

    def method(self, signature: str | None) -> str:
        return "predict"

    def body(self, batch: Instances, signature: str | None) -> bytes:
        named = {"signature_name": signature} if signature else {}
        return to_json({**named, "instances": list(map(instance, batch))})

    def authorization(self, url: str) -> dict[str, str]:
        return {"Authorization": f"Bearer {self._token}"} if self._token else {}

    def _post(self, url: str, body: bytes, seconds: float) -> requests.Response:
        def authorize(request: requests.PreparedRequest) -> requests.PreparedRequest:
            request.headers.update(self.authorization(url))
            return request

        return self._session.post(
            url,
            body,
            auth=authorize,  # As a plain header, it would give way to ~/.netrc.
            timeout=seconds,
            verify=self._ca_file or True,
            allow_redirects=False,
        )

    def _predictions(self, response: requests.Response) -> list[Prediction]:
        try:
            answer = json.loads(response.content, object_hook=_decode_binary)
        except (ValueError, RecursionError):
            answer = None
        match response.status_code, answer:
            case 200, {"predictions": list(rows)}:
                # Where there is only one output, its name is left out.
                return [row if isinstance(row, dict) else {"outputs": row} for row in rows]
            case _, {"error": {"message": str(reason)} | str(reason)}:
                pass  # Cloud ML Engine even reports some errors with status 200.
            case 200, _:
                raise errors.malformed(self.server, f"it starts with {response.content[:80]!r}")
            case code, _ if response.is_redirect:
                reason = (
                    f"HTTP {code} redirects to {response.headers['Location']}. Inputs and tokens "
                    "go to no other address than the one given."
                )
            case code, _:
                reason = f"HTTP {code} {response.content[:500].decode('utf-8', 'replace')}"
        status = _STATUSES.get(response.status_code, "UNKNOWN")
        kind = RefusedError if status in errors.REFUSALS else ServerError
        error = kind(self.server, status, reason)
        error.is_retryable = response.status_code in _RETRYABLE
        pause = response.headers.get("Retry-After", "")
        error.retry_after = float(pause) if pause.isdecimal() else 0
        raise error


def instance(value: bytes | str) -> Any:
    if isinstance(value, str):
        return value
    return {"input": {"b64": base64.b64encode(value).decode()}}


def to_json(value: Any) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode("utf-8", "replace")


def _decode_binary(value: dict[str, Any]) -> Any:
    is_binary = len(value) == 1 and isinstance(value.get("b64"), str)
    return base64.b64decode(value["b64"]) if is_binary else value


def _within(seconds: float, work: Callable[[], requests.Response]) -> requests.Response:
    """A timeout of `requests` holds for each read alone, and not for look-ups or signing in."""
    result: concurrent.futures.Future[requests.Response] = concurrent.futures.Future()

    def run() -> None:
        try:
            result.set_result(work())
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return result.result(seconds)


def _is_passing(error: requests.RequestException) -> bool:
    is_broken = isinstance(
        error, requests.ConnectionError | requests.exceptions.ChunkedEncodingError
    )
    return is_broken and not isinstance(error, requests.exceptions.SSLError)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__
