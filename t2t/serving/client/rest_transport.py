"""TF Serving's REST protocol, in its row form. Nothing here imports TensorFlow."""

import base64
import concurrent.futures
import functools
import http.client
import json
import threading
from collections.abc import Callable
from typing import Any

import requests

import t2t
from t2t.serving.client.transport import Instances, Prediction, Transport, parse_address
from t2t.serving.protocol import Code, is_loopback

_STATUSES = {code.value: code.name for code in Code} | {
    413: "INVALID_ARGUMENT",  # A body that is too large is the user's mistake.
    429: "RESOURCE_EXHAUSTED",
    502: "UNAVAILABLE",
}
_RETRYABLE = (429, 502, 503)
_BROKEN_CONNECTION = requests.ConnectionError, requests.exceptions.ChunkedEncodingError


class RestTransport(Transport):
    """Posts to `<server>/v1/<name>:predict`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        address = parse_address(self.server, ["http", "https"])
        self.host, self.is_tls = address.hostname or "", address.scheme == "https"
        self.check_security(self.host, self.is_tls)
        self._url = f"{address.geturl().rstrip('/')}/v1/{self.name}"
        self._session = requests.Session()
        self._session.trust_env = not is_loopback(self.host)  # A proxy cannot reach loopback.
        self._session.headers.update(
            {"Content-Type": "application/json", "User-Agent": f"t2t/{t2t.__version__}"}
        )

    def send(self, batch: Instances, signature: str | None, seconds: float) -> list[Prediction]:
        url, body = f"{self._url}:{self.method(signature)}", self.body(batch, signature)
        try:
            response = _within(seconds, functools.partial(self._post, url, body, seconds))
        except (TimeoutError, requests.Timeout):
            raise self.timed_out() from None
        except requests.RequestException as error:
            root: BaseException = error
            while cause := root.__cause__ or root.__context__:
                root = cause
            if type(root) is http.client.BadStatusLine:
                reason = "It does not speak HTTP/1. For a gRPC port, leave out http://."
                raise self.error("UNKNOWN", reason) from error
            is_ssl = isinstance(error, requests.exceptions.SSLError)
            is_transient = isinstance(error, _BROKEN_CONNECTION) and not is_ssl
            raise self.error("UNAVAILABLE", str(root), is_transient) from error
        return self._predictions(response)

    def method(self, signature: str | None) -> str:
        return "predict"

    def body(self, batch: Instances, signature: str | None) -> bytes:
        named = {"signature_name": signature} if signature else {}
        return to_json({**named, "instances": list(map(instance, batch))})

    def authorization(self, url: str) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.token}"} if self.token else {}

    def _post(self, url: str, body: bytes, seconds: float) -> requests.Response:
        def authorize(request: requests.PreparedRequest) -> requests.PreparedRequest:
            request.headers.update(self.authorization(url))
            return request

        return self._session.post(
            url,
            body,
            auth=authorize,  # ~/.netrc would override a plain header.
            timeout=seconds,
            verify=self.ca_file or True,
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
                raise self.malformed(f"it starts with {response.content[:80]!r}")
            case code, _ if response.is_redirect:
                reason = (
                    f"HTTP {code} redirects to {response.headers['Location']}. Inputs and tokens "
                    "go to no other address than the one given."
                )
            case code, _:
                reason = f"HTTP {code} {response.content[:500].decode('utf-8', 'replace')}"
        status = _STATUSES.get(response.status_code, "UNKNOWN")
        error = self.error(status, reason, response.status_code in _RETRYABLE)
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
    """Bounds the whole call. `requests` bounds only each read, and neither DNS nor signing in."""
    result: concurrent.futures.Future[requests.Response] = concurrent.futures.Future()

    def run() -> None:
        try:
            result.set_result(work())
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return result.result(seconds)
