"""An ASGI application with TF Serving's REST API, Vertex AI's routes and a demo page."""

import asyncio
import base64
import contextlib
import hashlib
import html
import json
import os
import re
import string
import zlib
from collections.abc import AsyncIterator, Awaitable, Callable
from importlib import resources
from typing import Any

import prometheus_client as prometheus
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from t2t.serving.protocol import Code, RequestError
from t2t.serving.server import json_tensors
from t2t.serving.server.servable import check_count
from t2t.serving.server.service import ModelSpec, Service, offload_if_large, signature_map

Handler = Callable[[Request], Awaitable[Response]]

_MODEL = r"models/(?P<name>[^/:]+)(/versions/(?P<version>[0-9]{1,18})|/labels/(?P<label>[^/:]+))?"
_DEPLOYED = r"/v1/endpoints/[^/]+/deployedModels/[^/:]+"  # Vertex AI's default for a container.
_GOOGLE = r"/v1(beta1)?/projects/[^/]+"  # What Google's clients call, outside a container.
_MAX_GZIP_MEMBERS = 64
_METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_HEADERS = {
    Code.UNAUTHENTICATED: {"WWW-Authenticate": "Bearer"},
    Code.UNAVAILABLE: {"Retry-After": "1"},
}


class RestApi:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._limits = service.options.limits
        self._page = _render_page(service.options.model_name)
        health, predict = (os.environ.get(f"AIP_{one}_ROUTE") for one in ("HEALTH", "PREDICT"))
        routes: list[tuple[str, str | None, Handler]] = [
            ("POST", predict and re.escape(predict), self._predict),
            ("GET", health and re.escape(health), self._health),
            ("POST", rf"/v1/{_MODEL}:predict", self._predict),
            ("POST", rf"/v1/{_MODEL}:(classify|regress)", self._unimplemented),
            ("GET", rf"/v1/{_MODEL}", self._status),
            ("GET", rf"/v1/{_MODEL}/metadata", self._metadata),
            ("POST", rf"{_DEPLOYED}:predict", self._predict),
            ("GET", rf"/health|{_DEPLOYED}", self._health),
            ("POST", rf"{_GOOGLE}/locations/[^/]+/endpoints/[^/:]+:(p|rawP)redict", self._predict),
            ("POST", rf"{_GOOGLE}/{_MODEL}:predict", self._predict),
            ("GET", r"/metrics|/monitoring/prometheus/metrics", self._metrics),
            ("GET", r"/", self._root),
        ]
        self._routes = [(verb, re.compile(path), handle) for verb, path, handle in routes if path]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            response = await self._route(Request(scope, receive))
        except RequestError as failure:
            code = failure.code
            error: Any = str(failure)
            if re.match(_GOOGLE, scope["path"]):  # Google's clients cannot read TF Serving's form.
                error = {"code": code.value, "message": error, "status": code.name}
            response = _json({"error": error}, code.value, _HEADERS.get(code))
        await response(scope, receive, send)

    async def _route(self, request: Request) -> Response:
        method, path = request.method, request.scope["path"]
        for verb, pattern, handle in self._routes:
            if verb == method.replace("HEAD", "GET") and (match := pattern.fullmatch(path)):
                request.scope["path_params"] = match.groupdict()
                return await handle(request)
        if path.startswith("/v1/"):
            raise RequestError(f"Malformed request: {method} {path}")
        raise RequestError(f"There is no {method} {path}.", Code.NOT_FOUND)

    async def _predict(self, request: Request) -> Response:
        service = self._service
        with service.track_request("rest"):
            spec = self._authorize(request)
            limits = service.find(spec).servable.parse_limits  # Fails before the body is read.
            async with (
                self._deadline(),
                self._body(request) as content,
                _cancel_on_disconnect(request),
            ):
                size = len(content)
                body = await offload_if_large(size, lambda: json_tensors.parse(content, limits))
                if body.in_rows:
                    check_count(len(body.values), self._limits)
                version = service.find(spec)
                outputs = await service.predict(
                    version, body.signature_name, body.tensors, size, body.parameters
                )
                size = sum(values.nbytes for values in outputs.values())
                return await offload_if_large(size, lambda: _json(body.response(outputs)))

    async def _status(self, request: Request) -> Response:
        return _json(self._service.status(self._authorize(request)))

    async def _metadata(self, request: Request) -> Response:
        spec = self._authorize(request)
        version = self._service.find(spec)
        model_spec = {"name": spec.name, "signature_name": "", "version": str(version.number)}
        metadata = {"signature_def": signature_map(version)}
        return _json({"model_spec": model_spec, "metadata": metadata})

    async def _unimplemented(self, request: Request) -> Response:
        self._authorize(request)
        raise RequestError("t2t's exports have only the method predict.", Code.UNIMPLEMENTED)

    async def _metrics(self, request: Request) -> Response:
        self._authorize(request)
        return Response(prometheus.generate_latest(self._service.metrics), media_type=_METRICS_TYPE)

    async def _health(self, request: Request) -> Response:
        self._service.check_health()
        return _json({"status": "SERVING"})

    async def _root(self, request: Request) -> Response:
        return self._page

    def _authorize(self, request: Request) -> ModelSpec:
        """Checks the token, and returns what the path asks for."""
        self._service.check_token(request.headers.get("authorization", ""))
        parts = request.path_params
        version = int(parts["version"]) if parts.get("version") else None
        return ModelSpec(
            parts.get("name", self._service.options.model_name), version, parts.get("label")
        )

    @contextlib.asynccontextmanager
    async def _deadline(self) -> AsyncIterator[None]:
        milliseconds = self._limits.rest_api_timeout_in_ms
        try:
            async with asyncio.timeout(milliseconds / 1000):
                yield
        except TimeoutError:
            message = f"No answer within --rest_api_timeout_in_ms={milliseconds}."
            raise RequestError(message, Code.DEADLINE_EXCEEDED) from None

    @contextlib.asynccontextmanager
    async def _body(self, request: Request) -> AsyncIterator[bytes]:
        encoding = request.headers.get("content-encoding", "").strip().lower() or "identity"
        if encoding not in ("identity", "gzip", "x-gzip"):
            raise RequestError(f"The body may be compressed with gzip, not with {encoding}.")
        self._check_size(int(request.headers.get("content-length", 0)))
        chunks, size = [], 0
        with contextlib.ExitStack() as held:
            try:
                async for chunk in request.stream():
                    size += len(chunk)
                    self._check_size(size)
                    held.enter_context(self._service.reserve_bytes(len(chunk)))
                    chunks.append(chunk)
            except ClientDisconnect:
                raise RequestError("The client has disconnected.", Code.CANCELLED) from None
            content = b"".join(chunks)
            chunks.clear()
            if encoding != "identity":
                content = await asyncio.to_thread(_gunzip, content, self._limits.max_body_bytes + 1)
                self._check_size(len(content))
                held.enter_context(self._service.reserve_bytes(len(content)))
            yield content

    def _check_size(self, size: int) -> None:
        limit = self._limits.max_body_bytes
        if size > limit:
            raise RequestError(
                f"The body is above --max_body_bytes={limit}.", Code.RESOURCE_EXHAUSTED
            )


