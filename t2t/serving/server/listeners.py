"""Opens the REST and gRPC ports, with or without TLS."""

import asyncio
import contextlib
import math
import re
import socket
from collections.abc import Awaitable, Callable, Iterator
from typing import NamedTuple

import uvicorn

from t2t import runtime
from t2t.errors import UserError, import_extra
from t2t.io import files
from t2t.serving.server.rest import RestApi
from t2t.serving.server.service import Service

_KEEP_ALIVE_SECONDS = 620  # Above the 600 of Google's load balancers, which must close first.


class Listener(NamedTuple):
    description: str
    drain: Callable[[], Awaitable[None]]  # Closes the port, and answers the requests in progress.


def start_rest(service: Service) -> Listener:
    options = service.options
    listening = _bind(options.host, options.rest_api_port, "rest_api_port")
    config = uvicorn.Config(
        RestApi(service),
        interface="asgi3",
        lifespan="off",
        ws="none",
        log_config=None,
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=math.ceil(options.drain_seconds),
        ssl_certfile=options.tls_cert_file,
        ssl_keyfile=options.tls_key_file,
    )
    server = _Uvicorn(config)
    serving = asyncio.create_task(server.serve([listening]))

    async def drain() -> None:
        server.should_exit = True
        await serving

    scheme = "https" if options.tls_cert_file else "http"
    return Listener(f"REST: {scheme}://{_address(options.host, options.rest_api_port)}/", drain)


async def start_grpc(service: Service) -> Listener:
    options = service.options
    _bind(options.host, options.port, "port").close()  # gRPC would not say why it cannot bind.
    runtime.import_tensorflow()
    import_extra("tensorflow_serving.apis.predict_pb2", "serving")
    import_extra("grpc_health.v1.health_pb2", "serving")
    import grpc

    from t2t.serving.server.grpc_api import GrpcApi

    address = _address(options.host, options.port)
    arguments = {
        "grpc.max_receive_message_length": options.limits.max_body_bytes,
        "grpc.so_reuseport": 0,  # Otherwise a second server would silently share the port.
    } | _channel_arguments(options.grpc_channel_arguments)
    server = grpc.aio.server(handlers=GrpcApi(service).handlers(), options=list(arguments.items()))
    try:
        if options.tls_cert_file and options.tls_key_file:
            pair = tuple(map(files.read_bytes, (options.tls_key_file, options.tls_cert_file)))
            server.add_secure_port(address, grpc.ssl_server_credentials([pair]))
        else:
            server.add_insecure_port(address)
    except RuntimeError as error:
        raise UserError(f"Cannot listen on {address}. Give another --port.") from error
    await server.start()
    return Listener(f"gRPC: {address}", lambda: server.stop(options.drain_seconds))


class _Uvicorn(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # Signals must stop both listeners, so `lifecycle` handles them.


def _bind(host: str, port: int, flag: str) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    # asyncio turns off Nagle's 40 ms delay only for a socket that names its protocol.
    listening = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    try:
        listening.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listening.bind((host, port))
        listening.listen()
    except (OSError, OverflowError) as error:
        listening.close()
        reason = getattr(error, "strerror", None) or error
        raise UserError(
            f"Cannot listen on {_address(host, port)}: {reason}. Give another --{flag} or --host."
        ) from error
    return listening


def _channel_arguments(text: str) -> dict[str, int | str]:
    arguments: dict[str, int | str] = {}
    for argument in filter(None, text.split(",")):
        key, equals, value = (part.strip() for part in argument.partition("="))
        if not (key and equals):
            raise UserError(f"--grpc_channel_arguments takes name=value pairs, not {argument!r}.")
        arguments[key] = int(value) if re.fullmatch(r"-?[0-9]{1,10}", value) else value
    return arguments


def _address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