@contextlib.asynccontextmanager
async def _cancel_on_disconnect(request: Request) -> AsyncIterator[None]:
    """Ends the block if the connection closes. The body must have been read."""

    async def watch(timeout: asyncio.Timeout) -> None:
        await request.receive()
        timeout.reschedule(0)

    try:
        async with asyncio.timeout(None) as timeout:
            watcher = asyncio.create_task(watch(timeout))
            try:
                yield
            finally:
                watcher.cancel()
    except TimeoutError:
        raise RequestError("The client has disconnected.", Code.CANCELLED) from None


def _gunzip(packed: bytes, max_bytes: int) -> bytes:
    """Stops at `max_bytes`, so that a small body cannot expand to fill the memory."""
    content = b""
    for _ in range(_MAX_GZIP_MEMBERS):
        member = zlib.decompressobj(16 + zlib.MAX_WBITS)
        try:
            content += member.decompress(packed, max_bytes - len(content))
        except zlib.error as error:
            raise RequestError(f"The body is not valid gzip: {error}.") from None
        packed = member.unused_data
        if len(content) == max_bytes or (member.eof and not packed):
            return content
        if not member.eof:
            raise RequestError("The body's gzip stream is cut short.")
    raise RequestError(f"The body's gzip stream has more than {_MAX_GZIP_MEMBERS} members.")


def _render_page(model_name: str) -> Response:
    """The page's policy allows only its own style and script, and requests to this server."""
    template, style, script = (
        resources.files(__package__).joinpath(f"page.{kind}").read_text("utf-8")
        for kind in ("html", "css", "js")
    )
    policy = (
        f"default-src 'none'; style-src {_csp_hash(style)}; script-src {_csp_hash(script)}; "
        "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'"
    )
    page = string.Template(template).substitute(
        name=html.escape(model_name), style=style, script=script
    )
    headers = {"Content-Security-Policy": policy, "X-Content-Type-Options": "nosniff"}
    return Response(page, headers=headers, media_type="text/html")


def _csp_hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _json(value: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    content = (json.dumps(value, ensure_ascii=False) + "\n").encode(errors="replace")
    return Response(content, status, headers, "application/json")
